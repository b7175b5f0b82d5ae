"""Generated corpora with the vocabularies and sentence lengths of the paper's data."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairseq_captrans.support.files import write_json
from fairseq_captrans.vision.store import StoredPhoto, write_store

DICTIONARY_SIZES = {"en": 10_536, "de": 3_536}
SPECIAL_SYMBOLS = 4
WORDS_IN_PARALLEL_TEXT = 200_000
CAPTIONS_PER_PHOTO = 5
CORPUS_TOML = """\
pivot = "en"
target = "de"
features = "features.h5"
text = "{text}"
min_pair_words = 3
triplets = {{ images = "train.txt", en = "train.en", de = "train.de" }}
captions = {{ en = "captions.json" }}
translations = {{ en = "pairs.en", de = "pairs.de" }}
valid = {{ images = "valid.txt", en = "valid.en", de = "valid.de" }}
"""


@dataclass(frozen=True, kw_only=True)
class Shape:
    triplets: int
    captions: int
    translations: int
    valid: int
    regions: int
    width: int
    text: str = "paper"
    encoder: str = "generated"


def caption_lengths(rng: np.random.Generator, count: int) -> np.ndarray:
    """Words in a caption: 11 on average, give or take 3, with a long tail."""
    return rng.lognormal(np.log(10.6), 0.27, count).round().clip(3, 45).astype(int)


def write_corpus(folder: Path, shape: Shape) -> Path:
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    spellings = _spellings(rng)
    names = {"train": _names("train", shape.triplets), "valid": _names("valid", shape.valid)}
    for split, photos in names.items():
        _write(folder / f"{split}.txt", photos)
        for language, size in DICTIONARY_SIZES.items():
            _write(folder / f"{split}.{language}", _captions(rng, spellings[: size - SPECIAL_SYMBOLS], len(photos)))

    names["pair"] = _names("pair", -(-shape.captions // CAPTIONS_PER_PHOTO))
    texts = _captions(rng, spellings[: DICTIONARY_SIZES["en"] - SPECIAL_SYMBOLS], shape.captions)
    images = [{"id": number, "file_name": name} for number, name in enumerate(names["pair"])]
    captions = [{"id": n, "image_id": n // CAPTIONS_PER_PHOTO, "caption": text} for n, text in enumerate(texts)]
    write_json(folder / "captions.json", {"images": images, "annotations": captions})
    _write_pairs(rng, spellings, folder, shape.translations)

    def stored(name: str) -> StoredPhoto:
        features = rng.random((shape.regions, shape.width), dtype=np.float32)
        return StoredPhoto(name, hashlib.sha256(name.encode()).hexdigest(), features)

    write_store(folder / "features.h5", shape.encoder, (stored(name) for photos in names.values() for name in photos))
    (folder / "corpus.toml").write_text(CORPUS_TOML.format(text=shape.text))
    return folder / "corpus.toml"


def _names(kind: str, count: int) -> list[str]:
    return [f"{kind}{number}.jpg" for number in range(count)]


def _spellings(rng: np.random.Generator) -> np.ndarray:
    """Distinct words, shortest first, as frequent words are."""
    letters = rng.choice(list("abcdefghijklmnoprstuvwzä"), (2 * WORDS_IN_PARALLEL_TEXT, 12))
    words = ("".join(row[: 3 + int(np.log10(rank + 1) * 1.5)]) for rank, row in enumerate(letters.tolist()))
    return np.array(list(dict.fromkeys(words))[:WORDS_IN_PARALLEL_TEXT], dtype=object)


def _zipf(rng: np.random.Generator, words: np.ndarray, count: int) -> np.ndarray:
    return words[(len(words) ** rng.random(count)).astype(int) - 1]


def _join(tokens: np.ndarray, lengths: np.ndarray) -> list[str]:
    return [" ".join(tokens[end - length : end]) for end, length in zip(lengths.cumsum(), lengths, strict=True)]


def _captions(rng: np.random.Generator, words: np.ndarray, count: int) -> list[str]:
    """Every word occurs, if there is room, so that the dictionary gets its full size."""
    lengths = caption_lengths(rng, count)
    tokens = _zipf(rng, words, lengths.sum())
    room = min(len(words), len(tokens))
    tokens[rng.choice(len(tokens), room, replace=False)] = words[:room]
    return _join(tokens, lengths)


def _write_pairs(rng: np.random.Generator, words: np.ndarray, folder: Path, count: int) -> None:
    """A pair is two stock phrases: 4 to 50 words, 23 on average, and its two sides about equally long."""
    lengths = rng.gamma(3.5, 3.4, 50_000).clip(2, 25)
    choices = rng.integers(len(lengths), size=(2, count))
    for language in DICTIONARY_SIZES:
        own_lengths = (lengths * rng.normal(1, 0.15, len(lengths))).round().clip(2, 25).astype(int)
        phrases = _join(_zipf(rng, words, own_lengths.sum()), own_lengths)
        lines: Iterator[str] = (f"{phrases[one].capitalize()}, {phrases[two]}." for one, two in choices.T)
        _write(folder / f"pairs.{language}", lines)


def _write(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)

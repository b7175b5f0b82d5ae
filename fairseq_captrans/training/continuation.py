"""`captrans train --from`: setting a new run up to go on from the model of an old run, or of a bundle."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from fairseq_captrans.recipes.stages import Stage
from fairseq_captrans.stored import bundle, onnx_folder
from fairseq_captrans.stored.manifest import CAPTIONS_OF, FILE_NAME, Manifest, dictionary_file, end_token, read_manifest
from fairseq_captrans.stored.run_folder import BEST_CHECKPOINT, EXTENDED_DATA, MEMBERS, STARTING_MODEL, stage_folder
from fairseq_captrans.stored.seen_photos import photos_in, seen_by
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import file_digest, link_or_copy, replacing
from fairseq_captrans.support.progress import say
from fairseq_captrans.training.mending import is_whole


def identify(source: Path, manifest: Manifest) -> str:
    """Check that the run or bundle `source` fits the new data, and return a digest of its model."""
    onnx_folder.refuse(source)
    weights = source / _model_files(source)[0]
    if not weights.is_file() or not (source / FILE_NAME).is_file():
        raise UserError("this is neither a finished run nor a whole bundle", "Correct --from.", source)
    if bundle.is_bundle(source):
        bundle.read_weights(source)
    elif not is_whole(weights):
        raise UserError("this checkpoint is damaged", "Repeat that run's `captrans train` command to mend it.", weights)
    if (source / MEMBERS).exists() or "members" in _config(source):
        raise UserError("an ensemble cannot be trained on", "Give --from one of its members.", source)
    old = read_manifest(source)
    for name in (name for name in old.text_files() if not (source / name).is_file()):
        raise UserError("this file is missing", "Copy the whole folder again.", source / name)
    if (old.encoder, old.feature_width) != (manifest.encoder, manifest.feature_width):
        theirs, ours = (f"{one.encoder} features of width {one.feature_width}" for one in (old, manifest))
        remedy = f'Set encoder = "{old.encoder}" in corpus.toml, or name `features` of that encoder, and prepare again.'
        raise UserError(f"this model reads {theirs}, and the new data has {ours}", f"{remedy} Or drop --from.", source)
    if old.text != manifest.text:
        remedy = f'Set text = "{old.text}" in corpus.toml, and prepare again. Or drop --from.'
        raise UserError(f"this model has text = {old.text!r}, and the new data {manifest.text!r}", remedy, source)
    return file_digest(weights)[:16]


def captioner_network(source: Path | None) -> str | None:
    return _config(source).get("captioner_network", "recurrent") if source else None


def warn_of_seen_photos(source: Path, data: Path) -> None:
    """A photo that had only pivot captions may be set aside once it gets one in the target."""
    seen, manifest = seen_by(source), read_manifest(data)
    for split in manifest.pooled().held_out_sets():
        if count := len(seen.digests & photos_in(data, manifest, [split])):
            say(
                f"warning: {source}, or a model that it started from, has trained on {count:,} of the photos in the "
                f"set {split!r}, so scores there will be too high. For scores to trust, name a set of other photos in "
                "corpus.toml, or leave --from out"
            )
    if not seen.complete:
        say(
            f"warning: {source} has no full list of the photos that it and the models before it trained on, and their "
            "data is gone or elsewhere. If some of them are held out now, scores will be too high"
        )


def starting_models(source: Path, manifest: Manifest, stages: list[Stage]) -> dict[str, Path]:
    """For each stage that starts from `source`, its model's folder below that."""
    if _config(source).get("caption_language") != "target":  # it holds its parts
        return {stage.name: Path() for stage in stages if not stage.parts}
    parts = {part: stage_folder(Path(), part) for part in ("captioner", "translator")}
    kept = {part: folder for part, folder in parts.items() if (source / folder / BEST_CHECKPOINT).is_file()}
    # Without a teacher, new pivot captions reach a target captioner only if it starts from the pivot's.
    has_more = manifest.rows(CAPTIONS_OF["pivot"]) > read_manifest(source).rows(CAPTIONS_OF["pivot"])
    skips_pivot = not has_more or any("teacher" in stage.starts for stage in stages)
    first = [stage.name for stage in stages if not stage.parts or (stage.continues and skips_pivot)]
    return {name: kept.get(name, Path()) for name in first}


def set_up(source: Path, models: Iterable[Path], data: Path, manifest: Manifest, run: Path) -> None:
    """Give `run` the old `models`, and a view of `data` whose dictionaries also have the old model's words.

    Those go at the end, so that the ids in the data stay right. The words of another language are left behind.
    """
    old = read_manifest(source)
    (run / STARTING_MODEL / bundle.RECORD).unlink(missing_ok=True)  # of an earlier start, which never trained
    for model in set(models):
        for name in _model_files(source):
            link_or_copy(source / model / name, run / STARTING_MODEL / model / name)
        for name in old.text_files():
            link_or_copy(source / name, run / STARTING_MODEL / model / name)
    dictionaries = _extended(source, data, [manifest.pivot], [old.pivot], "pivot")
    dictionaries |= _extended(source, data, manifest.targets, old.targets, "target")
    for name in set(manifest.files) - set(dictionaries):
        link_or_copy(data / name, run / EXTENDED_DATA / name)
    for name, lines in dictionaries.items():
        with replacing(run / EXTENDED_DATA / name) as scratch:
            scratch.write_bytes(b"".join(lines.values()))
    manifest.write(run / EXTENDED_DATA)


def _extended(
    source: Path, data: Path, languages: list[str], old_languages: list[str], role: str
) -> dict[str, dict[bytes, bytes]]:
    """By file, the lines of one role's dictionaries, which go on having the same tokens."""
    old = {code: _own_lines(source, code, old_languages) for code in old_languages}
    kept = [token for code in languages for token in old.get(code, ()) if token != end_token(code).encode()]
    dictionaries = {}
    for code in languages:
        lines, own = _lines_by_token(data / dictionary_file(code)), _own_lines(data, code, languages)
        if code not in old:
            known = own.keys() & set().union(*old.values())
            is_added = not old.keys().isdisjoint(languages)
            change = f"{code} is a new {role}" if is_added else f"the {role} changes from {' and '.join(old)} to {code}"
            say(f"{change}: the old model knows {len(known):,} of its {len(own):,} tokens")
        for token in (token for token in kept if token not in own):
            lines[token] = old.get(code, {}).get(token, token + b" 0\n")
        dictionaries[dictionary_file(code)] = lines
    return dictionaries


def _own_lines(folder: Path, language: str, languages: list[str]) -> dict[bytes, bytes]:
    """Without those that stand for the tokens of the other `languages`."""
    lines = _lines_by_token(folder / dictionary_file(language))
    return {token: line for token, line in lines.items() if len(languages) == 1 or line.split()[-1] != b"0"}


def _model_files(source: Path) -> list[str]:
    """The weights first."""
    return [bundle.WEIGHTS, bundle.RECORD] if bundle.is_bundle(source) else [BEST_CHECKPOINT]


def _config(source: Path) -> dict[str, Any]:
    if bundle.is_bundle(source):
        return bundle.read_bundle(source).model
    try:
        return torch.load(source / BEST_CHECKPOINT, map_location="cpu", weights_only=True, mmap=True)["cfg"]["model"]
    except (UnpicklingError, KeyError, TypeError) as error:
        raise UserError("this checkpoint is not one of ours", "Correct --from.", source / BEST_CHECKPOINT) from error


def _lines_by_token(dictionary: Path) -> dict[bytes, bytes]:
    return {line.rpartition(b" ")[0]: line for line in dictionary.read_bytes().splitlines(keepends=True)}

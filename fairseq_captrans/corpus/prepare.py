"""`captrans prepare`: survey, features, held-out sets, words, dictionaries, ids."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from fairseq_captrans.corpus import summary
from fairseq_captrans.corpus.binarize import BinaryText, binarize, write_indexes
from fairseq_captrans.corpus.config import Corpus, read_corpus
from fairseq_captrans.corpus.features import gather_stores
from fairseq_captrans.corpus.folder import building
from fairseq_captrans.corpus.held_out import HeldOut, HeldOutSet, Photos
from fairseq_captrans.corpus.likeness import likeness
from fairseq_captrans.corpus.manifest import CAPTIONS_OF, TRAINING_TABLES, VALID_TRANSLATIONS, Manifest, Table
from fairseq_captrans.corpus.names import PhotoIndex
from fairseq_captrans.corpus.survey import take_survey
from fairseq_captrans.corpus.tokenize import NO_PHOTO, PlacedRow, Rules, Tokenized, tokenize_table
from fairseq_captrans.corpus.vocabulary import write_vocabulary
from fairseq_captrans.errors import UserError
from fairseq_captrans.files import link_or_copy, write_json
from fairseq_captrans.progress import Progress
from fairseq_captrans.quiet import quiet_fairseq
from fairseq_captrans.text.words import plain_words

CAPTION_TABLES = ("triplets", *CAPTIONS_OF.values())


def prepare(corpus_file: Path, output: Path) -> summary.Summary:
    corpus = read_corpus(corpus_file)
    with building(output) as folder, quiet_fairseq():
        return _Preparation(corpus, folder).run()


class _Preparation:
    def __init__(self, corpus: Corpus, folder: Path) -> None:
        self.corpus, self.folder = corpus, folder
        self.survey = take_survey(corpus)
        if not any(self.survey.rows[name] for name in CAPTION_TABLES):
            raise UserError("there are no captions to train on", "Add [[triplets]] or [[captions]].", corpus.path)
        self.stores = gather_stores(corpus, self.survey)
        names = [name for store in self.stores for name in store.names]
        digests = [digest for store in self.stores for digest in store.digests]
        index = PhotoIndex(names, digests.__getitem__)
        self.photos = Photos(names, digests, self.survey.match_photos(index, drop_missing=corpus.drop_missing_photos))
        self.held_out = HeldOut(corpus, self.survey, self.photos)

    def run(self) -> summary.Summary:
        words = {name: self._tokenize_training(name) for name in TRAINING_TABLES if self.survey.rows[name]}
        if not any(words[name].photos for name in CAPTION_TABLES if name in words):
            reasons = sum((words[name].dropped for name in CAPTION_TABLES if name in words), Counter())
            causes = ", ".join(f"{count:,} for {reason!r}" for reason, count in reasons.items())
            raise UserError(f"every caption was dropped: {causes}", "Add other training data.", self.corpus.path)
        sizes = {code: self._write_vocabulary(code, words) for code in (self.corpus.pivot, self.corpus.target)}
        words |= {name: self._tokenize_held_out(name, held) for name, held in self.held_out.sets.items()}

        tables = self._name_tables(words)
        with Progress("writing", sum(table.rows for table in tables.values()), "rows") as progress:
            binary = {}
            for name, table in tables.items():
                binary[name] = self._write_table(name, table, words[name], sizes)
                progress.advance(table.rows)
        write_indexes(text for texts in binary.values() for text in texts.values())
        for tokenized in words.values():
            for file in tokenized.files.values():
                file.unlink()

        captions = {
            code: [binary[name][code] for name in CAPTION_TABLES if code in binary.get(name, ())] for code in sizes
        }
        if "translations" in tables:
            np.save(self.folder / tables["translations"].likeness_file, likeness(binary["translations"], captions))
        report = summary.summarize(words, binary, self.held_out, sizes)
        write_json(self.folder / summary.FILE_NAME, report)
        self._write_manifest(tables, max(int(text.sizes.max()) - 1 for texts in captions.values() for text in texts))
        return report

    def _tokenize_training(self, name: str) -> Tokenized:
        corpus = self.corpus
        rules = Rules(
            languages=self.survey.sources[name][0].languages,
            mode=corpus.text,
            min_words=corpus.min_pair_words if name == "translations" else 0,
            max_words=corpus.max_words,
            count_words=name in CAPTION_TABLES or corpus.vocabulary == "all" or not self._all_languages_have_captions(),
        )
        sentences = {(code, " ".join(plain_words(text, code))) for code, text in self.held_out.sentences()}
        dropped: Counter[str] = Counter()
        table = tokenize_table(self._training_rows(name, dropped), rules, self.folder / name, sentences)
        table.dropped += dropped
        return table

    def _all_languages_have_captions(self) -> bool:
        rows = self.survey.rows
        return bool(rows["triplets"] or (rows["pivot_captions"] and rows["target_captions"]))

    def _training_rows(self, name: str, dropped: Counter[str]) -> Iterator[PlacedRow]:
        holds_photo = cache(self.held_out.holds_photo)
        set_aside = self.held_out.translation_rows if name == "translations" else ()
        rows = (row for source in self.survey.sources[name] for row in source.rows())
        with Progress(f"reading {name.replace('_', ' ')}", self.survey.rows[name], "rows") as progress:
            for number, row in enumerate(rows):
                progress.advance()
                place = NO_PHOTO if row.photo is None else self.photos.places.get(row.photo)
                if place is None:
                    dropped["the photo is missing"] += 1
                elif number in set_aside:
                    dropped["set aside for validation"] += 1
                elif place != NO_PHOTO and holds_photo(place):
                    dropped["the photo is held out"] += 1
                else:
                    yield place, row.texts

    def _tokenize_held_out(self, name: str, held: HeldOutSet) -> Tokenized:
        """Its table holds each row's first reference. No limit on length applies."""
        rows = [(key, tuple(texts[code][0] for code in held.languages)) for key, texts in held.rows.items()]
        return tokenize_table(rows, Rules(languages=held.languages, mode=self.corpus.text), self.folder / name, set())

    def _write_vocabulary(self, language: str, words: dict[str, Tokenized]) -> int:
        def counts_in(names: tuple[str, ...]) -> Counter[str]:
            return sum((words[name].counts.get(language, Counter()) for name in names if name in words), Counter())

        # A language without captions has only its other text to take words from.
        counts = counts_in(CAPTION_TABLES) if self.corpus.vocabulary == "captions" else None
        merges, min_count = self.corpus.bpe[language], self.corpus.min_count[language]
        counts = counts or counts_in(TRAINING_TABLES)
        if counts and not merges and max(counts.values()) < min_count:
            raise UserError(f"no {language!r} word occurs {min_count} times", "Lower min_count.", self.corpus.path)
        return write_vocabulary(self.folder, language, counts, merges=merges, min_count=min_count)

    def _name_tables(self, words: dict[str, Tokenized]) -> dict[str, Table]:
        """All parallel text goes under the names that fairseq's stock `translation` task looks for."""
        stock_splits = {"triplets": "train", "translations": "train", "test": "test"}
        stock_splits[VALID_TRANSLATIONS if VALID_TRANSLATIONS in words else "valid"] = "valid"
        pair, tables = f"{self.corpus.pivot}-{self.corpus.target}", {}
        rows_so_far: Counter[str] = Counter()
        for name, tokenized in words.items():
            if rows := len(tokenized.photos):
                prefix = f"{stock_splits[name]}.{pair}" if name in stock_splits else name
                tables[name] = Table(name, prefix, rows_so_far[prefix], rows, list(tokenized.files))
                rows_so_far[prefix] += rows
        return tables

    def _write_table(self, name: str, table: Table, words: Tokenized, sizes: dict[str, int]) -> dict[str, BinaryText]:
        held = self.held_out.sets.get(name)
        has_photos = held.has_photos if held else name in CAPTION_TABLES
        if has_photos:
            np.save(self.folder / table.photos_file, np.asarray(words.photos))
        if held:
            names = [self.photos.names[place] for place in held.rows] if has_photos else None
            references = {code: [row[code] for row in held.rows.values()] for code in held.languages}
            write_json(self.folder / table.references_file, {"photos": names, "references": references})
        return {
            code: binarize(file, self.folder / table.text_prefix(code), code, sizes[code])
            for code, file in words.files.items()
        }

    def _write_manifest(self, tables: dict[str, Table], longest_caption: int) -> None:
        fingerprint = hashlib.sha256("".join([self.stores[0].encoder, *self.photos.digests]).encode())
        for path in sorted(self.folder.iterdir()):
            with path.open("rb") as file:
                fingerprint.update(hashlib.file_digest(file, "sha256").digest())
        store_names = [f"features{number}.h5" for number in range(len(self.stores))]
        for store, name in zip(self.stores, store_names, strict=True):
            link_or_copy(store.path, self.folder / name)
        Manifest(
            pivot=self.corpus.pivot,
            target=self.corpus.target,
            text=self.corpus.text,
            encoder=self.stores[0].encoder,
            feature_width=self.stores[0].width,
            stores=store_names,
            longest_caption=longest_caption,
            tables=tables,
            fingerprint=fingerprint.hexdigest(),
            files=sorted(path.name for path in self.folder.iterdir()),
        ).write(self.folder)

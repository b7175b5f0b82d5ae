"""`captrans prepare`: survey, features, held-out sets, drafts, words, dictionaries, ids."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fairseq_captrans.corpus import summary
from fairseq_captrans.corpus.adoption import adopt
from fairseq_captrans.corpus.binarize import BinaryText, binarize, write_indexes
from fairseq_captrans.corpus.catalog import Catalog, build_catalog
from fairseq_captrans.corpus.config import Corpus, read_corpus
from fairseq_captrans.corpus.credits import credits_of
from fairseq_captrans.corpus.drafts import Drafts
from fairseq_captrans.corpus.fingerprint import fingerprint_of
from fairseq_captrans.corpus.held_out import HeldOut, HeldOutSet
from fairseq_captrans.corpus.lesson import Lesson
from fairseq_captrans.corpus.likeness import likeness
from fairseq_captrans.corpus.missed_letters import warn_of_missed_letters
from fairseq_captrans.corpus.survey import Survey, take_survey
from fairseq_captrans.corpus.tokenize import Rules, Tokenized
from fairseq_captrans.corpus.training_text import TrainingText
from fairseq_captrans.corpus.vocabulary import write_vocabulary
from fairseq_captrans.stored.manifest import (
    CAPTION_TABLES,
    FILE_NAME,
    PHOTO_FOLDERS,
    TEACHERS,
    VALID_TRANSLATIONS,
    DataTable,
    Manifest,
    read_manifest,
)
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import replacing_folder, write_json
from fairseq_captrans.support.progress import Progress
from fairseq_captrans.support.quiet import quiet_fairseq
from fairseq_captrans.text.adopted import Tokenization


def prepare(
    corpus_file: Path,
    output: Path,
    teach: Callable[[Lesson], Drafts] | None = None,
    check: Callable[[Corpus, Survey], None] | None = None,
) -> summary.Summary:
    """`teach` writes the machine captions of a corpus that has [[uncaptioned]] or [teachers].

    `check` may refuse the corpus before any photo is encoded.
    """
    corpus = read_corpus(corpus_file)
    with replacing_folder(output, _own_files, "captrans prepare") as folder, quiet_fairseq():
        survey = take_survey(corpus)
        if not any(survey.rows[name] for name in CAPTION_TABLES) and not corpus.needs_teaching:
            raise UserError("there are no captions to train on", "Add [[triplets]] or [[captions]].", corpus.path)
        warn_of_missed_letters(corpus, survey)
        adopted = adopt(corpus)
        tokenizations = {code: own.tokenization for code, own in adopted.items() if own.tokenization}
        if check:
            check(corpus, survey)
        catalog = build_catalog(corpus, survey)
        held_out = HeldOut(corpus, survey, catalog)

        lesson = Lesson(corpus, survey, catalog, held_out)
        drafts = teach(lesson) if teach and corpus.needs_teaching else Drafts()
        drafts.write(folder, catalog)

        text = TrainingText(lesson, drafts, folder)
        credits = credits_of(drafts, text.tables.values())
        if credits["teachers"] or drafts.rows:
            write_json(folder / TEACHERS, credits)
        words = text.tables | {name: _tokenize(corpus, held, folder / name) for name, held in held_out.sets.items()}
        languages = (corpus.pivot, corpus.target)
        sizes = {
            code: adopted[code].write(folder)
            if adopted
            else write_vocabulary(corpus, code, text.vocabulary_counts(code), folder)
            for code in languages
        }

        tables = _name_tables(corpus, words)
        binary = _write_text(tables, words, sizes, tokenizations, folder)
        for name, table in tables.items():
            _write_photos_and_references(table, words[name], held_out.sets.get(name), catalog, folder)
        captions = {
            code: [binary[name][code] for name in CAPTION_TABLES if code in binary.get(name, ())] for code in sizes
        }
        if "translations" in tables:
            texts = [binary["texts"][corpus.target]] if "texts" in binary else []
            style = captions | {corpus.target: captions[corpus.target] or texts}
            np.save(folder / tables["translations"].likeness_file, likeness(binary["translations"], style))

        longest = {code: max((int(part.sizes.max()) - 1 for part in captions[code]), default=0) for code in captions}
        ratio = _length_ratio(corpus, binary)
        fingerprint = fingerprint_of(corpus, catalog, folder, output)
        report = summary.summarize(lesson, drafts, credits["teachers"], words, binary, sizes, text.coverage)
        write_json(folder / summary.FILE_NAME, report)
        write_json(folder / PHOTO_FOLDERS, _photo_folders(corpus))
        stores = [f"features{number}.h5" for number in range(len(catalog.stores))]
        for store, name in zip(catalog.stores, stores, strict=True):
            store.share_as(folder / name)
        Manifest(
            pivot=corpus.pivot,
            target=corpus.target,
            text=corpus.text,
            letters=corpus.letters,
            adopted=tokenizations,
            encoder=catalog.stores[0].encoder,
            feature_width=catalog.stores[0].width,
            stores=stores,
            longest_caption=max(*longest.values(), math.ceil(ratio * longest[corpus.pivot])),
            length_ratio=ratio,
            tables=tables,
            fingerprint=fingerprint,
            files=sorted(path.name for path in folder.iterdir()),
        ).write(folder)
    return report


def _own_files(folder: Path) -> set[str]:
    return {FILE_NAME, *read_manifest(folder).files} if (folder / FILE_NAME).exists() else set()


def _photo_folders(corpus: Corpus) -> list[str]:
    """Where the stores' photo names may start from. A store does not say, but often lies beside its photos."""
    places = [*corpus.photos, *corpus.features, corpus.path]
    return list(dict.fromkeys(os.path.dirname(os.path.abspath(place)) for place in places))


def _tokenize(corpus: Corpus, held: HeldOutSet, prefix: Path) -> Tokenized:
    """The table of a held-out set has each row's first reference. No limit on length applies."""
    table = Tokenized.at(prefix, held.languages)
    rows = [(key, tuple(texts[code][0] for code in held.languages), ()) for key, texts in held.rows.items()]
    table.add(rows, Rules(mode=corpus.text, letters=corpus.letters))
    return table


def _name_tables(corpus: Corpus, words: dict[str, Tokenized]) -> dict[str, DataTable]:
    """All parallel text goes under the names that fairseq's stock `translation` task looks for."""
    stock_splits = {"triplets": "train", "translations": "train"} | {name: name for name in ("test", *corpus.test_sets)}
    stock_splits[VALID_TRANSLATIONS if VALID_TRANSLATIONS in words else "valid"] = "valid"
    tables, rows_so_far = {}, Counter[str]()
    for name, tokenized in words.items():
        if rows := len(tokenized.photos):
            prefix = f"{stock_splits[name]}.{corpus.pivot}-{corpus.target}" if name in stock_splits else name
            tables[name] = DataTable(name, prefix, rows_so_far[prefix], rows, list(tokenized.files))
            rows_so_far[prefix] += rows
    return tables


def _write_text(
    tables: dict[str, DataTable],
    words: dict[str, Tokenized],
    sizes: dict[str, int],
    adopted: dict[str, Tokenization],
    folder: Path,
) -> dict[str, dict[str, BinaryText]]:
    binary: dict[str, dict[str, BinaryText]] = {name: {} for name in tables}
    with Progress(
        "writing", sum(table.rows * len(table.languages) for table in tables.values()), "sentences"
    ) as progress:
        for name, tokenized in words.items():
            for code, file in tokenized.files.items():
                if name in tables:
                    prefix = folder / tables[name].text_prefix(code)
                    binary[name][code] = binarize(file, prefix, code, sizes[code], adopted.get(code))
                    progress.advance(tables[name].rows)
                file.unlink()
    write_indexes(text for texts in binary.values() for text in texts.values())
    return binary


def _write_photos_and_references(
    table: DataTable, words: Tokenized, held: HeldOutSet | None, catalog: Catalog, folder: Path
) -> None:
    has_photos = held.has_photos if held else table.name in CAPTION_TABLES
    if has_photos:
        np.save(folder / table.photos_file, np.asarray(words.photos))
    if held:
        names = [catalog.names[place] for place in held.rows] if has_photos else None
        references = {code: [row[code] for row in held.rows.values()] for code in held.languages}
        write_json(folder / table.references_file, {"photos": names, "references": references})


def _length_ratio(corpus: Corpus, binary: dict[str, dict[str, BinaryText]]) -> float:
    """A script that is split into characters, or a small BPE, takes several tokens for a word of the other language."""
    pairs = [binary[name] for name in ("triplets", "translations") if name in binary]
    pivot, target = (sum(int((pair[code].sizes - 1).sum()) for pair in pairs) for code in (corpus.pivot, corpus.target))
    return round(target / pivot, 2) if pivot else 1.0

"""`captrans prepare`: survey, features, held-out sets, drafts, words, dictionaries, ids."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from functools import reduce
from itertools import chain, permutations
from operator import or_
from pathlib import Path
from tempfile import TemporaryDirectory

from fairseq_captrans.corpus import summary
from fairseq_captrans.corpus.adoption import adopt
from fairseq_captrans.corpus.catalog import build_catalog
from fairseq_captrans.corpus.config import Corpus, read_corpora
from fairseq_captrans.corpus.credits import credits_of
from fairseq_captrans.corpus.drafts import Drafts
from fairseq_captrans.corpus.fingerprint import fingerprint_of
from fairseq_captrans.corpus.held_out import HeldOut
from fairseq_captrans.corpus.lesson import Lesson
from fairseq_captrans.corpus.missed_letters import warn_of_missed_letters
from fairseq_captrans.corpus.rows import check_targets_differ
from fairseq_captrans.corpus.survey import Survey, photos_of_all, take_survey
from fairseq_captrans.corpus.tables import TargetTables
from fairseq_captrans.corpus.vocabulary import share_tokens, write_vocabulary
from fairseq_captrans.stored.manifest import CAPTION_TABLES, FILE_NAME, PHOTO_FOLDERS, TEACHERS, Manifest, read_manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import replacing_folder, write_json
from fairseq_captrans.support.quiet import quiet_fairseq


def prepare(
    corpus_file: Path,
    output: Path,
    teach: Callable[[Lesson], Drafts] | None = None,
    check: Callable[[Corpus, Survey], None] | None = None,
) -> summary.Summary:
    """`teach` writes the machine captions of a corpus that has [[uncaptioned]] or [teachers].

    `check` may refuse the corpus before any photo is encoded.
    """
    corpora = read_corpora(corpus_file)
    corpus = corpora[0]  # for all that the targets have in common, and for teachers, which only a lone one has
    with replacing_folder(output, _own_files, "captrans prepare") as folder, quiet_fairseq():
        surveys = list(map(_survey, corpora))
        if len(corpora) > 1:
            check_targets_differ(chain(*(some for own in surveys for some in own.sources.values())), corpus.pivot)
        adopted = adopt(corpus)
        tokenizations = {code: own.tokenization for code, own in adopted.items() if own.tokenization}
        if check:
            check(corpus, surveys[0])
        lesson, *other_lessons = _lessons(corpora, surveys)
        catalog = lesson.catalog
        drafts = teach(lesson) if teach and corpus.needs_teaching else Drafts()
        drafts.write(folder, catalog)

        with TemporaryDirectory(dir=folder) as scratch:
            first = TargetTables(lesson, drafts, Path(scratch, corpus.target))
            others = [TargetTables(own, drafts, Path(scratch, own.corpus.target), first) for own in other_lessons]
            targets = [first, *others]
            sizes = {code: own.write(folder) for code, own in adopted.items()} or _write_vocabularies(targets, folder)
            for target in targets:
                target.write(folder, sizes, tokenizations)
        credits = credits_of(drafts, (words for target in targets for words in target.words.values()))
        if credits["teachers"] or drafts.rows:
            write_json(folder / TEACHERS, credits)

        fingerprint = fingerprint_of(corpus, catalog, folder, output)
        report = summary.summarize(targets, drafts, credits["teachers"], sizes)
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
            longest_caption=max(target.longest_caption for target in targets),
            length_ratio=max(target.length_ratio for target in targets),
            tables=first.tables,
            other_targets={target.lesson.corpus.target: target.tables for target in others},
            fingerprint=fingerprint,
            files=sorted(path.name for path in folder.iterdir()),
        ).write(folder)
    return report


def _survey(corpus: Corpus) -> Survey:
    survey = take_survey(corpus)
    if not any(survey.rows[name] for name in CAPTION_TABLES) and not corpus.needs_teaching:
        whose = f" for {corpus.target!r}" * (len(corpus.targets) > 1)
        raise UserError(f"there are no captions to train on{whose}", "Add [[triplets]] or [[captions]].", corpus.path)
    warn_of_missed_letters(corpus, survey)
    return survey


def _lessons(corpora: list[Corpus], surveys: list[Survey]) -> list[Lesson]:
    """Encode the photos, and hold some out."""
    sections = [section for corpus in corpora for section in corpus.sections]
    catalog = build_catalog(corpora[0].model_copy(update={"sections": sections}), photos_of_all(surveys))
    pairs = zip(corpora, surveys, strict=True)
    lessons = [Lesson(*pair, catalog, HeldOut(*pair, catalog, complete=False)) for pair in pairs]
    for lesson in lessons:
        lesson.held_out.set_aside_the_rest([other.held_out for other in lessons if other is not lesson])
    for one, other in permutations(lessons, 2):
        one.held_out.also_hold(other.held_out)
    return lessons


def _write_vocabularies(targets: list[TargetTables], folder: Path) -> dict[str, int]:
    """Return their sizes. Targets share much of their pivot text, so a pivot word has its highest count in any."""
    corpus = targets[0].lesson.corpus
    counts: dict[str, Counter[str]] = {
        corpus.pivot: reduce(or_, (target.text.vocabulary_counts(corpus.pivot) for target in targets))
    }
    counts |= {code: target.text.vocabulary_counts(code) for code, target in zip(corpus.targets, targets, strict=True)}
    sizes = {code: write_vocabulary(corpus, code, own, folder) for code, own in counts.items()}
    return sizes | dict.fromkeys(corpus.targets, share_tokens(corpus.targets, folder)) if len(targets) > 1 else sizes


def _own_files(folder: Path) -> set[str]:
    return {FILE_NAME, *read_manifest(folder).files} if (folder / FILE_NAME).exists() else set()


def _photo_folders(corpus: Corpus) -> list[str]:
    """Where the stores' photo names may start from. A store does not say, but often lies beside its photos."""
    places = [*corpus.photos, *corpus.features, corpus.path]
    return list(dict.fromkeys(os.path.dirname(os.path.abspath(place)) for place in places))

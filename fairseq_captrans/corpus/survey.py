"""A first, quick reading of every file, so that a fault shows before any slow work starts."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import islice

from fairseq_captrans.corpus.config import HELD_OUT_KINDS, Corpus
from fairseq_captrans.corpus.rows import ROWS_THAT_SHOW_THE_TOKENS, AlignedFiles, sources
from fairseq_captrans.corpus.tokenize import plain_line
from fairseq_captrans.formats.authorship import HOW_TO_VOUCH
from fairseq_captrans.formats.caption import EMPTY, ReadingNotes
from fairseq_captrans.formats.source_file import Column
from fairseq_captrans.stored.manifest import CAPTIONS_OF, TRANSLATED_CAPTIONS
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.text.detokenize import looks_tokenized

UNCAPTIONED = "uncaptioned"


@dataclass
class Survey:
    sources: dict[str, list[AlignedFiles]] = field(default_factory=lambda: defaultdict(list))  # these five by table
    rows: Counter[str] = field(default_factory=Counter)
    captioned: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # photos with a person's text
    machine_rows: Counter[str] = field(default_factory=Counter)  # those that carry a machine's mark
    dropped: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # in reading, by reason
    guessed_columns: dict[str, dict[str, Column]] = field(default_factory=dict)  # by file
    held_out_photos: set[str] = field(default_factory=set)
    unusable_photos: set[str] = field(default_factory=set)  # as a speaker has marked them
    first_mentions: dict[str, tuple[AlignedFiles, int | None]] = field(default_factory=dict)  # by photo name

    def is_held_out(self, photo: str) -> bool:
        return photo in self.held_out_photos

    def error_at(self, photo: str, problem: str, remedy: str) -> UserError:
        source, line = self.first_mentions[photo]
        return source.error_at(photo, line, problem, remedy)


def take_survey(corpus: Corpus) -> Survey:
    survey = Survey()
    for section in corpus.sections:
        for source in sources(section):
            table = section.name
            if table == UNCAPTIONED:
                _survey_list(survey, source)
                continue
            if table == "captions":
                table = CAPTIONS_OF["pivot" if source.languages == (corpus.pivot,) else "target"]
            _survey_source(corpus, survey, source, table)
            if table == "translations" and corpus.text == "natural" and not source.is_data_bin:
                _warn_if_tokenized(source)
    return survey


def photos_of_all(surveys: list[Survey]) -> Survey:
    """The photos that any of several targets names."""
    joined = Survey()
    for survey in surveys:
        joined.first_mentions |= survey.first_mentions
        joined.held_out_photos |= survey.held_out_photos
    return joined


def _survey_list(survey: Survey, source: AlignedFiles) -> None:
    survey.sources[UNCAPTIONED].append(source)
    for row in source.rows():
        survey.rows[UNCAPTIONED] += 1
        survey.first_mentions.setdefault(str(row.photo), (source, row.line))


def _survey_source(corpus: Corpus, survey: Survey, source: AlignedFiles, table: str) -> None:
    notes, rows, machine_rows = ReadingNotes(), 0, 0
    for row in source.rows(detokenize=False, notes=notes):
        rows += 1
        machine_rows += row.by_machine
        if row.photo is None:
            continue
        survey.first_mentions.setdefault(row.photo, (source, row.line))
        if source.kind in HELD_OUT_KINDS:
            if row.by_machine:
                problem = f"a machine wrote this caption of {row.photo!r}, so it cannot be a reference"
                raise source.error_at(row.photo, row.line, problem, f"{HOW_TO_VOUCH} Or move it to [[captions]].")
            survey.held_out_photos.add(row.photo)
            if not plain_line(row.texts[0], source.languages[0]):
                notes.dropped[EMPTY] += 1
        elif all(map(str.strip, row.texts)) and not row.by_machine:
            survey.captioned[table].add(row.photo)
    if rows == 0:
        why = "".join(f"; {count:,} dropped: {reason}" for reason, count in notes.dropped.items())
        problem = f"there is no {source.languages[0]!r} text here{why}"
        raise source.files[0].error(problem, f"Fill it, or take it out of {corpus.path}.")

    parts = [(table, source, rows, machine_rows)]
    if machine_rows and table == CAPTIONS_OF["target"]:
        parts = [
            (table, replace(source, by_machine=False), rows - machine_rows, 0),
            (TRANSLATED_CAPTIONS, replace(source, by_machine=True), machine_rows, machine_rows),
        ]
    parts = [part for part in parts if part[2]]
    for name, part, count, marked in parts:
        survey.sources[name].append(part)
        survey.rows[name] += count
        survey.machine_rows[name] += marked
    survey.dropped[parts[0][0]] += notes.dropped
    survey.unusable_photos |= notes.unusable
    if notes.guessed_columns:
        survey.guessed_columns.setdefault(str(source), {}).update(notes.guessed_columns)


def _warn_if_tokenized(source: AlignedFiles) -> None:
    """The natural mode keeps spacing, so the translator would learn another full stop than the captions have."""
    if looks_tokenized([text for row in islice(source.rows(), ROWS_THAT_SHOW_THE_TOKENS) for text in row.texts]):
        say(
            f"warning: {source} looks tokenised, and its spaces before punctuation are kept. Give raw text; or, "
            f'for a folder with train.{source.languages[0]} and train.{source.languages[1]}, data_bin = "that folder".'
        )

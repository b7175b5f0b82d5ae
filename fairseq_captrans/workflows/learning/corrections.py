"""The rows of `captions.csv` that a person has changed or accepted move to a file that the corpus names."""

from __future__ import annotations

import csv
import os
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

from fairseq_captrans.formats.authorship import CORRECTED, UNUSABLE, WRITTEN_BY
from fairseq_captrans.formats.caption import ReadingNotes
from fairseq_captrans.formats.captions import read_captions
from fairseq_captrans.formats.formulas import guard_formulas
from fairseq_captrans.formats.lines import first_lines
from fairseq_captrans.formats.review_table import is_in_review
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import replacing
from fairseq_captrans.support.progress import say
from fairseq_captrans.support.results_file import is_ours
from fairseq_captrans.workflows.learning.corpus_file import name_corrections, unname_corrections
from fairseq_captrans.workflows.learning.project import REVIEWED, Project

Row = tuple[str, str]  # a photo and its caption

_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")


def keep_corrections(project: Project) -> None:
    for saved_as in filter(Path.exists, map(project.captions.with_suffix, _SPREADSHEETS)):
        say(f"warning: corrections in {saved_as} are not picked up. Save it as CSV UTF-8, as {project.captions.name}")
    if is_in_review(project.captions):  # it stays where it is, since its page may be open
        copy_reviewed(project.captions, project.folder, project.request.language)
    elif project.captions.exists() and not is_ours(project.captions):
        _take_from_captions(project)
    for path in (project.corrected, *sorted(project.folder.glob(f"{REVIEWED}/[!.]*.csv"))):
        if path.exists() and _peoples_rows(path, project.request.language):
            name_corrections(project, path)
        elif path.exists():  # its last row has been taken back
            unname_corrections(project, path)


def reviewed_copy(path: Path, folder: Path) -> Path:
    """Files of one name in different folders must not share a copy."""
    place = os.fsencode(os.path.relpath(path.resolve(), folder.resolve()))
    return folder / REVIEWED / f"{path.stem.lstrip('.')}-{zlib.crc32(place):08x}.csv"


def copy_reviewed(path: Path, folder: Path, language: str) -> Path:
    """What people wrote in a file of `captrans review`, as it is now. The speaker goes on while `learn` reads."""
    copy, notes = reviewed_copy(path, folder), ReadingNotes()
    _write(copy, _peoples_rows(path, language, notes=notes), unusable=sorted(notes.unusable))
    return copy


def _take_from_captions(project: Project) -> None:
    """A photo's newer rows replace its older ones. Both files are kept as they were, with any notes in them."""
    known, found = _corrected_rows(project), _peoples_rows(project.captions, project.request.language, marked=True)
    shelf = project.put_away()
    if new := [row for row in found if row not in known]:
        if project.corrected.exists():
            shutil.copy(project.corrected, shelf)
        photos = {photo for photo, _ in new}
        _write(project.corrected, [row for row in known if row[0] not in photos or row in found] + new)
        say(f"Your {len(new):,} corrected or accepted captions are now in {project.corrected}.")
    else:
        say(f"{project.captions} has no new correction in its column `caption`. It is now in {shelf}.")
    project.captions.rename(shelf / project.captions.name)


def _corrected_rows(project: Project) -> list[Row]:
    return _peoples_rows(project.corrected, project.request.language) if project.corrected.exists() else []


def _peoples_rows(path: Path, language: str, *, marked: bool = False, notes: ReadingNotes | None = None) -> list[Row]:
    """A `marked` file is refused without its marks, since every machine caption in it would pass for a person's."""
    file = SourceFile(path, language=language)
    try:
        captions = list(read_captions(file, language, notes))
    except UserError as error:  # its own remedy may be a line of corpus.toml, which does not name this file
        remedy = "Save it as CSV UTF-8, with its columns as they were. Or move it away."
        raise UserError(error.problem, remedy, error.path, error.line) from None
    if marked and captions and not any(WRITTEN_BY in line for line in first_lines(file, 20)):
        problem = f"the column {WRITTEN_BY} is gone, which tells your captions from the model's"
        remedy = f'Keep only your own rows, and give them a column {WRITTEN_BY} that says "accepted".'
        raise UserError(problem, remedy, path)
    return [(caption.photo, caption.text) for caption in captions if caption.text.strip() and not caption.by_machine]


def _write(path: Path, rows: list[Row], unusable: Sequence[str] = ()) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        lines = [(*map(guard_formulas, row), CORRECTED) for row in rows]
        lines += [(guard_formulas(photo), "", UNUSABLE) for photo in unusable]
        csv.writer(file).writerows([("image", "caption", WRITTEN_BY), *lines])

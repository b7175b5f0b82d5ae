"""`teachers.json`: which models wrote the machine text of a `DATA` folder. Runs and bundles have a copy."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fairseq_captrans.formats.authorship import Author
from fairseq_captrans.stored.damage import read_json_as
from fairseq_captrans.stored.manifest import DRAFTS, TEACHERS, TRANSLATED_CAPTIONS, read_manifest
from fairseq_captrans.support.errors import UserError


@dataclass(frozen=True)
class CreditedTeacher(Author):
    rows: int


@dataclass(frozen=True)
class _Credits:
    teachers: list[CreditedTeacher]
    unnamed: int | None = None  # machine texts of no known teacher; counted only if a caption file named one


@dataclass(frozen=True)
class _TableSummary:
    kept: int
    dropped: dict[str, int]


@dataclass(frozen=True)
class _Summary:
    tables: dict[str, _TableSummary]
    machine_text: dict[str, int] = field(default_factory=dict)


def read_teachers(folder: Path) -> list[CreditedTeacher]:
    return _read_credits(folder).teachers


def has_unnamed_teacher(folder: Path, data: Path | None) -> bool:
    """Whether `read_teachers` leaves machine text unaccounted for. `data` is where the folder's `DATA` may still be."""
    credits, manifest = _read_credits(folder), read_manifest(folder)
    if credits.unnamed is not None:
        return credits.unnamed > 0
    if manifest.pooled().rows(TRANSLATED_CAPTIONS) > sum(teacher.rows for teacher in credits.teachers):
        return True
    with suppress(UserError, OSError):  # it is gone, and the card says so where the scores would be
        if data and read_manifest(data).fingerprint == manifest.fingerprint:
            return _has_more_than_drafts(data)
    return False


def _read_credits(folder: Path) -> _Credits:
    return read_json_as(_Credits, folder / TEACHERS) if (folder / TEACHERS).is_file() else _Credits([])


def _has_more_than_drafts(data: Path) -> bool:
    summary = read_json_as(_Summary, data / "summary.json")
    read = dict(summary.machine_text)
    if table := summary.tables.get(TRANSLATED_CAPTIONS):  # these are a machine's even without its mark
        read[TRANSLATED_CAPTIONS] = table.kept + sum(table.dropped.values())
    drafts = (data / DRAFTS).read_bytes().count(b"\n") if (data / DRAFTS).is_file() else 0
    return sum(read.values()) > drafts

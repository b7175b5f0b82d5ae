"""A describer's captions as a file that `corpus.toml` can name."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

from fairseq_captrans.formats.authorship import TEACHER, WRITTEN_BY, Author, machine_mark
from fairseq_captrans.formats.output import as_field
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.support.results_file import check_replaceable, is_stream, remove_if_ours, results_file
from fairseq_captrans.teachers.cache import count_faults, describe_all
from fairseq_captrans.teachers.protocols import Describer, Draft
from fairseq_captrans.vision.photos import Photo


def describe_into(output: Path | None, describer: Describer, photos: list[Path], *, overwrite: bool) -> int:
    """Returns how many photos got no caption. Those are listed beside `output`, where that is a file."""
    failures_file = None
    if output and not is_stream(output):
        if output.suffix.lower() != ".jsonl":
            raise UserError("the descriptions are JSON lines", "Let the name end in .jsonl.", output)
        failures_file = output.with_name(f"{output.name}.failures.txt")
        check_replaceable(output, overwrite=overwrite)
    drafts = list(zip(photos, describe_all(describer, [Photo(photo) for photo in photos]), strict=True))
    failures = {photo: draft.fault for photo, draft in drafts if draft.fault}
    teacher = Author("describer", *describer.credit)
    lines = [_line(photo, draft, teacher) for photo, draft in drafts if not draft.fault]
    if lines:  # or else keep earlier results
        with results_file(output, overwrite=overwrite) as file:
            file.writelines(lines)

    for photo, fault in failures.items():
        say(f"error: {photo}: {fault}")
    say(f"Described {len(lines):,} of {len(photos):,} photos.")
    for fault, count in count_faults(draft for _, draft in drafts).most_common(5):
        say(f"{count:,} failed: {fault}")
    if failures_file and failures:
        with results_file(failures_file, overwrite=overwrite) as file:
            file.writelines(f"{as_field(str(photo))}\t{as_field(fault)}\n" for photo, fault in failures.items())
        say(f"They are listed in {failures_file}.")
    elif failures_file:
        remove_if_ours(failures_file)
    return len(failures)


def _line(photo: Path, draft: Draft, teacher: Author) -> str:
    authorship = {WRITTEN_BY: machine_mark(draft.text), TEACHER: asdict(teacher)}
    fields = {"image": str(photo), "caption": draft.text, "score": draft.score, **authorship}
    # A file's name may hold bytes that are no UTF-8. They become escapes, which JSON reads back as they were.
    return json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace").decode() + "\n"

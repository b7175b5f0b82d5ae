"""The `corpus.toml` of `captrans learn`. It follows the command's options until the user edits it."""

from __future__ import annotations

import hashlib
import json
import os
import re
from pathlib import Path

from fairseq_captrans.corpus.config import Corpus, read_corpus
from fairseq_captrans.corpus.template import corpus_template
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import replacing
from fairseq_captrans.vision.encoder_names import resolve_encoder
from fairseq_captrans.workflows.learning.project import HEADER, Project, Request

_CORRECTIONS = r'\n# What you have corrected\.\n\[\[captions\]\]\n[\w-]+ = "(?:corrected\.csv|reviewed/.+)"\n'


def wanted_corpus(project: Project) -> str:
    request = project.request
    return corpus_template(
        project.corpus,
        request.language,
        request.photos,
        request.captions,
        encoder=_encoder(request),
        teachers=request.teachers,
        use_everything=True,
    )


def write_corpus(project: Project, wanted: str) -> None:
    """An edited file stays, if the command is the one that wrote it, or agrees with what it says now."""
    found = _read(project) if project.corpus.exists() else ""
    if _stamp(wanted) in found:
        return
    stamp, _, body = re.sub(_CORRECTIONS, "", found).partition("\n")
    if not found or stamp == _stamp(body):
        _write(project, f"{_stamp(wanted)}\n{wanted}")
    elif options := _options_that_differ(project.request, read_corpus(project.corpus)):
        problem = f"you have edited this file, and it disagrees with the command about {' and '.join(options)}"
        raise UserError(problem, "Make the two say the same, or give -o a new folder.", project.corpus)


def name_corrections(project: Project, path: Path) -> None:
    """`path` lies in the project's folder."""
    if not names_file(read_corpus(project.corpus), path):
        name = json.dumps(path.relative_to(project.folder).as_posix(), ensure_ascii=False)
        section = f"\n# What you have corrected.\n[[captions]]\n{project.request.language} = {name}\n"
        _write(project, _read(project) + section)


def _options_that_differ(request: Request, corpus: Corpus) -> list[str]:
    def teacher(name: str | None) -> Path | str | None:
        return Path(name).resolve() if name and os.path.isdir(name) else name

    agrees = {
        "CAPTIONS": names_file(corpus, request.captions),
        "PHOTO_DIR": any(map(request.photos.samefile, corpus.photos)),
        "--lang": request.language == corpus.target,
        "--encoder": _encoder(request) in (None, corpus.encoder),
        "--url": request.teachers.get("url") == corpus.teachers.url,
    }
    for role in ("describer", "translator"):
        in_file = corpus.locate_teacher(getattr(corpus.teachers, role))
        agrees[f"--{role}"] = teacher(request.teachers.get(role)) == teacher(in_file)
    return [option for option, is_same in agrees.items() if not is_same]


def names_file(corpus: Corpus, path: Path) -> bool:
    files = (file for section in corpus.sections for files in section.texts.values() for file in files)
    return any(path.samefile(file.path) for file in files)


def _encoder(request: Request) -> str | None:
    return resolve_encoder(request.encoder) if request.encoder else None


def _stamp(body: str) -> str:
    return f"{HEADER} {hashlib.sha256(body.encode(errors='surrogateescape')).hexdigest()[:12]}"


def _read(project: Project) -> str:
    return project.corpus.read_text(encoding="utf-8", errors="surrogateescape")


def _write(project: Project, text: str) -> None:
    with replacing(project.corpus) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="surrogateescape")

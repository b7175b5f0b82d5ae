"""The `corpus.toml` of `captrans learn`. It follows the command's options until the user edits it."""

from __future__ import annotations

import hashlib
import json
import os
import re
import tomllib
from pathlib import Path

from fairseq_captrans.corpus.config import Corpus, read_corpus
from fairseq_captrans.corpus.template import corpus_template
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import replacing
from fairseq_captrans.support.results_file import is_ours
from fairseq_captrans.vision.encoder_names import resolve_encoder
from fairseq_captrans.workflows.learning.project import HEADER, REVIEWED, Project, Request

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
        if found:
            _check_language(project, tomllib.loads(body)["target"])
        _write(project, f"{_stamp(wanted)}\n{wanted}")
    elif options := _options_that_differ(project.request, read_corpus(project.corpus)):
        problem = f"you have edited this file, and it disagrees with the command about {' and '.join(options)}"
        raise UserError(problem, "Make the two say the same, or give -o a new folder.", project.corpus)


def name_corrections(project: Project, path: Path) -> None:
    """`path` lies in the project's folder."""
    if not names_file(read_corpus(project.corpus), path):
        _write(project, _read(project) + _section_of(project, path))


def unname_corrections(project: Project, path: Path) -> None:
    """`prepare` refuses a file without captions. A section that the user has added keys to stays."""
    found = _read(project)
    without = re.sub(rf"{re.escape(_section_of(project, path))}(?=(?:\s|#.*\n)*(?:\[|\Z))", "", found)
    if without != found:
        _write(project, without)


def _section_of(project: Project, corrections: Path) -> str:
    name = json.dumps(corrections.relative_to(project.folder).as_posix(), ensure_ascii=False)
    return f"\n# What you have corrected.\n[[captions]]\n{project.request.language} = {name}\n"


def _check_language(project: Project, earlier: str) -> None:
    """The files of corrections do not say their language, and would be read as captions in the new one."""
    is_edited = project.captions.exists() and not is_ours(project.captions)
    has_corrections = is_edited or project.corrected.exists() or (project.folder / REVIEWED).exists()
    if has_corrections and earlier != project.request.language:
        problem = f"this folder has corrections in {earlier!r}, not {project.request.language!r}"
        remedy = f"Give -o a new folder. If only the code was wrong, change it throughout {project.corpus}."
        raise UserError(problem, remedy, project.folder)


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

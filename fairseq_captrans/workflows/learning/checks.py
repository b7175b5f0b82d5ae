"""The mistakes in a command that `captrans learn` refuses before any slow work."""

from __future__ import annotations

from pathlib import Path

from fairseq_captrans.corpus.config import read_corpus
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.teachers.own_translator import is_own_model
from fairseq_captrans.teachers.server_settings import checked_url
from fairseq_captrans.vision.encoder_names import DEFAULT_ENCODER
from fairseq_captrans.workflows.learning.project import REVIEWED, Project, is_project


def check_request(project: Project) -> None:
    """Before anything is written."""
    request, folder = project.request, project.folder
    if not request.captions.exists():
        raise UserError("no such file", "Give the file of your captions first, then the photos.", request.captions)
    if not request.photos.is_dir():
        raise UserError("this is not a folder", "Give the folder of the photos.", request.photos)
    if request.captions.resolve() == project.captions.resolve():
        remedy = "Give -o a new folder. To learn from corrections in that file, repeat the command that wrote it."
        raise UserError("this is where the new captions would go", remedy, request.captions)
    # Hidden files do not count: a kill leaves a lock, and macOS its .DS_Store.
    is_empty = not folder.exists() or (folder.is_dir() and set(folder.glob("[!.]*")) <= {folder / REVIEWED})
    if not is_empty and not is_project(folder):
        raise UserError("this is neither empty nor a folder of `captrans learn`", "Give -o a new one.", folder)
    if "url" in request.teachers:
        checked_url(request.teachers["url"])  # it is stored, so it must hold no secret


def check_models(project: Project) -> None:
    """Those to learn from. Training checks --from too, but only when every photo has been encoded."""
    corpus, start = read_corpus(project.corpus), project.request.start
    for model in (start, *map(corpus.locate_teacher, (corpus.teachers.describer, corpus.teachers.translator))):
        if model and Path(model).resolve() in (project.run.resolve(), project.bundle.resolve()):
            remedy = "Copy it out of this folder, and give the copy. Or give -o a new folder."
            raise UserError("a new model would replace this one, and so cannot learn from it", remedy, model)
    if start and not is_own_model(start):
        raise UserError("this is neither a run nor a bundle", "Correct --from.", start)
    ours = corpus.encoder or DEFAULT_ENCODER
    if start and not corpus.features and (theirs := read_manifest(start).encoder) != ours:
        problem = f"this model reads {theirs} features, not {ours}"
        raise UserError(problem, f"Give --encoder {theirs}, or drop --from.", start)

"""Preparing, training, exporting, reporting and captioning. Each goes on where it was stopped."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.corpus.catalog import photos_other_than
from fairseq_captrans.corpus.config import read_corpus
from fairseq_captrans.corpus.summary import Summary, describe
from fairseq_captrans.corpus.survey import take_survey
from fairseq_captrans.export.bundling import export
from fairseq_captrans.formats.output import write_captions
from fairseq_captrans.formats.review_table import ReviewTable, is_in_review
from fairseq_captrans.inference.captioner import Captioner
from fairseq_captrans.report.page import report
from fairseq_captrans.stored.manifest import CAPTIONS_OF, read_manifest
from fairseq_captrans.stored.run_folder import has_trained, read_run_record
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import only_writer
from fairseq_captrans.support.progress import Progress, say
from fairseq_captrans.support.results_file import results_file
from fairseq_captrans.workflows.learning.checks import check_models, check_request
from fairseq_captrans.workflows.learning.corpus_file import wanted_corpus, write_corpus
from fairseq_captrans.workflows.learning.corrections import keep_corrections
from fairseq_captrans.workflows.learning.project import Project, Request
from fairseq_captrans.workflows.preparing import prepare_with_teachers


class Outcome(NamedTuple):
    text: str
    unreadable_photos: list[str]


def learn(request: Request, folder: Path, train: Callable[[Path, Path], str], dry_run: bool = False) -> Outcome:
    """`train` takes the data and the run, and returns what to tell the user. A dry run ends after it."""
    project = Project(folder, request)
    check_request(project)
    wanted = wanted_corpus(project)
    with only_writer(project.corpus):
        write_corpus(project, wanted)
        check_models(project)
        keep_corrections(project)
        say(f"Step 1 of 3: reading your captions and photos, as {project.corpus} says")
        data, summary = _prepare(project, dry_run)
        say(f"{describe(summary)}\n\nStep 2 of 3: training")
        lines = [train(data, project.run)]
        if not dry_run:
            say("\nStep 3 of 3: writing the bundle, the report and the captions")
            lines += ["", *_hand_over(project)]
    return Outcome("\n".join(lines), summary["unreadable_photos"])


def _prepare(project: Project, dry_run: bool) -> tuple[Path, Summary]:
    """Returns where the data is. A run on other data is put away with that data, unless this is a dry run."""
    record, fresh = read_run_record(project.run), project.data.with_name("data.new")
    if record is None or not has_trained(project.run):
        if project.bundle.exists() and not dry_run:
            project.put_away(project.report, project.bundle)
        shutil.rmtree(fresh, ignore_errors=True)  # a kill may have left it
        return project.data, prepare_with_teachers(project.corpus, project.data)
    summary = prepare_with_teachers(project.corpus, fresh)
    if record.data_fingerprint != read_manifest(fresh).fingerprint:
        if dry_run:
            return fresh, summary
        # The run goes last, so that after a kill it still shows that the rest is outdated.
        shelf = project.put_away(project.report, project.bundle, project.data, project.run)
        say(f"Captions, photos or drafts have changed, so a new model is trained. The last one is now in {shelf}.")
    if project.data.exists():  # and is equal, but for where it says that the photos are
        for file in fresh.iterdir():
            file.replace(project.data / file.name)
        shutil.rmtree(fresh)
    else:
        fresh.rename(project.data)
    return project.data, summary


def _hand_over(project: Project) -> list[str]:
    if not project.bundle.exists():  # or else it is this run's, and its card may have been edited
        export(project.run, project.bundle)
    if is_scored := "valid" in read_manifest(project.data).tables:
        with results_file(project.report, overwrite=True) as file:
            file.write(report([project.run]))
    keep_corrections(project)  # made while the model trained
    count = _caption_the_others(project)
    captions = f"captions of {count:,} photos. Correct some, and repeat the command to learn from them"
    options = ["-o", project.captions, "--lang", project.request.language, "--model", project.bundle]
    review = shlex.join(map(str, ["captrans", "review", project.request.photos, *options]))
    return [
        *[f"{project.report}: the scores, and the held-out photos with their captions"] * is_scored,
        f"{project.captions}: {captions if count else 'empty, since every photo has a caption'}",
        f"{project.bundle}: the model. Use it with `captrans caption {project.bundle} PHOTO`",
        *[f"To correct its captions in a browser: {review}"] * bool(count),
    ]


def _caption_the_others(project: Project) -> int:
    """The captions are surveyed anew, since some may have been corrected while the model trained."""
    corpus = read_corpus(project.corpus)
    survey = take_survey(corpus)
    written = survey.captioned["triplets"] | survey.captioned[CAPTIONS_OF["target"]] | survey.held_out_photos
    photos, captions = photos_other_than(written, corpus, survey), []
    with Progress("captioning", len(photos), "photos") as progress:
        for photo, outcome in Captioner.load(project.run, cache=True).stream(photos):
            if isinstance(outcome, UserError):
                say(f"warning: {photo.path} gets no caption: {outcome.problem}")
            else:
                captions.append((photo.name, outcome))
            progress.advance()
    if is_in_review(project.captions):
        ReviewTable(project.captions, corpus.target).renew_machine_rows(dict(captions))
    else:
        with results_file(project.captions, overwrite=False) as file:
            file.write("\ufeff")  # or Excel would not take it for UTF-8
            write_captions(captions, "csv", file)
    return len(captions)

"""The score that leads wherever one is printed: on photos that did not choose the model."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq_captrans.decoding.options import DEFAULT_SEARCH, Search
from fairseq_captrans.evaluation.advice import advice
from fairseq_captrans.evaluation.held_out import Evaluation
from fairseq_captrans.evaluation.kept_evaluations import data_of, evaluate_run
from fairseq_captrans.evaluation.rivals import rivals
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.stored.run_folder import picked_stage
from fairseq_captrans.stored.teachers import read_teachers
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.training.choice import validation_size

NO_TEST = (
    "There is no score on photos that did not choose the model. For one, name other photos under [test] in corpus.toml."
)
UNSCORED = (
    "The model has no score, since only a person's caption can be a reference. Read its captions before you use them.\n"
    "Correct a hundred with `captrans review`, and the next model learns from them and is scored."
)
TEST_NOT_ASKED_FOR = "For a score on photos that did not choose the model, leave --split out."


def verdict(
    run: Path, split: str | None = None, *, data_path: Path | None = None, search: Search = DEFAULT_SEARCH
) -> str:
    """A few sentences on how good a run or bundle is, and how sure that is. Without `split`, on its fairest set.

    It is for the end of a job that has succeeded, so what prevents a score is told, not raised.
    """
    try:
        if split is None and (lead := fair_evaluation(run, data_path=data_path, search=search)):
            return lead.verdict()
        result = evaluate_run(run, split or "valid", data_path=data_path, search=search, quick=True)
    except UserError as error:
        return f"The model is not scored: {error}"
    return opening(result, None, set_was_named=bool(split))


def verdict_on_each_target(run: Path, split: str | None) -> str:
    first, *others = read_manifest(run).targets
    if not others:
        return verdict(run, split)
    searches = {first: DEFAULT_SEARCH} | {code: Search(language=code) for code in others}
    return "\n\n".join(f"With --lang {code}:\n{verdict(run, split, search=own)}" for code, own in searches.items())


def unvalidated(run: Path, data: Path) -> str:
    """For a model that has learnt from machine captions alone, with no validation set."""
    on_test = fair_evaluation(run, data_path=data)
    score = on_test.verdict() if on_test else UNSCORED
    return "\n".join([score, "", *advice(read_manifest(data), read_teachers(data))])


def opening(result: Evaluation, lead: Evaluation | None, *, set_was_named: bool) -> str:
    """What stands before the scores of `result`."""
    if lead:
        return "\n".join([lead.verdict(), "", *result.headline()])
    if not result.basis.chose:
        return result.verdict()
    return f"{result.verdict()}\n{TEST_NOT_ASKED_FOR}" if set_was_named else f"{NO_TEST}\n{result.verdict()}"


def stage_scores(run: Path, data: Path, results: dict[str, dict[str, Any]]) -> str:
    """How the model was chosen, to follow its verdict. `results` are those of `train`."""
    manifest, lines = read_manifest(data), ["These scores chose each stage's model, and so flatter it:"]
    for stage, result in results.items():
        size = validation_size(manifest, stage)
        lines += [f"{stage:<14} best validation CIDEr {result['valid_cider']:.1f}, on {size}"]
    if manifest.other_targets:
        lines += ["A stage that writes the targets has the mean of their scores."]
    if picked := picked_stage(run):
        lines += [f"Picked the model of the stage {picked}: no rival captions the validation set clearly better."]
    return "\n".join(lines)


def on_autos_choice(run: Path, data: Path) -> list[str]:
    """Paragraphs on what could be had without the model, what it learnt from, and what would help it."""
    manifest = read_manifest(data)
    if manifest.other_targets:  # the advice is about teachers, which take one target
        paragraphs = [_beside_rivals(run, data, code) for code in manifest.targets]
    else:
        paragraphs = [_beside_rivals(run, data), advice(manifest, read_teachers(data))]
    return ["\n".join(lines) for lines in paragraphs if lines]


def _beside_rivals(run: Path, data: Path, language: str | None = None) -> list[str]:
    try:
        found = rivals(data, evaluate_run(run, "valid", data_path=data, search=Search(language=language), quick=True))
    except UserError as error:
        return [f"The model is not set beside its rivals: {error}"]
    whose = f" of {language!r}" if language else ""
    return [f"Without a model, on the same validation photos{whose}:", *map(str, found)] if found else []


def fair_evaluation(run: Path, *, data_path: Path | None = None, search: Search = DEFAULT_SEARCH) -> Evaluation | None:
    """On the first test set of which no photo is known to have chosen the model. It may lack METEOR and SPICE."""
    for split in sets_for_testing(run, data_path, search.language):
        try:
            result = evaluate_run(run, split, data_path=data_path, search=search, quick=True)
        except UserError as error:
            say(f"warning: the set {split!r} is not scored: {error}")
        else:
            if not result.basis.chose:
                return result
    return None


def sets_for_testing(run: Path, data_path: Path | None, language: str | None = None) -> Iterator[str]:
    manifest = read_manifest(data_of(run, data_path)[0])
    own = next((own for own in manifest.each_target() if own.target.lower() == (language or "").lower()), manifest)
    return (split for split in own.held_out_sets() if split != "valid")

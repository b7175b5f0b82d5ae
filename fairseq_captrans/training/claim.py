"""Taking a folder for a run: a new one, or the one in which the same run was started."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from fairseq_captrans.recipes.methods import plan
from fairseq_captrans.recipes.stages import Stage
from fairseq_captrans.stored.manifest import Manifest
from fairseq_captrans.stored.run_folder import PLAN, RECORD, RunRecord, has_trained, in_any_order, read_run_record
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import only_writer
from fairseq_captrans.training.recorded_plan import planned_today, read_plan, settings_of

_START_ANEW = "Repeat the first command to go on, or give -o a new folder."


def claim(run: Path) -> AbstractContextManager[None]:
    taken = run.exists() and (not run.is_dir() or any(path.name != PLAN for path in run.glob("[!.]*")))
    if taken and not (run / RECORD).is_file():
        raise UserError("this is neither empty nor a run of `captrans train`", "Give -o a new folder.", run)
    return only_writer(run, lock_file=run / ".lock")  # inside, where every machine that sees the run sees it too


def stages_to_train(run: Path, asked: RunRecord, manifest: Manifest, old_captioner: str | None) -> list[Stage]:
    """Those that the run began with. One without a checkpoint has nothing to lose, and may start in another way."""
    data, settings, earlier = Path(asked.data), settings_of(run, asked), read_run_record(run)
    if not earlier or not has_trained(run):
        return plan(data, manifest, settings, old_captioner)
    if earlier.data_fingerprint != asked.data_fingerprint:
        remedy = "Give -o a new folder. To build on this run's model, add --from."
        raise UserError("this run was started on other data", remedy, run)
    if earlier.started_from != asked.started_from:
        raise UserError("this run was started with another --from", _START_ANEW, run)
    first = settings_of(run, earlier)
    if first == settings:
        return read_plan(run, earlier)

    # Flags may differ if they train the same: in another order, say, or with TensorBoard.
    now = plan(data, manifest, settings, old_captioner)
    same_training = same_flags(now, planned_today(data, manifest, first, old_captioner))
    for key, value in vars(settings).items():
        if getattr(first, key) != value and not (key == "fairseq_flags" and same_training):
            raise UserError(f"this run was started with {key} = {getattr(first, key)}, not {value}", _START_ANEW, run)
    boards = {stage.name: stage.options.tensorboard_logdir for stage in now}
    return [
        replace(stage, options=replace(stage.options, tensorboard_logdir=boards.get(stage.name)))
        for stage in read_plan(run, earlier)
    ]


def same_flags(ours: list[Stage], theirs: list[Stage]) -> bool:
    one, other = ([(stage.name, in_any_order(stage.flags)) for stage in stages] for stages in (ours, theirs))
    return one == other

"""`captrans train --reuse`: finished stages of other runs that may stand for this run's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairseq_captrans.recipes.stages import Stage, lineage_of
from fairseq_captrans.stored.manifest import Manifest
from fairseq_captrans.stored.run_folder import (
    BEST_CHECKPOINT,
    STAGE_EVENTS,
    STAGE_LOG,
    STAGE_RESULT,
    RunRecord,
    in_any_order,
    read_run_record,
    stage_folder,
)
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import link_or_copy
from fairseq_captrans.training.mending import is_whole
from fairseq_captrans.training.recorded_plan import planned_today, read_plan, settings_of


@dataclass(frozen=True)
class Donor:
    run: Path
    trained: dict[str, Stage]
    asked_for: dict[str, Stage]  # what its command would train with today's defaults

    def hand_over(self, stage: str, run: Path) -> None:
        theirs, ours = stage_folder(self.run, stage), stage_folder(run, stage)
        for name in (STAGE_LOG, STAGE_EVENTS, BEST_CHECKPOINT, STAGE_RESULT):
            if (theirs / name).exists():
                link_or_copy(theirs / name, ours / name)


def read_donors(
    runs: Sequence[Path], ours: RunRecord, manifest: Manifest, old_captioner: str | None, *, exact: bool
) -> list[Donor]:
    """Those of `runs` that have this run's data, starting model and number of processes."""
    donors = []
    for run in runs:
        if (record := read_run_record(run)) is None:
            raise UserError("this is not a run of `captrans train`", "Correct --reuse.", run)
        if _ground(record) == _ground(ours):
            today = [] if exact else planned_today(Path(ours.data), manifest, settings_of(run, record), old_captioner)
            donors.append(Donor(run, _by_name(read_plan(run, record)), _by_name(today)))
    return donors


def find_stage(stage: Stage, stages: list[Stage], donors: Sequence[Donor]) -> tuple[Donor, Stage] | None:
    """A run that has finished `stage`, and the stage with the options that it had there.

    The stages before it must be the very ones of this run. The stage itself need only have been asked for in the
    same way, so that it outlives a change of defaults. One with today's defaults is preferred.
    """
    before = [other for other in stages if other.name in lineage_of(stage, stages)[:-1]]
    equal = [donor for donor in donors if _holds(donor.trained, stage)]
    for donor in equal + [donor for donor in donors if _holds(donor.asked_for, stage)]:
        theirs, folder = donor.trained.get(stage.name), stage_folder(donor.run, stage.name)
        if not theirs or theirs.starts != stage.starts or not all(_holds(donor.trained, other) for other in before):
            continue
        if "--captioner-network" in changed_flags(theirs, stage):  # the later stages' settings would not suit it
            continue
        if (folder / STAGE_RESULT).exists() and is_whole(folder / BEST_CHECKPOINT):
            options = replace(theirs.options, tensorboard_logdir=stage.options.tensorboard_logdir)
            return donor, replace(stage, options=options, updates=theirs.updates)
    return None


def changed_flags(one: Stage, other: Stage) -> list[str]:
    differing = set(in_any_order(one.flags)) ^ set(in_any_order(other.flags))
    return sorted({"--" + flag.partition("\0")[0] for flag in differing})


def _holds(stages: dict[str, Stage], stage: Stage) -> bool:
    theirs = stages.get(stage.name)
    return theirs is not None and theirs.starts == stage.starts and not changed_flags(theirs, stage)


def _ground(record: RunRecord) -> tuple[object, ...]:
    return record.data_fingerprint, record.started_from, record.settings.get("ranks")


def _by_name(stages: list[Stage]) -> dict[str, Stage]:
    return {stage.name: stage for stage in stages}

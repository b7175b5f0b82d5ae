"""Taking a run through its stages, from wherever it was stopped."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from fairseq_captrans.data.streams import PHOTO_TO_PIVOT
from fairseq_captrans.recipes.methods import plan, possible_methods
from fairseq_captrans.recipes.stages import Settings, Stage
from fairseq_captrans.stored import seen_photos
from fairseq_captrans.stored.data_files import check_data
from fairseq_captrans.stored.manifest import DRAFTS, Manifest, read_manifest
from fairseq_captrans.stored.run_folder import (
    BEST_CHECKPOINT,
    EXTENDED_DATA,
    LAST_CHECKPOINT,
    STAGE_LOG,
    STAGE_RESULT,
    STARTING_MODEL,
    RunRecord,
    has_trained,
    picked_stage,
    stage_folder,
    stage_result,
)
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import link_or_copy, write_json
from fairseq_captrans.support.progress import say
from fairseq_captrans.training import continuation
from fairseq_captrans.training.choice import best_of, pick, validation_size
from fairseq_captrans.training.claim import claim, same_flags, stages_to_train
from fairseq_captrans.training.launch import Cluster, run_stage, training_command
from fairseq_captrans.training.mending import is_whole, place_model, place_text_files
from fairseq_captrans.training.recorded_plan import planned_today, write_plan
from fairseq_captrans.training.reuse import Donor, changed_flags, find_stage, read_donors
from fairseq_captrans.training.tensorboard import check_tensorboard, fill_tensorboard, with_own_tensorboard_folder

SECONDS_TO_WAIT_FOR_THE_FIRST_MACHINE = 600


def train(
    data: Path,
    run: Path,
    settings: Settings,
    *,
    cluster: Cluster | None = None,
    reuse: Sequence[Path] = (),
    exact: bool = False,
    old_run: Path | None = None,
    user_dir: Path | None = None,
) -> dict[str, dict[str, Any]]:
    """Train what is not trained yet, and return each stage's result.

    `reuse` names runs to take equal stages from; with `exact`, not those that had other defaults than today's.
    The first stages start from `old_run`, a run or a bundle. `user_dir` is a fairseq plugin that builds on this one.
    """
    data, run = data.resolve(), run.resolve()
    manifest = read_manifest(data)
    record, old_captioner = _record(data, manifest, settings, old_run), continuation.captioner_network(old_run)
    stages = stages_to_train(run, record, manifest, old_captioner)
    check_tensorboard(stages)
    check_data(data, manifest)
    _announce(manifest, settings, stages, planned_today(data, manifest, settings, old_captioner))
    runner = _Runner(run, record, manifest, stages, old_run, cluster or Cluster(), user_dir)
    if runner.cluster.machine_rank > 0:
        runner.assist()
    else:
        donors = read_donors(reuse, record, manifest, old_captioner, exact=exact)
        with claim(run):
            # Another command may have trained here meanwhile.
            runner.stages = stages_to_train(run, record, manifest, old_captioner)
            runner.lead(donors)
    return {stage.name: stage_result(run, stage.name) for stage in runner.stages}


def commands(
    data: Path,
    run: Path,
    settings: Settings,
    *,
    cluster: Cluster | None = None,
    old_run: Path | None = None,
    user_dir: Path | None = None,
) -> dict[str, list[str]]:
    """The command that `train` would run for each stage. Nothing is written."""
    data, run = data.resolve(), run.resolve()
    manifest = read_manifest(data)
    record, old_captioner = _record(data, manifest, settings, old_run), continuation.captioner_network(old_run)
    try:
        stages = stages_to_train(run, record, manifest, old_captioner)
    except UserError:  # the folder holds another run, which is no reason not to show this one
        stages = plan(data, manifest, settings, old_captioner)
    runner = _Runner(run, record, manifest, stages, old_run, cluster or Cluster(), user_dir)
    return {stage.name: runner.command(stage) for stage in stages}


def _record(data: Path, manifest: Manifest, settings: Settings, old_run: Path | None) -> RunRecord:
    return RunRecord(
        data=str(data),
        data_fingerprint=manifest.fingerprint,
        settings=asdict(settings),
        stages={},
        started_from=continuation.identify(old_run, manifest) if old_run else None,
    )


def _announce(manifest: Manifest, settings: Settings, stages: list[Stage], today: list[Stage]) -> None:
    say(f"training {settings.method}; the methods that this data allows: {', '.join(possible_methods(manifest))}")
    if not same_flags(stages, today):
        say("this run keeps the stages and defaults that it began with; a run in a new folder would have today's")
    if any(stage.options.captioner_network == "transformer" for stage in stages):
        say("the captioner is a Transformer")
    has_pivot_captions = PHOTO_TO_PIVOT.is_in(pooled := manifest.pooled()) or DRAFTS in manifest.files
    if settings.method == "auto" and pooled.rows("translations") and not has_pivot_captions:
        say("warning: no stage learns from [[translations]], which help beside pivot captions or [[uncaptioned]]")


@dataclass
class _Runner:
    run: Path
    record: RunRecord  # less its stages
    manifest: Manifest
    stages: list[Stage]
    old_run: Path | None
    cluster: Cluster
    user_dir: Path | None

    @property
    def data(self) -> Path:
        return self.run / EXTENDED_DATA if self.old_run else Path(self.record.data)

    @property
    def old_models(self) -> dict[str, Path]:
        """By the stage that starts from each."""
        return continuation.starting_models(self.old_run, self.manifest, self.stages) if self.old_run else {}

    def lead(self, donors: list[Donor]) -> None:
        final = self.run / BEST_CHECKPOINT
        write_plan(self.run, self.record, self.stages)
        if not has_trained(self.run) or not (self.run / seen_photos.FILE_NAME).exists():
            seen = seen_photos.SeenPhotos(seen_photos.photos_in(Path(self.record.data), self.manifest))
            (seen | seen_photos.seen_by(self.old_run) if self.old_run else seen).write(self.run)
        if self.old_run and not (final.exists() and self.data.exists()):
            continuation.warn_of_seen_photos(self.old_run, Path(self.record.data))
            continuation.set_up(self.old_run, self.old_models.values(), Path(self.record.data), self.manifest, self.run)
        place_text_files(self.run, self.data, self.manifest.text_files())
        if final.exists() and not is_whole(final):
            place_model(self.run, picked_stage(self.run) or self.stages[-1].name)
        for number, stage in enumerate(self.stages):
            heading = self._heading(stage)
            if stage_result(self.run, stage.name):
                say(f"{heading}: finished already")
            elif final.exists():
                raise UserError("this run is finished, and its stages are gone", "Give -o a new folder.", self.run)
            elif found := find_stage(stage, self.stages, donors):
                donor, self.stages[number] = found
                write_plan(self.run, self.record, self.stages)
                donor.hand_over(stage.name, self.run)
                changed = ", ".join(changed_flags(stage, self.stages[number]))
                say(f"{heading}: taken from {donor.run}" + f", which had other defaults for {changed}" * bool(changed))
            else:
                fill_tensorboard(stage, self.run)
                self._train(stage)
            fill_tensorboard(stage, self.run)
        if not final.exists():
            place_model(self.run, pick(self.run, self.stages))

    def assist(self) -> None:
        """On the other machines: join each stage that the first one starts, and leave the run's files to it."""
        for stage in self.stages:
            folder = stage_folder(self.run, stage.name)
            _wait_for_any(folder / STAGE_RESULT, folder / STAGE_LOG)
            if not (folder / STAGE_RESULT).exists():
                run_stage(stage, self._heading(stage), self.command(stage), folder, self.cluster.machine_rank)
                _wait_for_any(folder / STAGE_RESULT)

    def _train(self, stage: Stage) -> None:
        folder, start = stage_folder(self.run, stage.name), time.monotonic()
        folder.mkdir(parents=True, exist_ok=True)
        run_stage(stage, self._heading(stage), self.command(stage), folder)
        if unscored := stage.options.disable_validation and "valid" not in self.manifest.pooled().tables:
            link_or_copy(folder / LAST_CHECKPOINT, folder / BEST_CHECKPOINT)
        if not (folder / BEST_CHECKPOINT).exists():
            raise UserError("training left no best checkpoint", "Leave validation and saving switched on.", folder)
        best = torch.load(folder / BEST_CHECKPOINT, map_location="cpu", weights_only=True, mmap=True)["extra_state"]
        cider, seconds = best["val_loss"], round(time.monotonic() - start, 1)
        write_json(folder / STAGE_RESULT, {"valid_cider": cider, "seconds": seconds})
        size = validation_size(self.manifest, stage.name)
        score = "with no score" if unscored else f"validation CIDEr {cider:.1f} on the {size} that chose it"
        say(f"{self._heading(stage)}: done in {tqdm.format_interval(seconds)}, {score}")

    def _heading(self, stage: Stage) -> str:
        return f"stage {[own.name for own in self.stages].index(stage.name) + 1} of {len(self.stages)}, {stage.name}"

    def command(self, stage: Stage) -> list[str]:
        folders = {part: stage_folder(self.run, best_of(self.run, names)) for part, names in stage.starts.items()}
        start = []
        if (old_model := self.old_models.get(stage.name)) is not None:
            folders.pop("captioner", None)
            start = [f"--start-from={self.run / STARTING_MODEL / old_model}"]
        start += [f"--{part}-checkpoint={folder / BEST_CHECKPOINT}" for part, folder in folders.items()]
        flags = [*start, *with_own_tensorboard_folder(stage, self.run).words()]
        return training_command(self.data, stage_folder(self.run, stage.name), flags, self.cluster, self.user_dir)


def _wait_for_any(*paths: Path) -> None:
    deadline = time.monotonic() + SECONDS_TO_WAIT_FOR_THE_FIRST_MACHINE
    while not any(path.exists() for path in paths):
        if time.monotonic() > deadline:
            remedy = "Start it too, with the run on a file system that all the machines share."
            raise UserError("the machine of rank 0 has not written this", remedy, paths[-1])
        time.sleep(0.5)

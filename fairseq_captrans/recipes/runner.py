"""Taking a run through its stages, from wherever it was stopped."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairseq_captrans.corpus import manifest as data_manifest
from fairseq_captrans.corpus.manifest import Manifest, read_manifest
from fairseq_captrans.errors import UserError
from fairseq_captrans.files import link_or_copy, only_writer, replacing, write_json
from fairseq_captrans.progress import say
from fairseq_captrans.recipes.launch import Cluster, run_stage, training_command
from fairseq_captrans.recipes.methods import Planner, Settings, Stage
from fairseq_captrans.recipes.run_folder import BEST_CHECKPOINT, STAGE_RESULT, RunRecord, read_run_record, stage_folder

SECONDS_TO_WAIT_FOR_THE_FIRST_MACHINE = 600


def train(
    data: Path, run: Path, settings: Settings, *, cluster: Cluster | None = None, reuse: Sequence[Path] = ()
) -> dict[str, dict[str, Any]]:
    """Train what is not trained yet, and return each stage's result. `reuse` names runs to take equal stages from."""
    data, run, cluster = data.resolve(), run.resolve(), cluster or Cluster()
    manifest = read_manifest(data)
    stages = Planner(data, manifest, settings).stages()
    record = RunRecord(
        data=str(data),
        data_fingerprint=manifest.fingerprint,
        settings=asdict(settings),
        stages={stage.name: stage.flags for stage in stages},
    )
    if cluster.machine_rank > 0:
        _assist(data, run, stages, cluster)
    else:
        with only_writer(run):
            _lead(data, run, manifest, record, stages, cluster, reuse)
    return {stage.name: json.loads(_result_file(run, stage.name).read_text(encoding="utf-8")) for stage in stages}


def _lead(
    data: Path,
    run: Path,
    manifest: Manifest,
    record: RunRecord,
    stages: list[Stage],
    cluster: Cluster,
    reuse: Sequence[Path],
) -> None:
    donors = {other: _donor_record(other) for other in reuse}
    _claim(run, record)
    for name in [*manifest.text_files(), data_manifest.FILE_NAME]:
        with replacing(run / name) as scratch:
            shutil.copyfile(data / name, scratch)
    for number, stage in enumerate(stages, 1):
        heading = f"stage {number} of {len(stages)}, {stage.name}"
        folder = stage_folder(run, stage.name)
        if _result_file(run, stage.name).exists():
            say(f"{heading}: finished already")
        elif donor := next((other for other, its in donors.items() if _has_equal(other, its, record, stage)), None):
            say(f"{heading}: taken from {donor}")
            for name in (BEST_CHECKPOINT, STAGE_RESULT):
                link_or_copy(stage_folder(donor, stage.name) / name, folder / name)
        else:
            say(f"{heading}: {stage.updates:,} updates")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "train.log").touch()
            result = run_stage(stage, _command(data, run, stage, cluster), folder / "train.log")
            if not (folder / BEST_CHECKPOINT).exists():
                raise UserError("training left no best checkpoint", "Leave validation and saving switched on.", folder)
            write_json(folder / STAGE_RESULT, result)
    link_or_copy(stage_folder(run, stages[-1].name) / BEST_CHECKPOINT, run / BEST_CHECKPOINT)


def _assist(data: Path, run: Path, stages: list[Stage], cluster: Cluster) -> None:
    """On the other machines: join each stage that the first one starts, and leave the run's files to it."""
    for stage in stages:
        folder, result = stage_folder(run, stage.name), _result_file(run, stage.name)
        _wait_for_any(result, folder / "train.log")
        if not result.exists():
            run_stage(stage, _command(data, run, stage, cluster), folder / f"train.machine{cluster.machine_rank}.log")
            _wait_for_any(result)


def _wait_for_any(*paths: Path) -> None:
    deadline = time.monotonic() + SECONDS_TO_WAIT_FOR_THE_FIRST_MACHINE
    while not any(path.exists() for path in paths):
        if time.monotonic() > deadline:
            remedy = "Start it too, with the run on a file system that all the machines share."
            raise UserError("the machine of rank 0 has not written this", remedy, paths[-1])
        time.sleep(0.5)


def _command(data: Path, run: Path, stage: Stage, cluster: Cluster) -> list[str]:
    parts = [f"--{part}-checkpoint={stage_folder(run, part) / BEST_CHECKPOINT}" for part in stage.parts]
    return training_command(data, stage_folder(run, stage.name), [*parts, *stage.flags], cluster)


def _claim(run: Path, record: RunRecord) -> None:
    """Start a new run, or check that the one in this folder is the same."""
    earlier = read_run_record(run)
    if earlier is None:
        if run.exists() and (not run.is_dir() or any(not path.name.startswith(".") for path in run.iterdir())):
            raise UserError("this is neither empty nor a run of `captrans train`", "Give -o a new folder.", run)
    elif any(run.glob("stages/*/checkpoint_*.pt")):  # a run that never got as far as a checkpoint has nothing to lose
        if earlier.data_fingerprint != record.data_fingerprint:
            raise UserError("this run was started on other data", "Give -o a new folder.", run)
        for key, value in record.settings.items():
            if earlier.settings.get(key) != value:
                problem = f"this run was started with {key} = {earlier.settings.get(key)}, not {value}"
                raise UserError(problem, "Repeat the first command to go on, or give -o a new folder.", run)
        if earlier.stages != record.stages and not (run / BEST_CHECKPOINT).exists():
            raise UserError("the preset has changed since this run was started", "Give -o a new folder.", run)
        record = RunRecord(**asdict(earlier) | {"data": record.data})
    record.write(run)


def _donor_record(run: Path) -> RunRecord:
    record = read_run_record(run)
    if record is None:
        raise UserError("this is not a run of `captrans train`", "Correct --reuse.", run)
    return record


def _has_equal(donor: Path, theirs: RunRecord, ours: RunRecord, stage: Stage) -> bool:
    same_data = (theirs.data_fingerprint, theirs.settings["ranks"]) == (ours.data_fingerprint, ours.settings["ranks"])
    same_flags = all(theirs.stages.get(name) == ours.stages[name] for name in (*stage.parts, stage.name))
    return same_data and same_flags and _result_file(donor, stage.name).exists()


def _result_file(run: Path, stage: str) -> Path:
    """Written last, so it marks the stage as finished."""
    return stage_folder(run, stage) / STAGE_RESULT

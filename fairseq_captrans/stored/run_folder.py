"""What a `RUN` folder holds, and under which names. `docs/formats.md` describes the files."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import read_json, read_record, read_record_as, write_record

FORMAT = "captrans-run"
VERSION = 1
RECORD = "run.json"
PLAN = "plan.json"  # not in the runs of release 0.1
BEST_CHECKPOINT, LAST_CHECKPOINT = "checkpoint_best.pt", "checkpoint_last.pt"
STAGE_LOG, STAGE_EVENTS, STAGE_RESULT = "train.log", "events.jsonl", "result.json"
CHOICE = "choice.json"  # only in a run that picks its model among several stages
MEMBERS = "members.json"  # only in an ensemble
EVALUATIONS = "evaluations"
# Only in a run that was started with --from.
STARTING_MODEL, EXTENDED_DATA = "start", "data"


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    data: str  # where it was when training last started
    data_fingerprint: str
    settings: dict[str, Any]
    stages: dict[str, list[str]]  # each one's flags, in order
    started_from: str | None = None  # a digest of the model of --from

    def has_stages(self, stages: dict[str, list[str]]) -> bool:
        """Whether these train what this run's do, in whatever order their flags stand."""
        ours, theirs = ({name: in_any_order(flags) for name, flags in one.items()} for one in (self.stages, stages))
        return ours == theirs

    def write(self, run: Path) -> None:
        write_record(run / RECORD, FORMAT, VERSION, asdict(self))


def in_any_order(words: Sequence[str], *, but: Collection[str] = ()) -> list[str]:
    """A form in which command lines that train the same model are equal, however they spell a number."""
    flags = {flag: values for flag, *values in split_flags(words) if flag not in ("tensorboard-logdir", *but)}
    if flags.get("captioner-network") == ["recurrent"]:  # which is the default of fairseq-train
        del flags["captioner-network"]
    return sorted("\0".join([flag, *map(_plainly, values)]) for flag, values in flags.items())


def split_flags(words: Sequence[str]) -> list[list[str]]:
    """Each flag of a record, without its dashes, followed by its values."""
    return [given.split("\0") for given in "\0".join(["", *words]).split("\0--")[1:]]


def _plainly(value: str) -> str:
    try:
        return str(float(value))
    except ValueError:
        return value


def read_run_record(run: Path) -> RunRecord | None:
    if not (run / RECORD).is_file():
        return None
    remedy = "Copy the run again. Or delete this file: a finished run captions without it, and --from takes it."
    return read_record_as(RunRecord, run / RECORD, FORMAT, VERSION, remedy)


def picked_stage(run: Path) -> str | None:
    return read_record(run / CHOICE, "captrans-choice", VERSION)["picked"] if (run / CHOICE).is_file() else None


def write_choice(run: Path, picked: str, valid_cider: dict[str, float]) -> None:
    write_record(run / CHOICE, "captrans-choice", VERSION, {"picked": picked, "valid_cider": valid_cider})


def origins_of(run: Path) -> list[dict[str, Any]]:
    """How its model was trained, as far as that is recorded; for an ensemble, how each member was."""
    if (run / MEMBERS).is_file():
        return read_record(run / MEMBERS, "captrans-ensemble", VERSION)["members"]
    record = read_run_record(run)
    return [{"name": run.resolve().name, "record": record and asdict(record), "picked": picked_stage(run)}]


def write_members(ensemble: Path, runs: Sequence[Path]) -> None:
    members = [origin for run in runs for origin in origins_of(run)]
    write_record(ensemble / MEMBERS, "captrans-ensemble", VERSION, {"members": members})


def stage_result(run: Path, stage: str) -> dict[str, Any]:
    """Empty until the stage is finished: its file is written last."""
    path = stage_folder(run, stage) / STAGE_RESULT
    return read_json(path, "Delete it, and repeat the `captrans train` command.") if path.exists() else {}


def has_trained(run: Path) -> bool:
    return (run / BEST_CHECKPOINT).exists() or any(run.glob("stages/*/checkpoint_*.pt"))


def locate_data(run: Path, recorded: Path, fingerprint: str) -> Path:
    """Where the run's data is now. If the two were moved together, it lies near the run under its old name."""
    near = (folder.joinpath(*recorded.parts[-depth:]) for folder in run.resolve().parents[:3] for depth in (1, 2))
    for candidate in (recorded, *near):
        with suppress(UserError, OSError):
            if read_manifest(candidate).fingerprint == fingerprint:
                return candidate
    return recorded


def stage_folder(run: Path, stage: str) -> Path:
    return run / "stages" / stage

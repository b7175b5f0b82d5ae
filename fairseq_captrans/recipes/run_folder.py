"""What a `RUN` folder holds, and under which names. `docs/formats.md` describes the files."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fairseq_captrans.files import read_record, write_record

FORMAT = "captrans-run"
VERSION = 1
RECORD = "run.json"
BEST_CHECKPOINT = "checkpoint_best.pt"
STAGE_RESULT = "result.json"


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    data: str  # where it was when training last started
    data_fingerprint: str
    settings: dict[str, Any]
    stages: dict[str, list[str]]  # each one's flags, in order

    def write(self, run: Path) -> None:
        write_record(run / RECORD, FORMAT, VERSION, asdict(self))


def read_run_record(run: Path) -> RunRecord | None:
    return RunRecord(**read_record(run / RECORD, FORMAT, VERSION)) if (run / RECORD).is_file() else None


def stage_folder(run: Path, stage: str) -> Path:
    return run / "stages" / stage

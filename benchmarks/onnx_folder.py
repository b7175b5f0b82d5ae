"""An ONNX folder against its run and its bundle: `python -m benchmarks.onnx_folder RUN BUNDLE ONNX_DIR`.

It gives the size, the time and memory up to the first caption, and CIDEr on the validation set. The run captions the
stored features of that set, and `examples/onnx/caption.py` its photo files.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.stored.manifest import PHOTO_FOLDERS, read_manifest, read_references
from fairseq_captrans.stored.run_folder import locate_data, read_run_record
from fairseq_captrans.support.files import read_json

PROGRAM = Path(__file__).parent.parent / "examples" / "onnx" / "caption.py"
ROUNDS = 2


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # resident, at the peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "bundle", "onnx_dir"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--photos", type=int, metavar="N", help="score only the first N photos; 0 scores none")
    arguments = parser.parse_args()
    record = read_run_record(arguments.run)
    assert record, "RUN must be a run of `captrans train`"
    data = locate_data(arguments.run, Path(record.data), record.data_fingerprint)
    photos = validation_photos(data)

    print(f"{sum(file.stat().st_size for file in arguments.onnx_dir.iterdir()) / 1e6:.0f} MB in the ONNX folder")
    captrans = ["-m", "fairseq_captrans", "caption"]
    commands = {
        "captrans caption BUNDLE": [*captrans, arguments.bundle],
        "captrans caption ONNX_DIR": [*captrans, arguments.onnx_dir],
        "caption.py ONNX_DIR": [PROGRAM, arguments.onnx_dir],
    }
    # Before torch is imported here, since a child's peak of memory starts at its parent's.
    costs = {name: min(first_caption(words, photos[0]) for _ in range(ROUNDS)) for name, words in commands.items()}
    for name, cost in costs.items():
        share = cost.seconds / costs["captrans caption BUNDLE"].seconds
        print(
            f"{name:26} {cost.seconds:5.2f} s ({share:.2f}), {cost.cpu_seconds:5.2f} s of CPU, {cost.megabytes:4.0f} MB"
        )
    if scored := photos[: arguments.photos]:
        compare_captions(arguments.run, arguments.onnx_dir, scored)


def validation_photos(data: Path) -> list[Path]:
    roots = [Path(root) for root in read_json(data / PHOTO_FOLDERS, "Prepare the data again.")]
    names = read_references(data, read_manifest(data).tables["valid"])["photos"]
    return [next(root / name for root in roots if (root / name).is_file()) for name in names]


def first_caption(arguments: list, photo: Path) -> Cost:
    """Of a copy with a few more bytes at its end, whose features no cache can have."""
    with tempfile.NamedTemporaryFile(suffix=photo.suffix) as copy:
        copy.write(photo.read_bytes() + os.urandom(8))
        copy.flush()
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, *arguments, copy.name], stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def compare_captions(run: Path, onnx_dir: Path, photos: list[Path]) -> None:
    from fairseq_captrans.evaluation.kept_evaluations import evaluate_run
    from fairseq_captrans.metrics.scores import score_captions

    start = time.perf_counter()
    lines = subprocess.check_output([sys.executable, PROGRAM, onnx_dir, *photos], encoding="utf-8").splitlines()
    print(f"{len(photos) / (time.perf_counter() - start):.1f} photos a second by caption.py")
    kept = evaluate_run(run, "valid", quick=True)
    of_run = [found.caption for found in kept.captions[: len(photos)]]
    of_folder = [line.rpartition("\t")[2] for line in lines]
    for name, captions in {"the run": of_run, "the ONNX folder": of_folder}.items():
        scores = score_captions(captions, kept.references[: len(photos)], kept.language, kept.letters, quick=True)
        print(f"CIDEr {scores.values['CIDEr']:.2f} for {name}, on {len(photos):,} photos")
    print(f"{sum(map(str.__eq__, of_run, of_folder)) / len(photos):.0%} of the captions are the same")


if __name__ == "__main__":
    main()

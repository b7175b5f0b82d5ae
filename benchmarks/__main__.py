"""Times the product against its baselines. docs/performance.md describes the method."""

from __future__ import annotations

import argparse
import json
import platform
import tempfile
from pathlib import Path
from typing import Any

from fairseq_captrans.support.quiet import quiet_fairseq
from fairseq_captrans.support.threads import spin_briefly

SPEED = ["captioner_update", "joint_update", "translator_update", "pivot_decode", "translator_decode", "epoch_overhead"]
SPEED += ["encoder", "photo_to_caption", "smolvlm"]
SCALE = ["tenth", "full", "caption"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--scale", action="store_true", help="measure time and memory at the paper's full size instead")
    parser.add_argument("--only", nargs="+", default=[], choices=SPEED + SCALE, metavar="NAME", help="%(choices)s")
    parser.add_argument("--rounds", type=int, default=3, help="a time is the median of this many (default: 3)")
    arguments = parser.parse_args()
    spin_briefly()  # as `captrans` does

    with tempfile.TemporaryDirectory() as folder, quiet_fairseq():
        from benchmarks.scale import measure_scale
        from benchmarks.speed import measure_speed

        if arguments.scale or set(arguments.only) & set(SCALE):
            results = measure_scale(Path(folder), arguments.only)
        else:
            results = measure_speed(Path(folder), arguments.only, arguments.rounds)
    results = {"machine": describe_machine(), **results}
    print(json.dumps(results, indent=2) if arguments.json else as_text(results))


def describe_machine() -> dict[str, Any]:
    import torch

    from fairseq_captrans.support.hardware import best_device, resolve_precision

    device = best_device()
    return {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "precision": resolve_precision(device),
        "torch": str(torch.__version__),
        "python": platform.python_version(),
    }


def as_text(results: dict[str, Any]) -> str:
    lines = [", ".join(f"{key} {value}" for key, value in results["machine"].items())]
    if "peak_gflops" in results:
        lines.append(f"peak of a matrix product: {results['peak_gflops']:.0f} GFLOP/s")
    for name, details in results["details"].items():
        lines.append(f"\n{name}: {results['ratios'][name]:.2f}x" if "ratios" in results else f"\n{name}")
        lines += [f"  {key.replace('_', ' '):<44}{value:>10.3f}" for key, value in details.items()]
    return "\n".join(lines)


if __name__ == "__main__":
    main()

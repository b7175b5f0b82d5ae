"""Adding 10 photos to a store of 100,000, against putting them into a new one. Run: python -m benchmarks.adding"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from fairseq_captrans.vision.store import FeatureStore, StoredPhoto, write_store

ADDED, ROUNDS = 10, 3
SHAPE = 16, 200  # of the encoder `pixels`, which costs next to nothing, so the store's own work shows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.adding", description=__doc__)
    parser.add_argument("--photos", type=int, default=100_000, help="in the store (default: %(default)s)")
    count = parser.parse_args().photos
    with tempfile.TemporaryDirectory() as name:
        folder, features = Path(name), np.ones(SHAPE, np.float16)
        large = folder / "large.h5"
        write_store(large, "pixels", (StoredPhoto(f"old/{n}.jpg", f"{n:064}", features) for n in range(count)))
        times: dict[str, list[float]] = {"new_store": [], "large_store": [], "large_store_that_data_links_to": []}
        for turn in range(ROUNDS):
            times["new_store"].append(_add(folder, 3 * turn, folder / f"new{turn}.h5"))
            times["large_store"].append(_add(folder, 3 * turn + 1, large))
            os.link(large, folder / "features0.h5")
            times["large_store_that_data_links_to"].append(_add(folder, 3 * turn + 2, large))
            (folder / "features0.h5").unlink()
        assert len(FeatureStore(large)) == count + 2 * ROUNDS * ADDED
        seconds = {key: round(statistics.median(values), 2) for key, values in times.items()}
        print(json.dumps({"photos": count, "megabytes": large.stat().st_size // 10**6, "seconds": seconds}, indent=2))


def _add(folder: Path, seed: int, store: Path) -> float:
    photos, random = folder / f"photos{seed}", np.random.default_rng(seed)
    photos.mkdir()
    for number in range(ADDED):
        Image.fromarray(random.integers(0, 256, (480, 640, 3), np.uint8)).save(photos / f"{number}.jpg")
    command = [sys.executable, "-m", "fairseq_captrans", "features", str(photos), "-o", str(store), "--encoder=pixels"]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"CAPTRANS_CACHE": str(folder)})
    return time.perf_counter() - start


if __name__ == "__main__":
    main()

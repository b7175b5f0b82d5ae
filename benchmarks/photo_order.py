"""What the review page's order of photos is worth, with Flickr-10k's German captions standing in for the speaker.

Trains nine models, and prints JSON. After a stop, the same command goes on.
"""

from __future__ import annotations

import argparse
import gzip
import json
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import numpy as np

from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.evaluation.kept_evaluations import evaluate_run
from fairseq_captrans.metrics.significance import paired_bootstrap
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.training.runner import train
from fairseq_captrans.vision.photo_order import teaching_order
from fairseq_captrans.vision.similarity import whole_photos
from fairseq_captrans.vision.store import FeatureStore

SEEDS = (1, 2, 3)
BEFORE_ENCODING = 20  # photos that the speaker captions in random order, while the others are being encoded
CHOSEN, RANDOM, MORE_RANDOM = "chosen-300", "random-300", "random-450"
EPOCHS = 20  # so few captions are learnt by heart after that
FLAGS = ["--captioner-network", "recurrent", "--validate-interval", "5", "--save-interval", "5"]


def choices(vectors: dict[str, np.ndarray], seed: int) -> dict[str, list[str]]:
    drawn = Random(seed).sample(list(vectors), 450)
    first = drawn[:BEFORE_ENCODING]
    chosen = [*first, *islice(teaching_order(vectors, vectors, first), 300 - len(first))]
    return {CHOSEN: chosen, RANDOM: drawn[:300], MORE_RANDOM: drawn}


def trained_on(captions: dict[str, str], multi30k: Path, features: Path, folder: Path, seed: int) -> Path:
    if not (folder / "data").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "photos.txt").write_text("".join(f"{name}\n" for name in captions))
        (folder / "captions.de").write_text("".join(f"{text}\n" for text in captions.values()), encoding="utf-8")
        (folder / "corpus.toml").write_text(_corpus(multi30k, features), encoding="utf-8")
        prepare(folder / "corpus.toml", folder / "data")
    settings = Settings(method="monolingual", seed=seed, max_epoch=EPOCHS, fairseq_flags=FLAGS)
    train(folder / "data", folder / "run", settings)
    return folder / "run"


def _corpus(multi30k: Path, features: Path) -> str:
    lines = ['pivot = "en"', 'target = "de"', 'text = "paper"', f"features = {json.dumps(str(features))}"]
    lines += ["[[captions]]", 'images = "photos.txt"', 'de = "captions.de"']
    for section, split in [("valid", "val"), ("test", "test")]:
        references = sorted(map(str, multi30k.glob(f"task?/raw/{split}*.de.gz")))
        images = str(multi30k / f"task1/image_splits/{split}.txt")
        lines += [f"[{section}]", f"images = {json.dumps(images)}", f"de = {json.dumps(references)}"]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.photo_order", description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_FOLDER")
    parser.add_argument("features", type=Path, metavar="STORE", help="of the photos, from `captrans features`")
    parser.add_argument("work", type=Path, metavar="WORKING_FOLDER")
    parser.add_argument("--split", default="test", help="(default: %(default)s)")
    arguments = parser.parse_args()
    multi30k, store = arguments.corpus.resolve() / "multi30k", FeatureStore(arguments.features.resolve())

    names = (multi30k / "task1/image_splits/train.txt").read_text().split()
    with gzip.open(multi30k / "task1/raw/train.de.gz", "rt", encoding="utf-8") as file:
        speaker = dict(zip(names, map(str.strip, file), strict=True))
    rows = {Path(name).name: row for row, name in enumerate(store.names)}
    vectors = dict(zip(names, whole_photos((store[rows[name]] for name in names), store.encoder), strict=True))

    by_photo: dict[str, list[list[float]]] = {CHOSEN: [], RANDOM: [], MORE_RANDOM: []}
    for seed in SEEDS:
        for order, photos in choices(vectors, seed).items():
            folder = arguments.work / f"{order}-seed{seed}"
            run = trained_on({name: speaker[name] for name in photos}, multi30k, store.path, folder, seed)
            by_photo[order].append(evaluate_run(run, arguments.split, quick=True).scores.photo_cider)
    result: dict[str, Any] = {
        order: {"CIDEr": fmean(map(fmean, seeds)), "by_seed": list(map(fmean, seeds))}
        for order, seeds in by_photo.items()
    }
    for order in (RANDOM, MORE_RANDOM):
        result[order]["lead_of_chosen"] = list(paired_bootstrap(by_photo[CHOSEN], by_photo[order]))
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()

"""How well confidence sorts a model's captions, and whether it doubts what is no photo. Prints JSON."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.odd_pictures import odd_pictures
from fairseq_captrans.cli.shared import add_data, positive
from fairseq_captrans.evaluation.held_out import find_data
from fairseq_captrans.inference.captioner import Captioner
from fairseq_captrans.inference.confidence import Confidence
from fairseq_captrans.inference.loading import load_model
from fairseq_captrans.metrics.scores import photo_ciders


def figures(confidences: np.ndarray, ciders: np.ndarray, kinds: list[str]) -> dict[str, Any]:
    """`confidences` are those of the photos, and then of the odd pictures, kind after kind."""
    photos, odd = confidences[: len(ciders)], confidences[len(ciders) :].reshape(len(kinds), -1)
    half = len(ciders) // 2
    surest, tenth = np.argsort(-photos, kind="stable")[:half], np.quantile(photos, 0.1)
    draws = np.random.default_rng(0).integers(len(ciders), size=(1000, len(ciders)))
    drawn = np.take_along_axis(ciders[draws], np.argsort(-photos[draws], axis=1), axis=1)
    return {
        "CIDEr_of_surest_half": ciders[surest].mean(),
        "ratio": ciders[surest].mean() / ciders.mean(),
        "ratio_interval": np.quantile(drawn[:, :half].mean(axis=1) / drawn.mean(axis=1), [0.025, 0.975]).tolist(),
        "confidence_at_10_50_90_percent": np.quantile(photos, [0.1, 0.5, 0.9]).tolist(),
        "share_in_least_sure_tenth": dict(zip(kinds, (odd < tenth).mean(axis=1).tolist(), strict=True)),
    }


def measure(model: Path, split: str, data_path: Path | None, odd: dict[str, list[np.ndarray]]) -> dict[str, Any]:
    from fairseq_captrans.data.folder import DataFolder  # not before `load_model`, which imports fairseq quietly

    trained = load_model(model)
    data = DataFolder(find_data(data_path, trained.data))
    table = data.held_out_table(split, trained.model.stream(trained.model.cfg))
    photos = data.photos(table)
    features = [photos[row].float().numpy() for row in range(len(photos))]
    features += [one for own in odd.values() for one in own]
    captions = Captioner(trained).caption(features)
    texts, letters = [own.caption for own in captions[: len(photos)]], data.manifest.letters_of(trained.role)
    ciders = np.array(photo_ciders(texts, data.references(table, trained.role), trained.language, letters))
    plain = Confidence(trained.feature_encoder, trained.language, trained.pivot_language, text_tower=False)
    ways = {"confidence": captions, "without_text_tower": plain.added_to(captions, features)}
    return {"CIDEr": ciders.mean()} | {
        way: figures(np.array([own.confidence for own in judged]), ciders, list(odd)) for way, judged in ways.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.confidence", description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="RUN", help="of one encoder")
    parser.add_argument("--split", default="test", help="(default: %(default)s)")
    parser.add_argument("--pictures", type=positive, default=24, metavar="N", help="of each odd kind (default: 24)")
    add_data(parser)
    arguments = parser.parse_args()
    encoder = load_model(arguments.models[0]).load_encoder()
    odd = {
        kind: [own.features for own in encoder.encode(list(map(encoder.resize, pictures)))]
        for kind, pictures in odd_pictures(arguments.pictures, seed=int(arguments.split != "valid")).items()
    }
    results = {str(model): measure(model, arguments.split, arguments.data, odd) for model in arguments.models}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()

"""What speed costs: CIDEr on the validation photos against photos a second, for runs, precisions and a describer."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from tabulate import tabulate

from fairseq_captrans.cli.shared import positive
from fairseq_captrans.evaluation.held_out import find_data
from fairseq_captrans.inference.captioner import Captioner
from fairseq_captrans.inference.loading import load_model
from fairseq_captrans.inference.trained import TrainedModel
from fairseq_captrans.metrics.scores import photo_ciders
from fairseq_captrans.metrics.significance import bootstrap, paired_bootstrap
from fairseq_captrans.stored.manifest import read_references
from fairseq_captrans.teachers.cache import PHOTOS_A_BATCH, describe_all
from fairseq_captrans.teachers.describers import load_describer
from fairseq_captrans.vision.photos import Photo, find_photos
from fairseq_captrans.vision.precision import PRECISIONS, precision_for

TIMED_PHOTOS = 16


class Validation(NamedTuple):
    photos: list[Photo]
    references: list[list[str]]
    language: str
    letters: str = ""

    def ciders(self, captions: list[str]) -> list[float]:
        """Of the first photos. Words are weighed by the references of all, so that a part compares with the whole."""
        unasked = [""] * (len(self.photos) - len(captions))
        return photo_ciders(captions + unasked, self.references, self.language, self.letters)[: len(captions)]


class Point(NamedTuple):
    name: str
    precision: str
    rate: float  # photos a second of one core's time
    ciders: list[float]  # by photo


def validation_of(trained: TrainedModel, photos: dict[str, Photo]) -> Validation:
    from fairseq_captrans.data.folder import DataFolder  # after `load_model`, which imports fairseq quietly

    data = DataFolder(find_data(None, trained.data))
    table = data.held_out_table("valid", trained.model.stream(trained.model.cfg))
    names = read_references(data.path, table)["photos"]
    if missing := [name for name in names if name not in photos]:
        raise SystemExit(f"{missing[0]} is not among --photos. Give the folders that the corpus has.")
    references, letters = data.references(table, trained.role), data.manifest.letters_of(trained.role)
    return Validation([photos[name] for name in names], references, trained.language, letters)


def rate_of(caption: Callable[[Sequence[Photo]], object], photos: Sequence[Photo]) -> float:
    """On one thread: torch's idle ones spin, and onnxruntime's do not, so CPU time would flatter int8."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    caption(photos[:1])  # loads the weights
    start = time.process_time()
    caption(photos)
    taken = time.process_time() - start
    torch.set_num_threads(threads)
    return len(photos) / taken


def run_point(name: str, trained: TrainedModel, valid: Validation, asked: str) -> Point:
    precision = precision_for(trained.feature_encoder, asked)  # `auto` would take any features from the cache
    found = Captioner(trained, text_tower=False, cache=True, precision=precision).caption(valid.photos)
    rate = rate_of(Captioner(trained, text_tower=False, precision=precision).caption, valid.photos[:TIMED_PHOTOS])
    return Point(name, precision, rate, valid.ciders([own.caption for own in found]))


def describer_point(name: str, valid: Validation, count: int) -> Point:
    describer = load_describer(name, valid.language)
    ciders = valid.ciders([draft.text for draft in describe_all(describer, valid.photos[:count])])
    return Point(name.rpartition("/")[2], "", rate_of(describer.describe, valid.photos[:PHOTOS_A_BATCH]), ciders)


def as_table(points: list[Point]) -> str:
    """A run's later precisions are compared with its first, photo by photo."""
    fewest, most = (pick(len(point.ciders) for point in points) for pick in (min, max))

    def cells(point: Point) -> Iterator[tuple[str, str]]:
        yield from (("Model", point.name), ("Precision", point.precision), ("Photos a second", f"{point.rate:.2f}"))
        for count in dict.fromkeys([most, fewest]):
            yield f"CIDEr, {count} photos", f"{fmean(point.ciders[:count]):.1f}" * (count <= len(point.ciders))
        if (first := next(own for own in points if own.name == point.name)) is not point:
            low, high = paired_bootstrap([point.ciders], [first.ciders])
            yield "Change (95% interval)", f"{fmean(point.ciders) - fmean(first.ciders):+.1f} ({low:.1f} to {high:.1f})"

    return tabulate([dict(cells(point)) for point in points], "keys", "github", disable_numparse=True)


def plot(points: list[Point], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for point in points:
        cider, (low, high) = fmean(point.ciders), bootstrap(point.ciders)
        label = f"{point.name} {point.precision}".strip()
        axes.errorbar(point.rate, cider, [[cider - low], [high - cider]], fmt="o", capsize=3, label=label)
    axes.set(xscale="log", xlabel="photos a second on one core", ylabel="validation CIDEr, with its 95% interval")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(which="both", alpha=0.2)
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trade", description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    parser.add_argument("--photos", nargs="+", type=Path, required=True, metavar="DIR", help="as in the corpus")
    parser.add_argument("--precision", nargs="+", choices=PRECISIONS, default=["auto"])
    parser.add_argument("--describer", metavar="NAME", help="a rival, asked in the last run's language")
    help = "the rival describes only the first N photos (default: %(default)s)"
    parser.add_argument("--described", type=positive, default=40, metavar="N", help=help)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="such as plot.svg or plot.png")
    arguments = parser.parse_args()

    photos, points = {photo.name: photo for photo in find_photos(arguments.photos)}, []
    have_own_names = len({run.name for run in arguments.runs}) == len(arguments.runs)  # all of `learn`'s are "run"
    for run in arguments.runs:
        valid = validation_of(trained := load_model(run), photos)
        name = run.name if have_own_names else str(run)
        points += [run_point(name, trained, valid, precision) for precision in arguments.precision]
    if arguments.describer:
        points.append(describer_point(arguments.describer, valid, arguments.described))
    print(as_table(points))
    if arguments.plot:
        plot(points, arguments.plot)


if __name__ == "__main__":
    main()

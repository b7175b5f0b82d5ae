"""Comparing runs on one held-out set: the mean over seeds, and each row's difference to a baseline."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path, PurePosixPath
from statistics import fmean
from typing import Any

import numpy as np

from fairseq_captrans.decoding.options import DEFAULT_SEARCH, Search
from fairseq_captrans.evaluation.basis import Basis, weakest
from fairseq_captrans.evaluation.held_out import Evaluation
from fairseq_captrans.evaluation.kept_evaluations import evaluate_run
from fairseq_captrans.evaluation.run_groups import RunGroup, group_runs, label_groups
from fairseq_captrans.evaluation.verdict import sets_for_testing
from fairseq_captrans.metrics.set_size import FEWEST_PHOTOS, photos_to_tell_apart
from fairseq_captrans.metrics.significance import (
    CONFIDENCE,
    RESAMPLES,
    Interval,
    Untestable,
    bootstrap,
    mean_and_deviation,
    paired_bootstrap,
    t_test,
)
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import Progress, say

ByMetric = dict[str, float | None]


@dataclass(frozen=True)
class ScoredRun:
    path: Path
    seed: int | None
    evaluation: Evaluation


@dataclass(frozen=True)
class Contrast:
    """A row less the baseline. `notes` has the reason for each None, under its metric or "cider_interval"."""

    difference: ByMetric
    p_value: ByMetric
    cider_interval: Interval | None
    notes: dict[str, str]
    photos_needed: int = FEWEST_PHOTOS
    """To tell the two apart. The set's own number, if that is enough."""


@dataclass(frozen=True)
class ComparedSystem:
    label: str
    settings: dict[str, Any] | None
    runs: list[ScoredRun]
    mean: ByMetric
    """None where any seed lacks the metric."""
    deviation: ByMetric
    """The population's. None also for a single seed."""
    notes: dict[str, str]
    against_baseline: Contrast | None
    """None in the baseline's own row."""
    cider_interval: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    split: str
    language: str
    photos: int
    beam: int
    baseline: str  # its row's label
    confidence: float = CONFIDENCE
    resamples: int = RESAMPLES
    rows: list[ComparedSystem]
    lead: Comparison | None = None
    """The same runs on a test set, where no set was named."""

    @property
    def basis(self) -> Basis:
        return weakest([run.evaluation.basis for row in self.rows for run in row.runs])


def compare(
    runs: Iterable[str | PathLike[str]],
    *,
    split: str | None = "valid",
    baseline: str | PathLike[str] | None = None,
    data_path: Path | None = None,
    search: Search = DEFAULT_SEARCH,
    beam_size: int | None = None,
) -> Comparison:
    """`baseline` is any run of the row to test against, by default the first. It need not be among `runs`.

    A `split` of None is "valid", with a `lead` on the first test set that they share and that chose none of them.
    """
    search = search.with_beam(beam_size)
    paths = [Path(run) for run in runs]
    if not paths:
        raise UserError("there is nothing to compare", "Give one or more runs.")
    base = paths[0] if baseline is None else Path(baseline)
    # A baseline that is named only as such comes first. It does not displace a run that was given.
    groups = group_runs([*paths, base])
    base_group = next(group for group in groups if group.holds(base))
    if not any(map(base_group.holds, paths)):
        groups.insert(0, groups.pop())

    comparison = _compare(groups, base_group, split or "valid", data_path, search, quick=False)
    for test in sets_for_testing(base, data_path, search.language) if split is None else ():
        try:
            lead = _compare(groups, base_group, test, data_path, search, quick=True)
        except UserError as error:
            say(f"warning: the runs are not compared on the set {test!r}: {error}")
        else:
            if not lead.basis.chose:
                return replace(comparison, lead=lead)
    return comparison


def _compare(
    groups: list[RunGroup], base_group: RunGroup, split: str, data_path: Path | None, search: Search, *, quick: bool
) -> Comparison:
    scored: dict[Path, ScoredRun] = {}
    with Progress(f"comparing on {split}", sum(len(group.runs) for group in groups), "runs") as progress:
        for seed, path in (item for group in groups for item in group.runs.items()):
            evaluation = evaluate_run(path, split, data_path=data_path, search=search, quick=quick)
            scored[path] = ScoredRun(path, seed, evaluation)
            first = next(iter(scored.values()))
            _check_same_references(scored[path], first, split)
            progress.advance()

    base_runs = [scored[path] for path in base_group.runs.values()]
    rows = []
    for label, group in zip(label_groups(groups), groups, strict=True):
        own = [scored[path] for path in group.runs.values()]
        rows.append(_row(label, group.settings, own, None if group is base_group else _contrast(own, base_runs)))
    return Comparison(
        split=split,
        language=first.evaluation.language,
        photos=len(first.evaluation.photos),
        beam=search.beam_size,
        baseline=rows[groups.index(base_group)].label,
        rows=rows,
    )


def _row(
    label: str, settings: dict[str, Any] | None, runs: list[ScoredRun], contrast: Contrast | None
) -> ComparedSystem:
    interval = runs[0].evaluation.scores.cider_interval
    if interval and len(runs) > 1:
        interval = bootstrap(np.mean(_photo_ciders(runs), axis=0))
    row = ComparedSystem(label, settings, runs, {}, {}, {}, contrast, interval)
    for metric in runs[0].evaluation.scores.values:
        values = _values(runs, metric)
        row.mean[metric], row.deviation[metric] = mean_and_deviation(values) if values else (None, None)
        # The note of a seed that lacks the metric says why the row does.
        telling = min((run.evaluation.scores for run in runs), key=lambda scores: scores.values[metric] is not None)
        if metric in telling.notes:
            row.notes[metric] = telling.notes[metric]
    return row


def _contrast(runs: list[ScoredRun], baseline: list[ScoredRun]) -> Contrast:
    metrics = list(runs[0].evaluation.scores.values)
    difference: ByMetric = dict.fromkeys(metrics)
    p_value: ByMetric = dict.fromkeys(metrics)
    notes = {}
    for metric in metrics:
        ours, theirs = _values(runs, metric), _values(baseline, metric)
        if not ours or not theirs:
            notes[metric] = "the metric was not computed"
            continue
        difference[metric] = mean_and_deviation(ours)[0] - mean_and_deviation(theirs)[0]
        try:
            p_value[metric] = t_test(ours, theirs)
        except Untestable as reason:
            notes[metric] = str(reason)
    if difference["CIDEr"] is None:
        return Contrast(difference, p_value, None, notes | {"cider_interval": notes["CIDEr"]})
    gain = paired_bootstrap(_photo_ciders(runs), _photo_ciders(baseline))
    score, other = (fmean(_values(side, "CIDEr")) for side in (runs, baseline))
    return Contrast(
        difference, p_value, gain, notes, photos_to_tell_apart(runs[0].evaluation.scores.photos, score, other, gain)
    )


def _values(runs: list[ScoredRun], metric: str) -> list[float]:
    """Every seed's score, or none at all: a mean over some of the seeds would pass for the row's."""
    values = [value for run in runs if (value := run.evaluation.scores.values[metric]) is not None]
    return values if len(values) == len(runs) else []


def _photo_ciders(runs: list[ScoredRun]) -> list[list[float]]:
    """(seeds, photos), in an order that does not depend on the one in DATA."""
    return [[run.evaluation.scores.photo_cider[row] for row in rows_by_photo(run.evaluation)] for run in runs]


def rows_by_photo(evaluation: Evaluation) -> list[int]:
    """The rows in an order that is the same for all evaluations on these photos and references."""
    return sorted(range(len(evaluation.photos)), key=_identities(evaluation).__getitem__)


def _identities(evaluation: Evaluation) -> list[tuple[str, list[str]]]:
    """Each photo's file name and references. Its folder depends on where the features were extracted from."""
    photos = zip(evaluation.photos, evaluation.references, strict=True)
    return [(PurePosixPath(name).name, sorted(references)) for name, references in photos]


def _check_same_references(run: ScoredRun, first: ScoredRun, split: str) -> None:
    ours, theirs = sorted(_identities(run.evaluation)), sorted(_identities(first.evaluation))
    if run.evaluation.language != first.evaluation.language:
        detail = f"it writes {run.evaluation.language!r}, not {first.evaluation.language!r}"
    elif run.evaluation.letters != first.evaluation.letters:
        detail = f'its data has letters = "{run.evaluation.letters}", not "{first.evaluation.letters}"'
    elif len(ours) != len(theirs):
        detail = f"its {split} set has {len(ours):,} photos, not {len(theirs):,}"
    elif ours != theirs:
        photo = next(min(one, other)[0] for one, other in zip(ours, theirs, strict=True) if one != other)
        detail = f"their {split} sets differ at the photo {photo!r}"
    else:
        return
    problem = f"this run and {first.path} are scored on different references: {detail}"
    raise UserError(problem, "Compare them apart, or score runs of one language on one set with --data.", run.path)

"""Whether a difference in score is more than chance: across seeds, and across photos."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

import numpy as np
import scipy  # its `stats` loads when first used: that takes a second, which every training stage would wait

CONFIDENCE = 0.95
RESAMPLES = 10_000
_AT_ONCE = 100  # all the resamples of a large test set would take gigabytes

Interval = tuple[float, float]


class Untestable(Exception):
    """These scores allow no test. The message says why."""


def mean_and_deviation(scores: Sequence[float]) -> tuple[float, float | None]:
    """The deviation is the population's, as in Table 7 of Wu et al. One score has none: 0 would claim stability."""
    return statistics.fmean(scores), statistics.pstdev(scores) if len(scores) > 1 else None


def t_test(scores: Sequence[float], others: Sequence[float]) -> float:
    """The p-value of Table 8 of Wu et al.: two-sided, unpaired, with equal variances."""
    if min(len(scores), len(others)) < 2:
        raise Untestable("the t-test needs two or more seeds on each side")
    if len(set(scores)) == len(set(others)) == 1:
        raise Untestable("the t-test needs scores that vary between seeds")
    summaries = [figure for side in (scores, others) for figure in (np.mean(side), statistics.stdev(side), len(side))]
    return float(scipy.stats.ttest_ind_from_stats(*summaries, equal_var=True).pvalue)


def paired_bootstrap(scores: Sequence[Sequence[float]], others: Sequence[Sequence[float]]) -> Interval:
    """The interval of the mean of `scores` less `others`. Each is (seeds, photos), in one photo order."""
    return bootstrap(np.mean(scores, axis=0) - np.mean(others, axis=0))


def bootstrap(scores: Sequence[float] | np.ndarray) -> Interval:
    """The percentile interval of the mean of two or more photos' scores."""
    low, high = scipy.stats.bootstrap(
        (scores,),
        np.mean,
        n_resamples=RESAMPLES,
        batch=_AT_ONCE,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=0,
    ).confidence_interval
    return float(low), float(high)

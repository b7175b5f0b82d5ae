import numpy as np
import pytest

from fairseq_captrans.metrics.significance import Untestable, mean_and_deviation, paired_bootstrap, t_test

# Table 7 of Wu et al. (2022): nine seeds of the monolingual model, of dual attention, and of their method.
TABLE_7 = {
    "CIDEr": (
        [29.77, 29.46, 28.94, 29.36, 29.88, 29.47, 30.38, 32.10, 30.77],
        [31.19, 30.90, 30.74, 30.87, 30.60, 30.59, 30.52, 30.79, 30.82],
        [33.41, 32.55, 32.44, 32.33, 32.55, 32.63, 33.26, 33.12, 33.84],
    ),
    "BLEU-1": (
        [53.01, 53.19, 53.81, 52.47, 53.35, 53.66, 51.80, 54.60, 53.69],
        [54.99, 55.22, 54.73, 54.67, 54.48, 54.47, 55.02, 54.47, 54.74],
        [55.72, 55.57, 55.51, 55.71, 55.03, 55.44, 55.65, 55.78, 55.92],
    ),
    "BLEU-2": (
        [34.52, 35.46, 35.72, 34.34, 35.24, 35.34, 33.81, 36.41, 35.46],
        [36.77, 37.03, 36.55, 36.44, 36.29, 36.10, 36.78, 36.48, 36.69],
        [37.92, 37.46, 37.14, 37.07, 36.81, 37.24, 37.30, 37.44, 37.69],
    ),
    "BLEU-3": (
        [22.23, 23.59, 23.33, 22.47, 23.13, 23.31, 22.01, 24.11, 23.51],
        [24.38, 24.49, 24.16, 23.91, 23.79, 23.47, 24.41, 23.98, 24.30],
        [25.40, 24.78, 24.71, 24.42, 24.51, 24.60, 24.71, 25.10, 25.13],
    ),
    "BLEU-4": (
        [14.19, 15.45, 14.82, 14.38, 14.74, 14.85, 14.16, 15.69, 15.16],
        [16.09, 16.17, 15.93, 15.74, 15.51, 15.25, 16.11, 15.71, 16.02],
        [16.82, 16.25, 16.15, 15.93, 15.98, 16.02, 16.08, 16.53, 16.47],
    ),
    "METEOR": (
        [17.70, 17.67, 17.47, 17.69, 17.71, 17.80, 17.80, 18.17, 18.01],
        [17.82, 17.77, 17.79, 17.62, 17.56, 17.58, 17.65, 17.66, 17.78],
        [17.84, 17.89, 17.88, 17.82, 18.05, 17.78, 18.00, 18.18, 17.85],
    ),
    "SPICE": (
        [3.98, 4.03, 3.92, 4.02, 3.84, 4.10, 4.27, 4.40, 4.05],
        [4.11, 4.05, 4.09, 4.04, 3.90, 4.03, 4.02, 4.08, 4.08],
        [4.27, 4.11, 4.30, 4.28, 4.26, 4.08, 4.26, 4.17, 4.36],
    ),
}
# Table 8: their method against the first two.
TABLE_8 = {
    "CIDEr": ("5.962e-07", "4.412e-09"),
    "BLEU-1": ("4.497e-07", "4.701e-06"),
    "BLEU-2": ("9.334e-07", "7.168e-05"),
    "BLEU-3": ("4.179e-06", "2.929e-04"),
    "BLEU-4": ("3.343e-06", "0.011"),
    "METEOR": ("0.099", "6.538e-04"),
    "SPICE": ("0.023", "1.137e-04"),
}


@pytest.mark.parametrize("metric", TABLE_8)
def test_the_t_test_gives_the_papers_p_values(metric):
    *baselines, theirs = TABLE_7[metric]
    for baseline, printed in zip(baselines, TABLE_8[metric], strict=True):
        assert format(t_test(theirs, baseline), ".3e" if "e" in printed else ".3f") == printed


def test_the_deviation_is_the_papers():
    assert mean_and_deviation(TABLE_7["CIDEr"][0]) == pytest.approx((30.01, 0.90), abs=0.005)
    assert mean_and_deviation(TABLE_7["BLEU-1"][1]) == pytest.approx((54.75, 0.26), abs=0.005)
    assert mean_and_deviation([3.0]) == (3.0, None)


def test_the_t_test_needs_seeds_and_variance():
    with pytest.raises(Untestable, match="two or more seeds"):
        t_test([1.0, 2.0, 3.0], [5.0])
    with pytest.raises(Untestable, match="vary"):
        t_test([0.1] * 3, [0.7] * 3)
    assert t_test([0.0, 0.0], [1.0, 3.0]) == pytest.approx(1 - 2 / 6**0.5)  # t = 2, with two degrees of freedom


def test_the_bootstrap_pairs_photos_and_averages_seeds():
    generator = np.random.default_rng(1)
    difficulty, gain, seed_noise = generator.normal([[50], [2], [0]], [[40], [4], [30]], (3, 400))
    ours = [difficulty + gain + seed_noise, difficulty + gain - seed_noise]
    interval, reach = paired_bootstrap(ours, [difficulty]), 1.96 * gain.std() / 400**0.5
    assert interval == pytest.approx((gain.mean() - reach, gain.mean() + reach), abs=0.02)
    assert interval == paired_bootstrap(ours, [difficulty])

import numpy as np
import pytest
from rliable import library, metrics
from scipy import stats

from icm.analysis.statistics import (
    bootstrap_interval,
    estimate,
    holm,
    iqm,
    probability_of_improvement,
    rank_test,
    smallest_p_value,
)


def scores(count, seed=0, shift=0.0):
    return np.random.default_rng(seed).gamma(2.0, size=count) + shift


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 7, 8, 11, 50])
def test_iqm_agrees_with_scipy_and_rliable(count):
    sample = scores(count)
    assert iqm(sample) == pytest.approx(stats.trim_mean(sample, 0.25))
    assert iqm(sample) == pytest.approx(metrics.aggregate_iqm(sample[:, None]))


def test_probability_of_improvement_agrees_with_rliable_with_ties():
    ours, theirs = scores(9, shift=0.5).round(), scores(6, seed=1).round()
    assert set(ours) & set(theirs)
    expected = metrics.probability_of_improvement(ours[:, None], theirs[:, None])
    assert probability_of_improvement(ours, theirs) == pytest.approx(expected)
    assert probability_of_improvement(np.array([1, 2]), np.array([1, 0])) == 3.5 / 4


def test_interval_of_iqm_agrees_with_scipy_and_rliable():
    sample = scores(20)
    _, low, high = estimate(iqm, sample)
    by_scipy = stats.bootstrap(
        (sample,), lambda drawn, axis: stats.trim_mean(drawn, 0.25, axis), method="percentile", random_state=1
    )
    np.random.seed(1)
    _, by_rliable = library.get_interval_estimates(
        {"ours": sample[:, None]}, lambda drawn: np.array([metrics.aggregate_iqm(drawn)]), reps=3000
    )
    sampling_error = 0.05 * (high - low)  # a 90% interval would be further off than this
    assert [low, high] == pytest.approx(list(by_scipy.confidence_interval), abs=sampling_error)
    assert [low, high] == pytest.approx(by_rliable["ours"][:, 0], abs=sampling_error)


def test_interval_of_improvement_agrees_with_scipy():
    ours, theirs = scores(15, shift=0.5), scores(12, seed=1)
    _, low, high = estimate(probability_of_improvement, ours, theirs)
    expected = stats.bootstrap(
        (ours, theirs),
        lambda x, y, axis: stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic / (15 * 12),
        method="percentile",
        random_state=1,
    )
    assert [low, high] == pytest.approx(list(expected.confidence_interval), abs=0.02)


def test_a_band_is_the_interval_at_each_point():
    curves = scores((300, 8))  # enough to be computed in several batches
    assert bootstrap_interval(iqm, curves)[:, 17] == pytest.approx(bootstrap_interval(iqm, curves[17]))


def test_two_seeds_get_no_interval():
    value, low, high = estimate(iqm, np.array([1.0, 3.0]))
    assert value == 2 and np.isnan([low, high]).all()


@pytest.mark.parametrize("sizes", [(3, 3), (5, 5), (4, 7), (2, 6)])
@pytest.mark.parametrize("decimals", [0, 8])
def test_rank_test_agrees_with_every_permutation(sizes, decimals):
    ours, theirs = scores(sizes[0], shift=1).round(decimals), scores(sizes[1], seed=1).round(decimals)
    expected = stats.mannwhitneyu(ours, theirs, method=stats.PermutationMethod(n_resamples=np.inf))
    assert rank_test(ours, theirs) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("count", [30, 40])
def test_rank_test_of_many_seeds_agrees_with_scipy(count):
    ours, theirs = scores(count, shift=0.5), scores(count, seed=1)
    assert rank_test(ours, theirs) == pytest.approx(stats.mannwhitneyu(ours, theirs, method="exact").pvalue, rel=0.1)


def test_three_wins_out_of_three_are_not_significant():
    assert rank_test(np.ones(3), np.zeros(3)) == pytest.approx(0.1) == smallest_p_value(3, 3)
    assert rank_test(np.ones(50), np.ones(50)) == 1


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])

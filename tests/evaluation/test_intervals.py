import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from drive_risk.evaluation import intervals
from drive_risk.risk import CVaR, VaR

OPEN = (-math.inf, math.inf)


def flags(count, n):
    return np.arange(n) < count


@pytest.mark.parametrize(("count", "n"), [(0, 200), (1, 200), (37, 100), (50, 50)])
def test_a_rate_has_the_exact_binomial_interval(count, n):
    found, exact = intervals.rate(flags(count, n), 0.9), stats.binomtest(count, n).proportion_ci(0.9)
    assert (found.value, found.low, found.high) == pytest.approx((count / n, exact.low, exact.high), abs=1e-9)


@pytest.mark.parametrize("n", [200, 10_000])
def test_a_rate_covers_every_probability(n):
    found = [intervals.rate(flags(count, n), 0.95) for count in range(n + 1)]
    low, high = np.array([(estimate.low, estimate.high) for estimate in found]).T
    for p in np.geomspace(1e-5, 0.5, 60):
        assert stats.binom.pmf(np.arange(n + 1), n, p)[(low <= p) & (p <= high)].sum() >= 0.95


@pytest.mark.parametrize("count", [0, 1, 5, 100, 199])
def test_the_mean_of_zeros_and_ones_has_the_binomial_interval(count):
    found, exact = intervals.mean(flags(count, 200), (0, 1), 0.95), intervals.rate(flags(count, 200), 0.95)
    assert (found.low, found.high) == pytest.approx((exact.low, exact.high), abs=3e-4)


def test_the_mean_matches_drawn_dirichlet_weights():
    rng = np.random.default_rng(0)
    values = np.append(rng.uniform(0.7, 0.9, 97), [-3.1, -3.0, -0.3])
    weights = rng.dirichlet(np.ones(101), 40_000)
    low = np.quantile(weights @ np.append(values, -3.3), 0.025)
    high = np.quantile(weights @ np.append(values, 1.0), 0.975)
    found = intervals.mean(values, (-3.3, 1.0), 0.95)
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.005)


def test_cvar_allows_for_the_crash_that_was_not_seen():
    found = intervals.cvar(np.ones(200), 0.05, (-3, 1), 0.95)
    unseen = 1 - 0.025 ** (1 / 200)
    assert (found.value, found.low, found.high) == pytest.approx((1, 1 - 4 * unseen / 0.05, 1), abs=0.01)


def test_cvar_splits_the_tie_at_its_boundary():
    found = intervals.cvar(np.array([-4.0] + [1.0] * 9), 0.25, OPEN, 0.95)
    assert (found.value, found.episodes) == (pytest.approx((-4 + 1.5) / 2.5), 3)


def test_the_median_of_a_hundred_lies_between_the_tabulated_ranks():
    found = intervals.quantile(np.arange(1.0, 101), 0.5, OPEN, 0.95)
    assert (found.value, found.low, found.high) == (50, 40, 61)


def test_a_ratio_of_rare_events_has_the_poisson_interval():
    found = intervals.ratio(flags(3, 10_000), np.full(10_000, 0.1), 0.95)
    assert (found.value, found.low, found.high) == pytest.approx((0.003, 0.000619, 0.008767), rel=0.01)


def test_a_ratio_without_exposure_is_unbounded_and_says_why():
    for exposure in (np.zeros(50), flags(1, 50)):
        found = intervals.ratio(flags(2, 50), exposure, 0.95)
        assert found.high == math.inf and "distance" in found.note


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([-3.0, -0.3, 0.5, 0.875, 1.0]), min_size=1, max_size=40),
    st.sampled_from([0.01, 0.1, 0.3, 0.9, 1.0]),
)
def test_tails_agree_with_the_risk_measures_and_widen_with_confidence(values, alpha):
    values = np.array(values)
    for interval, measure in ((intervals.cvar, CVaR), (intervals.quantile, VaR)):
        narrow, wide = (interval(values, alpha, (-4, 2), confidence) for confidence in (0.8, 0.99))
        assert narrow.value == pytest.approx(measure(alpha)(torch.tensor(values)).item())
        assert -4 <= wide.low <= narrow.low <= narrow.value <= narrow.high <= wide.high <= 2


@pytest.mark.parametrize(
    ("world", "episodes"),
    [
        ("0.5% collisions", 200),
        ("0.5% success, else timeouts", 200),
        ("unknown range, 3% collisions", 200),
        ("0.05% collisions", 10_000),
        ("pole, 0.5% fall", 200),
        ("pole, 5% fall", 200),
    ],
)
def test_every_interval_covers_a_known_truth(worlds, world, episodes):
    assert worlds.single_coverage(world, episodes, repeats=300)["coverage"].min() >= 0.93


def test_the_weighted_rate_of_a_stress_test_covers_a_known_truth(worlds):
    assert worlds.stress_coverage(2000, repeats=100)["coverage"].min() >= 0.93


def test_intervals_are_useful_with_many_episodes(worlds):
    widths = worlds.single_coverage("0.5% collisions", 10_000, repeats=10)["median width"]
    accidents = 0.005 * 4 / 3  # with the off-road endings; each costs about 4.04
    normal_width = 2 * 1.96 * 4.04 * math.sqrt(accidents * (1 - accidents) / 10_000)
    assert widths["mean_return"] < 1.15 * normal_width
    assert widths["cvar_0.05"] < 1.15 * normal_width / 0.05

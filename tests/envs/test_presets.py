import pytest

from benchmarks.presets import best_schedule_success
from drive_risk import evaluate
from drive_risk.envs.baselines import BASELINES, make_baseline
from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError


@pytest.mark.parametrize("scenario", ["intersection", "overtaking"])
def test_neither_recklessness_nor_stalling_pays(scenario):
    cautious, reckless, competent = (evaluate(name, scenario, episodes=600) for name in BASELINES)
    assert reckless.collision_rate.low > 0.25
    assert cautious.collision_rate.high < 0.01
    assert competent.collision_rate.value < 0.05 and competent.success_rate.value > 0.6
    assert competent.mean_return.value > max(cautious.mean_return.value, reckless.mean_return.value) + 0.5
    least, greatest = Batch(scenario, 1).scenario.return_range
    assert all(run.episodes["return"].between(least - 1e-9, greatest).all() for run in (reckless, competent))


def test_the_highway_driver_is_fast_and_rarely_crashes():
    # It cannot go below 20 m/s, so being boxed in behind a slower car ends some episodes.
    result = evaluate("rule-based", "highway", episodes=600)
    assert result.collision_rate.high < 0.1 and result.mean_speed.value > 24


def test_a_wider_gap_trades_success_for_safety():
    bold, wary = (evaluate(f"rule-based:{gap}", "intersection", episodes=1000) for gap in (0.3, 3))
    assert wary.collision_rate.high < bold.collision_rate.low
    assert wary.success_rate.high < bold.success_rate.low


def test_no_fixed_schedule_overtakes():
    assert 0 < best_schedule_success(generations=12, population=64, episodes=32) < 0.5


@pytest.mark.parametrize(
    ("name", "scenario", "message"),
    [
        ("careful", "highway", "unknown baseline"),
        ("rule-based:1,5", "highway", "gap"),
        ("cautious", "merge-v1", "need"),
    ],
)
def test_unavailable_baselines_are_refused(name, scenario, message):
    with pytest.raises(InputError, match=message):
        make_baseline(name, Batch(scenario, 1))

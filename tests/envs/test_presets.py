import numpy as np
import pytest

from benchmarks.driving.presets import best_schedule_success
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


@pytest.mark.parametrize(
    ("scenario", "collisions", "success"),
    [("merge", 0, 0.99), ("roundabout", 0.03, 0.92), ("highway-dense", 0.08, 0.92)],
)
def test_a_good_driver_copes_where_a_reckless_one_crashes(scenario, collisions, success):
    cautious, reckless, competent = (evaluate(name, scenario, episodes=400) for name in BASELINES)
    assert reckless.collision_rate.low > 0.25
    assert competent.collision_rate.value <= collisions and competent.success_rate.value > success
    assert competent.mean_return.value > max(cautious.mean_return.value, reckless.mean_return.value) + 0.5


@pytest.mark.parametrize(("scenario", "rate"), [("merge", 0.7), ("roundabout", 1), ("highway-dense", 1)])
def test_every_traffic_parameter_changes_the_episodes(scenario, rate):
    """At the `rate`, there is room to change lanes."""

    def views(**traffic):
        batch = Batch(scenario, 64)
        batch.reset(seeds=range(64), traffic={"arrival_rate": rate} | traffic)
        return [batch.step([batch.action_names.index("SLOWER")] * 64).obs for _ in range(12)]

    changes = {"time_gap": 0.8, "acceleration": 5, "speed": 1.2, "politeness": 1, "arrival_rate": 2}
    usual = views()
    assert not [name for name, value in changes.items() if np.allclose(usual, views(**{name: value}))]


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
        ("cautious", "u-turn-v1", "need"),
    ],
)
def test_unavailable_baselines_are_refused(name, scenario, message):
    with pytest.raises(InputError, match=message):
        make_baseline(name, Batch(scenario, 1))

import numba
import numpy as np
import pytest

from benchmarks.fidelity.compiled import compare
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario_files import preset_names
from drive_risk.envs.verify import Agreement, verify
from drive_risk.sim.kernels.drivers import own_power
from drive_risk.sim.kernels.geometry import arcsine, turn_to
from drive_risk.sim.kernels.vehicle import VEHICLE


@pytest.mark.parametrize(
    ("case", "episodes"),
    [
        *[("highway-v0", 4), ("highway-fast-v0", 12), ("two-way-v0", 16)],
        *[(f"highway-fast-v0+{variant}", 8) for variant in ("steered", "grid", "lidar")],
        *[("racetrack-v0", 8), ("racetrack-large-v1", 4)],
        *[(f"{road}-v{version}", 4) for road in ("merge", "roundabout") for version in (0, 1)],
    ],
)
def test_random_configs_match_plain_highway_env_throughout(case, episodes):
    assert compare(case, episodes, seed=1000)["same throughout"] == episodes


def test_a_dynamic_car_matches_in_single_steps_and_endings():
    tally = compare("intersection-v1", 10, seed=1000)
    assert tally["same single steps"] == tally["single steps"] > 30
    assert tally["same ending"] == 10


@pytest.mark.parametrize("env_id", ["intersection-v0", "intersection-v2"])
def test_intersections_match_in_single_steps_and_endings(env_id):
    tally = compare(env_id, 12, seed=1000)
    assert tally["same single steps"] == tally["single steps"] > 50
    assert tally["same ending"] == 12


def play_both(scenario, seeds, traffic=None):
    """Yield the two backends' steps under the same random actions."""
    batches = [Batch(scenario, len(seeds), backend=name, n_threads=1) for name in ("compiled", "highway-env")]
    for batch in batches:
        batch.reset(seeds=seeds, traffic=traffic)
    live, rng = np.arange(len(seeds)), np.random.default_rng(0)
    while len(live):
        space = batches[0].action_space
        actions = (
            rng.uniform(-0.02, 0.02, (len(live), 2)) if space.shape else rng.integers(space.n, size=len(live))
        )
        ours, theirs = (batch.step(actions, live) for batch in batches)
        yield ours, theirs
        live = live[ours.outcome < 0]


@pytest.mark.parametrize(
    ("scenario", "traffic"),
    [
        *((name, None) for name in preset_names()),
        (
            "highway",
            {"time_gap": [0.6, 2], "acceleration": [5, 2], "politeness": [0.3, 1], "speed": [1.2, 0.9]},
        ),
        ("highway", {"arrival_rate": [2, 0.5]}),
        ("overtaking", {"arrival_rate": [3, 0.3]}),
        ("merge", {"arrival_rate": [3, 0.1], "speed": [0.8, 1.3], "politeness": [0.5, 0]}),
        ("roundabout", {"arrival_rate": [4, 0.5], "speed": [0.8, 1.1], "time_gap": [1, 2]}),
    ],
)
def test_backends_agree_on_observations_rewards_and_facts(scenario, traffic):
    for ours, theirs in play_both(scenario, [11, 12], traffic):
        np.testing.assert_allclose(ours.obs, theirs.obs, atol=1e-3)
        np.testing.assert_array_equal(ours.outcome, theirs.outcome)
        np.testing.assert_allclose(ours.reward, theirs.reward, atol=1e-9)
        for name in ours.facts.dtype.names:
            np.testing.assert_allclose(
                ours.facts[name], theirs.facts[name], rtol=1e-3, atol=1e-3, err_msg=name
            )


def test_verify_counts_agreement():
    assert verify("two-way-v0", episodes=3) == Agreement(3, 3, 3, (), chaotic=False)


def test_agreement_claims_only_what_was_seen():
    assert "agree on every ending" in Agreement(40, 40, 30, (), chaotic=True).verdict
    assert Agreement(40, 40, 30, (), chaotic=True).ok
    assert "disagree in 4 of 40" in Agreement(40, 36, 30, tuple(range(4)), chaotic=True).verdict
    assert not Agreement(40, 39, 30, (5,), chaotic=True).ok
    assert not Agreement(40, 40, 39, (5,), chaotic=False).ok


def test_series_are_exact_to_rounding():
    @numba.njit
    def errors(cars, changes):
        car, ratio, worst = cars[0], 1.0, np.zeros(3)
        for change in changes:
            ratio = min(ratio * (1 + change), 3.0)
            turn_to(car, car.heading + change)
            worst[0] = max(worst[0], abs(own_power(car, ratio) / ratio**car.exponent - 1))
            worst[1] = max(worst[1], abs(arcsine(change) - np.arcsin(change)))
            worst[2] = max(worst[2], abs(car.cos - np.cos(car.heading)) + abs(car.sin - np.sin(car.heading)))
        return worst

    cars = np.zeros(1, VEHICLE)
    cars[["cos", "exponent"]], cars["cache"][["anchor", "anchor_power"]] = (1, 4.5), (1, 1)
    assert errors(cars, np.random.default_rng(0).normal(0, 0.02, 5000)).max() < 1e-14

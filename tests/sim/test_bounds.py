import numpy as np
import pytest

from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError


@pytest.mark.parametrize(
    ("scenario", "config", "traffic"),
    [
        ("intersection-v2", {"spawn_probability": 1, "initial_vehicle_count": 1000, "duration": 400}, {}),
        ("intersection-v0", {"simulation_frequency": 2, "policy_frequency": 0.0625}, {"speed": 3}),
        (
            "intersection-v0",
            {"observation": {"type": "TimeToCollision", "horizon": 1}, "destination": None},
            {},
        ),
        (
            "highway-v0",
            {"lanes_count": 63, "vehicles_count": 300, "vehicles_density": 1000},
            {"politeness": 1},
        ),
        (
            "highway-v0",
            {"vehicles_count": 0, "observation": {"vehicles_count": 500, "order": "shuffled"}},
            {},
        ),
        ("two-way-v0", {"simulation_frequency": 1, "policy_frequency": 0.125}, {}),
        ("overtaking", {"oncoming_gap": 1, "slow_vehicles": 100, "policy_frequency": 0.5}, {"speed": 3}),
        ("overtaking", {"action": {"target_speeds": [-1000, 1000]}}, {"arrival_rate": 10}),
    ],
)
def test_extreme_configs_stay_within_their_arrays(scenario, config, traffic):
    """Most telling under NUMBA_BOUNDSCHECK=1. The episodes run on past their ends, as a user's loop may."""
    batch, rng = Batch(scenario, 3, config, "compiled", record=True), np.random.default_rng(0)
    batch.reset(seeds=range(3), traffic=traffic)
    for _ in range(100):
        step = batch.step(rng.integers(batch.action_space.n, size=3))
        assert np.isfinite(step.obs).all() and np.isfinite(batch.view()).all()
    assert len(batch.frames(2)) == batch.dt * batch.scenario.config["simulation_frequency"]


def test_absurd_sizes_are_refused_before_allocating():
    with pytest.raises(InputError, match="need more than"):
        Batch("highway-v0", 60_000, {"vehicles_count": 10_000})
    with pytest.raises(InputError, match="number of envs"):
        Batch("highway-v0", 10**9)

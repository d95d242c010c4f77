import numpy as np
import pytest
from highway_env.envs import HighwayEnvFast

from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.task import RUNNING


@pytest.mark.parametrize(
    ("env_id", "config", "bounds"),
    [
        ("highway-fast-v0", {}, (0, 30)),
        ("highway-v0", {"normalize_reward": False}, (-1, 20)),
        ("intersection-v0", {}, (-5, 13)),
        ("intersection-v0", {"high_speed_reward": -1, "arrived_reward": 7}, (-18, 7)),
        ("two-way-v0", {}, (0, 15)),
        ("exit-v0", {}, (0, 18)),
        ("u-turn-v0", {}, (0, 10)),
        ("roundabout-v0", {}, (-0.05 / 1.2, 11)),
    ],
)
def test_bounds_worked_out_by_hand(env_id, config, bounds):
    assert load_scenario(env_id, config).return_range == pytest.approx(bounds)


def test_what_nothing_bounds_has_no_range():
    class Generous(HighwayEnvFast):
        def _reward(self, action):
            return 100.0

    assert load_scenario(Generous).return_range is None
    assert load_scenario("merge-v0", {"action": {"target_speeds": [0, 30]}}).return_range is None


@pytest.mark.parametrize(
    ("env_id", "config", "episodes"),
    [
        ("highway-fast-v0", {}, 64),
        ("intersection-v0", {}, 64),
        ("two-way-v0", {}, 64),
        ("highway-fast-v0", {"action": {"type": "ContinuousAction"}, "vehicles_count": 2, "duration": 4}, 1),
        ("exit-v0", {"duration": 3, "vehicles_count": 2}, 1),
        ("u-turn-v0", {"duration": 3}, 1),
        ("roundabout-v0", {"duration": 3, "action": {"target_speeds": [0, 2, 4, 6, 8]}}, 1),
        ("racetrack-v0", {"duration": 0.6}, 1),
        ("merge-v0", {"simulation_frequency": 5}, 1),
        ("parking-v0", {"duration": 1}, 1),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_random_play_under_random_weights_stays_inside(env_id, config, episodes, seed):
    rng, defaults = np.random.default_rng(seed), load_scenario(env_id).config
    weights = {key: rng.normal() for key in [*defaults, "on_road_reward"] if key.endswith("_reward")}
    if "normalize_reward" in defaults:
        weights["normalize_reward"] = seed == 1
    batch = Batch(env_id, episodes, config | (weights if seed else {}), n_threads=1)
    batch.reset(seeds=np.arange(episodes) + seed)
    batch.action_space.seed(seed)
    live, returns = np.arange(episodes), np.zeros(episodes)
    while len(live):
        step = batch.step([batch.action_space.sample() for _ in live], live)
        returns[live] += step.reward
        live = live[step.outcome == RUNNING]
    low, high = batch.scenario.return_range
    assert low - 1e-9 <= returns.min() <= returns.max() <= high + 1e-9

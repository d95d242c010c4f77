import gymnasium
import numpy as np
import pytest

from drive_risk import make_env
from drive_risk.envs.scenario import load_scenario
from drive_risk.errors import InputError
from drive_risk.sim.config import resolve_config, step_limit


def test_in_a_file_restating_the_action_type_keeps_the_junction_speeds():
    config = resolve_config("intersection-v0", {"action": {"type": "DiscreteMetaAction"}})
    assert config["action"]["target_speeds"] == [0, 4.5, 9]


def test_a_nested_override_changes_one_key():
    seen = resolve_config("intersection-v0", {"observation": {"features_range": {"x": (-50, 50)}}})[
        "observation"
    ]
    assert seen["features_range"] == {"x": [-50, 50], "y": [-100, 100], "vx": [-20, 20], "vy": [-20, 20]}
    assert seen["vehicles_count"] == 15


def test_another_type_replaces_the_block():
    config = resolve_config("intersection-v0", {"observation": {"type": "TimeToCollision"}})
    assert config["observation"] == {"type": "TimeToCollision"}


def test_numpy_values_become_plain():
    config = resolve_config(
        "highway-v0", {"lanes_count": np.int64(2), "reward_speed_range": np.array([1, 2])}
    )
    assert (type(config["lanes_count"]), config["reward_speed_range"]) == (int, [1, 2])


NEVER_RUNS = [
    ("highway-v0", {"observation": {"type": "Kinematic"}}, "did you mean 'Kinematics'"),
    ("highway-v0", {"observation": {"features": ["x", "speed"]}}, "speed"),
    ("highway-v0", {"observation": "Kinematics"}, "a table"),
    ("highway-v0", {"policy_frequency": 30}, "no car would ever move"),
    ("highway-v0", {"policy_frequency": "1"}, "must be a number"),
    ("highway-v0", {"vehicles_count": 10**9}, "from 0 to 10,000"),
    ("highway-v0", {"vehicles_count": 2.5}, "whole number"),
    ("highway-v0", {"vehicles_density": 0}, "vehicles_density"),
    ("highway-v0", {"collision_reward": float("nan")}, "finite"),
    ("highway-v0", {"collision_reward": 0.5}, "normalize_reward"),
    ("highway-v0", {"initial_lane_id": 4}, "initial_lane_id"),
    ("highway-v0", {"action": {"target_speeds": [20]}}, "target_speeds"),
    ("highway-v0", {"action": {"lateral": False, "longitudinal": False}}, "At least"),
    ("highway-v0", {"other_vehicles_type": "nowhere.Car"}, "names no class"),
    ("intersection-v0", {"simulation_frequency": 1}, "at least 2"),
    ("CartPole-v1", {}, "not a highway-env"),
]
ONLY_ON_AN_ID = [
    ("highway", {"lane_count": 3}, "did you mean 'lanes_count'"),
    ("sentinel-highway", {"observation": {"see_behnd": True}}, "did you mean 'see_behind'"),
    ("sentinel-highway", {"observation": {"vehicles_count": 0}}, "at least 1"),
    ("sentinel-highway", {"observation": {"order": "nearest"}}, "sorted"),
    ("sentinel-highway", {"simulation_frequency": 15, "policy_frequency": 2}, "must divide"),
    ("sentinel-highway", {"normalize_reward": "no"}, "true or false"),
    ("highway", {"controlled_vehicles": 2}, "several controlled cars"),
    ("intersection", {"destination": "north"}, "destination"),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("scenario", "config", "message"), NEVER_RUNS + ONLY_ON_AN_ID)
def test_misleading_configs_are_refused(scenario, config, message):
    with pytest.raises(InputError, match=message):
        make_env(scenario, config=config)


def test_a_file_may_not_set_a_duration_that_its_road_ignores(tmp_path):
    (tmp_path / "long.toml").write_text('base = "two-way-v0"\nstock = true\n[config]\nduration = 60')
    with pytest.raises(InputError, match="ignores 'duration'"):
        load_scenario(tmp_path / "long.toml")


def test_every_stock_id_accepts_its_own_defaults_in_a_file():
    ids = [key for key, spec in gymnasium.registry.items() if str(spec.entry_point).startswith("highway_env")]
    assert len([resolve_config(env_id, None) for env_id in ids]) > 30


def test_the_step_limit_rounds_as_a_running_clock_does():
    # Ten additions of 0.1 fall just short of 1.
    assert step_limit("highway-v0", {"duration": 1, "policy_frequency": 10}) == 11
    assert step_limit("highway-v0", {"duration": 7.5, "policy_frequency": 1}) == 8
    assert step_limit("two-way-v0", {}) == 15

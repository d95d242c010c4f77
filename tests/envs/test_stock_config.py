import copy
import math
import warnings

import gymnasium
import numpy as np
import pytest
from highway_env.envs import HighwayEnvFast, MergeEnv

from drive_risk import evaluate, make_env
from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.envs.stock_config import ConfigWarning
from drive_risk.wrappers import SafetyMonitor

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
FEW = {"vehicles_count": 3}


def warned(*args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        env = make_env(*args, **kwargs)
    return env, [warning for warning in caught if warning.category is ConfigWarning]


def test_a_table_that_names_its_type_replaces_the_default_and_one_without_is_merged():
    assert make_env("intersection-v0", config={"action": {"type": "DiscreteMetaAction"}}).action_space.n == 5
    merged = load_scenario("intersection-v0", {"observation": {"features_range": {"x": [-5, 5]}}})
    seen = merged.config["observation"]
    assert (seen["vehicles_count"], seen["features_range"]["x"], len(seen["features_range"])) == (
        15,
        [-5, 5],
        4,
    )
    inner = {"action": {"action_config": {"type": "DiscreteMetaAction"}}}
    assert load_scenario("intersection-multi-agent-v0", inner).config["action"] == {
        "type": "MultiAgentAction",
        **inner["action"],
    }


def test_a_preset_still_merges():
    assert make_env("intersection", config={"action": {"type": "DiscreteMetaAction"}}).action_space.n == 3


@pytest.mark.filterwarnings("ignore::drive_risk.envs.stock_config.ConfigWarning")
@pytest.mark.parametrize(
    ("env_id", "config"),
    [
        ("intersection-v0", {"observation": {"type": "Kinematics"}, "initial_vehicle_count": 2}),
        ("highway-fast-v0", FEW | {"simulation_frequency": 15, "policy_frequency": 2, "duration": 1}),
        ("highway-fast-v0", FEW | {"duration": math.inf, "ego_spacing": 0}),
        ("highway-fast-v0", FEW | {"duration": 0}),
        ("highway-fast-v0", FEW | {"simulation_frequency": 7.5}),
        ("highway-fast-v0", FEW | {"initial_lane_id": -1}),
        ("highway-fast-v0", FEW | {"normalize_reward": "no", "render_agent": None}),
        ("highway-fast-v0", FEW | {"observation": {"type": "Kinematics", "order": "as listed"}}),
        ("highway-fast-v0", FEW | {"on_road_reward": 0.3, "reward_speed_range": np.array([10, 30])}),
        ("intersection-v0", {"spawn_probability": 2, "initial_vehicle_count": 2, "destination": "north"}),
        ("two-way-v0", {"duration": 1, "lanes_count": 7, "controlled_vehicles": 2}),
        ("merge-v0", {"duration": 1, "offroad_terminal": True, "device": object()}),
    ],
)
def test_what_highway_env_accepts_runs_as_it_does_there(env_id, config, same_as_highway_env):
    same_as_highway_env(lambda make: make(env_id, config=copy.deepcopy(config)), make_env)


def test_one_warning_lists_all_that_is_unused_and_points_at_the_script():
    grid = {"type": "OccupancyGrid", "vehicles_count": 9}
    config = {"initial_spacing": 2, "id": "x", "lane_count": 2, "observation": grid, "policy_frequency": 2}
    env, [warning] = warned("highway-v0", config=config | {"lane_change_reward": -1})
    text = str(warning.message)
    for part in ("initial_spacing, id, lane_count (did you mean lanes_count?)", "observation.vehicles_count"):
        assert part in text
    assert "lane_change_reward" in text
    assert "0.467 s" in text
    assert warning.filename == __file__
    assert (env.config["id"], env.config["observation"]) == ("x", grid)


def test_restated_defaults_and_drawing_keys_cost_neither_a_warning_nor_the_engine():
    config = gymnasium.make("highway-fast-v0").unwrapped.config | {"show_trajectories": True, "scaling": 3}
    env, caught = warned("highway-fast-v0", config=config)
    assert (caught, env.backend, env.config) == ([], "compiled", config)


def bonus(env):
    return env.config.get("tip", 0)


class Generous(MergeEnv):
    def _reward(self, action):
        return float(self.config.get("gift", np.zeros(2)).sum() + bonus(self))


def test_a_key_that_a_subclass_reads_is_used_and_keeps_its_type():
    env, [warning] = warned(Generous, config={"gift": np.array([1, 2]), "tip": 4, "bribe": 8})
    assert str(warning.message).endswith("keys: bribe")
    env.reset(seed=0)
    assert env.step(1)[1] == 7


class Opinionated(HighwayEnvFast):
    def __init__(self, config=None, lanes=2):
        super().__init__({"vehicles_count": 2, "lanes_count": lanes} | (config or {}))
        self.config["duration"] = 2


class Bare(HighwayEnvFast):
    def __init__(self, **kwargs):
        super().__init__(config=FEW, **kwargs)

    def default_config(self):
        return super().default_config() | {"lanes_count": 1}


@pytest.mark.parametrize(
    ("env_class", "given"),
    [(Opinionated, {}), (Opinionated, {"config": {"duration": 9, "ego_spacing": 3}, "lanes": 5}), (Bare, {})],
)
def test_a_constructor_has_its_say(env_class, given, same_as_highway_env):
    same_as_highway_env(lambda make: make(env_class, **given), make_env)


def test_a_registered_config_gives_way_to_the_callers(monkeypatch, same_as_highway_env):
    def factory(**kwargs):
        return gymnasium.wrappers.TransformReward(HighwayEnvFast(**kwargs), lambda reward: -reward)

    for name, entry_point in (("narrow-v0", HighwayEnvFast), ("negated-v0", factory)):
        spec = gymnasium.envs.registration.EnvSpec(
            name, entry_point, kwargs={"config": FEW | {"lanes_count": 1}}
        )
        monkeypatch.setitem(gymnasium.registry, name, spec)
        for given in ({}, {"config": FEW}):
            same_as_highway_env(lambda make, name=name, given=given: make(name, **given), make_env)


@pytest.mark.parametrize(
    ("env_id", "given"),
    [
        ("intersection-v0", {"config": {"action": {"type": "DiscreteMetaAction"}, "id": 1}}),
        ("highway-v0", {"config": {"policy_frequency": 2}, "max_episode_steps": 4}),
        ("highway-fast-v0", {"config": {"duration": math.inf}}),
        ("parking-parked-v0", {}),
        ("intersection-v1", {}),
    ],
)
def test_a_stored_scenario_resolves_to_itself_in_silence(env_id, given):
    scenario = warned(env_id, **given)[0].batch.scenario
    env, caught = warned(Scenario.model_validate_json(scenario.model_dump_json()))
    assert (env.batch.scenario, caught) == (scenario, [])


@pytest.mark.filterwarnings("ignore::drive_risk.envs.stock_config.ConfigWarning")
def test_metrics_use_simulated_time():
    config = {"vehicles_count": 0, "policy_frequency": 2, "duration": 3}
    monitor = SafetyMonitor(gymnasium.make("highway-v0", config=config))
    monitor.reset(seed=0)
    while not monitor.step(1)[3]:
        pass
    played = evaluate(lambda obs: np.ones(len(obs), int), "highway-v0", config=config, episodes=1)
    for table in (monitor.episodes, played.episodes):  # six steps of seven frames, at 25 m/s
        assert table[["duration", "distance"]].iloc[0].tolist() == pytest.approx([42 / 15, 70])

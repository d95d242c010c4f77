from functools import partial

import gymnasium
import numpy as np
import pytest
from highway_env.envs import HighwayEnvFast
from highway_env.vehicle.behavior import IDMVehicle
from stable_baselines3.common import env_util

from drive_risk import evaluate, make_env, make_vec_env
from drive_risk.errors import InputError
from drive_risk.report import write_report

BACKENDS = ("compiled", "hybrid", "highway-env")
FEW = {"vehicles_count": 3, "duration": 3}


@pytest.mark.parametrize("backend", BACKENDS)
def test_edits_take_effect_at_the_next_reset_and_the_stream_goes_on(backend, same_as_highway_env):
    def script(make):
        env = make("highway-fast-v0", config=dict(FEW))
        config, seen = env.unwrapped.config, [env.reset(seed=1)[0]]
        env.unwrapped.configure(
            {"lanes_count": 2, "observation": {"type": "Kinematics", "vehicles_count": 2}}
        )
        seen += [env.reset()[0], env.step(0)[:4]]
        config["observation"]["features"] = ["x", "y"]
        config["reward_speed_range"][0] = 5
        seen += [env.reset()[0], env.step(3)[:4], env.observation_space.shape]
        config["action"]["type"] = "ContinuousAction"
        return [*seen, env.reset(options={"config": {"duration": 1}})[0], env.step(np.float32([0.5, 0]))[:4]]

    same_as_highway_env(script, partial(make_env, backend=backend))


def test_the_backend_follows_the_config(same_as_highway_env):
    backends = []

    def script(make):
        env, seen = make("highway-fast-v0", config=dict(FEW)), []
        for seed, cars in ((1, 1), (None, 2), (None, 1)):
            env.unwrapped.config["controlled_vehicles"] = cars
            seen += [env.reset(seed=seed)[0], env.step(1)[:4]]
            backends.append(getattr(env.unwrapped, "backend", None))
        return seen

    same_as_highway_env(script, make_env)
    assert backends[3:] == ["compiled", "hybrid", "compiled"]


def test_a_config_that_is_restated_or_comes_again_builds_nothing():
    env = make_env("highway-fast-v0", config=FEW)
    batch = env.batch
    env.configure(FEW | {"reward_speed_range": np.array([20, 30])})
    env.reset()
    assert env.batch is batch
    for lanes in (2, 3):
        env.reset(options={"config": {"lanes_count": lanes}})
        assert (env.batch is batch) == (lanes == 3)


def test_a_table_without_a_type_is_merged_and_a_preset_stays_strict():
    env = make_env("intersection-v0")
    env.config["observation"] = {"vehicles_count": 4}
    assert env.reset()[0].shape == (4, 7)
    assert env.config["observation"]["type"] == "Kinematics"
    preset = make_env("intersection-classic")
    preset.config["observation"]["vehicles_count"] = 4
    assert len(preset.reset()[0]) == 4
    preset.config["durtion"] = 3
    with pytest.raises(InputError, match="did you mean 'duration'"):
        preset.reset()


@pytest.mark.parametrize("backend", ["auto", "hybrid"])
def test_a_method_that_was_set_on_the_env_outlasts_edits(backend, tmp_path):
    env = make_env("highway-fast-v0", config=FEW, backend=backend)
    env.reset(options={"config": {"lanes_count": 2}})
    env.unwrapped._reward = lambda action: 42.0
    for lanes in (3, 4, 2):
        env.reset(options={"config": {"lanes_count": lanes}})
        assert (env.step(1)[1], len(env.road.network.lanes_list())) == (42, lanes)
    result = evaluate(lambda obs: np.ones(len(obs), int), env, episodes=1)
    assert (result.scenario, result.return_range) == (None, None)  # its episodes are no longer the id's
    write_report(tmp_path / "report.html", result, policies={result.name: lambda obs: np.ones(len(obs), int)})


class Curriculum(HighwayEnvFast):
    built = 0

    def __init__(self, *args, **kwargs):
        self.episodes, self.level = 0, 0
        Curriculum.built += 1
        super().__init__(*args, **kwargs)

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        self.level = (options or {}).get("level", self.level)
        return super().reset(seed=seed, options=options)

    def widen(self):
        self.config["lanes_count"] += 1

    def _reward(self, action):
        return 100 * self.level + 10 * self.episodes + len(self.road.network.lanes_list())


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_a_users_env_keeps_its_state_through_edits(backend, same_as_highway_env):
    def script(make):
        env = make(Curriculum, config=dict(FEW))
        core, built = env.unwrapped, Curriculum.built
        seen = [env.reset(seed=0)[0], env.step(1)[1]]
        core.widen()
        core.config["ego_spacing"], core.level = 3, 2
        seen += [core.config["lanes_count"], env.reset()[0], env.step(1)[1]]
        seen += [env.reset(options={"level": 5})[0], env.step(1)[1], core.episodes]
        return [*seen, Curriculum.built - built]

    same_as_highway_env(script, partial(make_env, backend=backend))


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_env_of_a_batch_takes_its_edit_at_its_own_reset(backend, same_as_highway_env):
    def script(make):
        ours = make is make_vec_env
        extra = {"backend": backend, "n_threads": 1} if ours else {}
        venv = (make if ours else env_util.make_vec_env)(
            "highway-fast-v0", 3, 0, env_kwargs={"config": dict(FEW)}, **extra
        )
        venv.env_method("configure", {"duration": 2}, indices=[1])
        seen = [venv.reset()]
        for step in range(9):
            seen.append(venv.step(np.array([1, 0, 4]))[:3])
            if step == 3:
                venv.env_method("configure", {"lanes_count": 2})
        venv.set_options({"config": {"lanes_count": 4, "duration": 5}})
        seen.append(venv.reset())
        assert not ours or venv.roster.together
        return [*seen, [config["lanes_count"] for config in venv.get_attr("config")]]

    same_as_highway_env(script, make_vec_env)


def test_a_gymnasium_vector_env_is_configured_too_but_keeps_its_spaces():
    vector = gymnasium.make_vec("drive_risk/highway-fast-v0", 2, config=FEW)
    vector.reset(seed=0, options={"config": {"duration": 1}})
    assert vector.step(np.array([4, 4]))[3].all()
    vector.call("configure", {"observation": {"vehicles_count": 2}})
    with pytest.raises(InputError, match="spaces of a vector env cannot change"):
        vector.reset()


def test_evaluation_plays_what_was_configured():
    env, venv = make_env("highway-fast-v0"), make_vec_env("highway-fast-v0", 2)
    env.configure({"duration": 2})
    venv.env_method("configure", {"duration": 2})
    for edited in (env, venv):
        result = evaluate(lambda obs: np.full(len(obs), 4), edited, episodes=3)
        assert (result.episodes["length"].max(), result.scenario.config["duration"]) == (2, 2)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["DISTANCE_WANTED", "COMFORT_ACC_MAX", "COMFORT_ACC_MIN", "TIME_WANTED"])
def test_a_changed_constant_is_honoured_from_the_next_reset(name, backend, same_as_highway_env):
    def script(make):
        env = make("highway-fast-v0", config={"vehicles_count": 4, "lanes_count": 1})
        seen = [env.reset(seed=2)[0], env.step(1)[0]]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(IDMVehicle, name, 2.5 * getattr(IDMVehicle, name))
            seen += [env.reset(seed=2)[0], env.step(1)[0]]
        assert np.abs(seen[1] - seen[3]).max() > 1e-4
        return seen

    same_as_highway_env(script, partial(make_env, backend=backend))

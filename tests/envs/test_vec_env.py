import inspect

import gymnasium
import numpy as np
import pytest
from highway_env.envs import HighwayEnvFast
from highway_env.vehicle.behavior import IDMVehicle
from stable_baselines3 import SAC, HerReplayBuffer
from stable_baselines3.common import env_util
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from drive_risk import make_env, make_vec_env
from drive_risk.envs.vec_env import DrivingVecEnv
from drive_risk.errors import InputError

SHORT = {"config": {"vehicles_count": 3, "duration": 2}}


def play(venv, steps=4):
    return [venv.reset(), *(venv.step(np.ones(venv.num_envs, int))[:3] for _ in range(steps))]


def assert_same(ours, theirs):
    for got, expected in zip(ours, theirs, strict=True):
        for part, wanted in zip(got, expected, strict=True):
            np.testing.assert_allclose(part, wanted, atol=1e-5)


class OwnVecEnv(DummyVecEnv):
    pass


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ({"env_id": "highway-fast-v0"}, DrivingVecEnv),
        ({"env_id": HighwayEnvFast, "vec_env_cls": DummyVecEnv}, DrivingVecEnv),
        ({"env_id": "highway-fast-v0", "env_kwargs": SHORT | {"max_episode_steps": 1}}, DrivingVecEnv),
        ({"env_id": "highway-fast-v0", "vec_env_cls": OwnVecEnv}, OwnVecEnv),
        ({"env_id": lambda config: make_env("highway-fast-v0", config=config)}, DummyVecEnv),
        ({"env_id": "CartPole-v1", "env_kwargs": None}, DummyVecEnv),
        (
            {
                "env_id": "highway-fast-v0",
                "wrapper_class": gymnasium.wrappers.TransformReward,
                "wrapper_kwargs": {"func": np.negative},
            },
            DummyVecEnv,
        ),
    ],
)
def test_sb3s_arguments_give_sb3s_episodes(arguments, kind):
    given = {"n_envs": 2, "seed": 4, "env_kwargs": SHORT} | arguments
    ours = make_vec_env(**given)
    assert type(ours) is kind
    assert ours.render_mode == (None if inspect.isfunction(given["env_id"]) else "rgb_array")
    assert_same(play(ours), play(env_util.make_vec_env(**given)))


def test_one_batch_writes_sb3s_monitor_files(tmp_path):
    tables = []
    for make, kind in ((env_util.make_vec_env, None), (make_vec_env, SubprocVecEnv)):
        folder = tmp_path / str(len(tables))
        venv = make(
            "highway-fast-v0", 2, 4, 7, str(folder), None, SHORT, kind, None, {"info_keywords": ("speed",)}
        )
        play(venv)
        table = load_results(folder).sort_values(["r", "speed"])[["r", "l", "speed"]].to_numpy()
        tables.append((table, venv.env_method("get_episode_rewards"), venv.action_space.sample()))
        assert sorted(path.name for path in folder.iterdir()) == ["7.monitor.csv", "8.monitor.csv"]
        venv.close()
    assert isinstance(venv, DrivingVecEnv)
    assert_same(tables[1:], tables[:1])


def test_a_monitor_that_is_held_stays_current():
    venv = make_vec_env("highway-fast-v0", 2, 4, env_kwargs=SHORT)
    play(venv, 2)
    monitor = venv.envs[1]
    play(venv, 2)
    assert (monitor.get_episode_lengths(), monitor.get_total_steps()) == ([2, 2], 4)


def test_released_calls_still_work():
    old = make_vec_env(scenario="highway-fast-v0", n_envs=2, seed=4, backend="compiled", n_threads=1, **SHORT)
    assert_same(play(old), play(make_vec_env("highway-fast-v0", 2, 4, env_kwargs=SHORT)))
    with pytest.raises(InputError, match="pass the config once"):
        make_vec_env("highway-fast-v0", config={}, env_kwargs=SHORT)


class Tipped(HighwayEnvFast):
    tip = 0.0

    def _reward(self, action):
        return self.tip + self.vehicle.speed + IDMVehicle.TIME_WANTED

    def raise_tip(self, *, by):
        self.tip += by


def test_envs_in_worker_processes_are_read_written_and_share_the_programs_constants(monkeypatch):
    monkeypatch.setattr(IDMVehicle, "TIME_WANTED", 0.5)
    image = {
        "type": "GrayscaleObservation",
        "observation_shape": (16, 16),
        "stack_size": 1,
        "weights": [1, 0, 0],
    }
    config = {"vehicles_count": 0, "observation": image}
    venv = make_vec_env(Tipped, 2, 0, config=config, backend="highway-env", n_threads=2)
    venv.reset()
    venv.set_attr("tip", 100.0, indices=0)
    venv.env_method("raise_tip", by=10)
    assert (venv.get_attr("tip"), venv.has_attr("wings")) == ([110, 10], False)
    car = venv.envs[1].unwrapped.vehicle
    car.speed = car.target_speed = 20.0
    assert venv.step(np.ones(2, int))[1].tolist() == [135.5, 30.5]
    venv.close()


def test_her_learns_on_the_car_park():
    venv = make_vec_env("parking-v0", 2, 0, config={"duration": 1}, n_threads=1)
    goals = np.zeros((1, 6)), np.float64([[0.04, 0, 0, 0, 0, 0]])
    assert venv.env_method("compute_reward", *goals, [{}], indices=[0])[0] == pytest.approx([-0.2])
    small = {"learning_starts": 14, "batch_size": 8, "buffer_size": 100, "policy_kwargs": {"net_arch": [8]}}
    model = SAC("MultiInputPolicy", venv, replay_buffer_class=HerReplayBuffer, **small).learn(20)
    assert model._n_updates == 3


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_sb3s_own_workers_know_our_ids(method):
    given = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": method}}
    venv = env_util.make_vec_env("drive_risk/Overtaking-v0", 1, 4, **given)
    np.testing.assert_array_equal(venv.reset(), make_vec_env("overtaking", 1, 4).reset())
    venv.close()

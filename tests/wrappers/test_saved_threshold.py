"""A model trained under StaticCVaR holds its threshold after a plain `save`."""

import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import drive_risk
from drive_risk.callbacks import SafetyEvalCallback
from drive_risk.errors import InputError
from drive_risk.wrappers import StaticCVaR

STACK = partial(VecFrameStack, n_stack=3)
SETTINGS = {PPO: {"n_steps": 32, "n_epochs": 1}, DQN: {"buffer_size": 500}, SAC: {"learning_starts": 500}}


def bare(algorithm=PPO):
    name = "Pendulum-v1" if algorithm is SAC else "CartPole-v1"
    return make_vec_env(lambda: gym.make(name, max_episode_steps=15), 4, seed=0)


def averse(algorithm=PPO, gamma=0.9):
    return StaticCVaR(bare(algorithm), 0.25, gamma)


def trained(env, algorithm=PPO, callback=None):
    model = algorithm("MlpPolicy", env, seed=0, device="cpu", **SETTINGS[algorithm])
    return model.learn(256, callback)


def reloaded(model, folder, env=None):
    model.save(folder / "model")
    return type(model).load(folder / "model", env, device="cpu")


@pytest.mark.parametrize("algorithm", SETTINGS)
@pytest.mark.parametrize("outside", [lambda env: env, STACK], ids=["alone", "VecFrameStack"])
def test_a_model_without_an_env_is_shown_what_its_env_would_show(algorithm, outside, tmp_path):
    env = averse(algorithm)
    loaded = reloaded(trained(outside(env), algorithm), tmp_path)
    found, expected = StaticCVaR.eval_env_of(loaded, bare(algorithm)), outside(env.eval_env(bare(algorithm)))
    observations = found.reset(), expected.reset()
    assert env.search.best != 0 and np.sinh(observations[0][:, -1]) == pytest.approx(
        env.search.best, rel=1e-5
    )
    for _ in range(20):
        np.testing.assert_array_equal(*observations)
        actions = loaded.predict(observations[0], deterministic=True)[0]
        observations = found.step(actions)[0], expected.step(actions)[0]


@pytest.mark.parametrize("algorithm", [PPO, DQN])
@pytest.mark.parametrize("outside", [VecNormalize, lambda env: VecNormalize(STACK(env))])
def test_missing_statistics_are_refused_and_a_wrapped_env_gets_the_threshold(algorithm, outside, tmp_path):
    env, fresh = averse(), averse()
    model = trained(outside(env), algorithm)
    with pytest.raises(InputError, match=r"VecNormalize\.load"):
        StaticCVaR.eval_env_of(reloaded(model, tmp_path), bare())
    reloaded(model, tmp_path, outside(fresh)).learn(0)
    assert fresh.state_dict() == env.state_dict()


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_a_checkpoint_holds_the_threshold_of_its_own_moment(algorithm, tmp_path):
    env = averse()
    trained(env, algorithm, CheckpointCallback(20, tmp_path))
    early = algorithm.load(tmp_path / "rl_model_80_steps", device="cpu")
    assert 4 <= StaticCVaR.eval_env_of(early, bare()).search.n_episodes <= 8 < env.search.n_episodes


@pytest.mark.parametrize("how", ["load", "set_env after load", "set_env"])
def test_learning_carries_on_from_the_threshold_and_saves_the_later_one(how, tmp_path):
    env, fresh = averse(), averse()
    model = trained(env)
    if how != "set_env":
        model = reloaded(model, tmp_path, fresh if how == "load" else None)
    if how != "load":
        model.set_env(fresh)
    with pytest.raises(InputError, match="no threshold yet"):
        fresh.eval_env(bare()).reset()
    model.learn(0, reset_num_timesteps=False)
    assert fresh.state_dict() == env.state_dict()
    model.learn(256, reset_num_timesteps=False)
    saved = StaticCVaR.eval_env_of(reloaded(model, tmp_path), bare()).search
    assert saved.state_dict() == fresh.state_dict() and saved.n_episodes > env.search.n_episodes


def test_learning_carries_on_under_a_loaded_vecnormalize(tmp_path):
    env, fresh = VecNormalize(averse()), averse()
    model = trained(env)
    env.save(tmp_path / "statistics")
    model = reloaded(model, tmp_path, VecNormalize.load(tmp_path / "statistics", fresh))
    assert model.learn(0).get_env().state_dict() == env.state_dict()
    later = averse()
    later.take_over(reloaded(model.learn(256), tmp_path))
    assert later.state_dict() == fresh.state_dict() != env.state_dict()


def test_an_env_that_has_trained_keeps_its_own_threshold(tmp_path):
    env = averse()
    model = trained(env)
    model.save(tmp_path / "early")
    later = model.learn(256).get_env().state_dict()
    PPO.load(tmp_path / "early", env, device="cpu").learn(0)
    assert env.state_dict() == later


def test_another_discount_and_a_model_without_a_threshold_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"gamma=0\.9"):
        reloaded(trained(averse()), tmp_path, averse(gamma=1.0)).learn(0)
    plain = PPO("MlpPolicy", averse().venv, device="cpu")
    with pytest.raises(InputError, match="no threshold"):
        StaticCVaR.eval_env_of(plain, bare())


def test_the_saved_spaces_need_nothing_of_ours_and_keep_their_meaning():
    env = bare()
    env.action_space.meaning = env.observation_space.meaning = {"policy_frequency": 1}
    env = StaticCVaR(env, 0.25)
    for space in (env.action_space, env.observation_space):
        stored = pickle.dumps(space)
        assert b"drive_risk" not in stored
        assert pickle.loads(stored) == space and pickle.loads(stored).meaning == {"policy_frequency": 1}


@pytest.mark.parametrize(
    "outside", [lambda env: env, STACK, VecNormalize], ids=["alone", "stack", "normalised"]
)
def test_the_best_model_of_a_callback_drives_as_it_did_in_training(outside, tmp_path):
    def traffic():
        return StaticCVaR(drive_risk.make_vec_env("overtaking", 8, n_threads=1), 0.25)

    def drive(model):
        return drive_risk.evaluate(model, "overtaking", episodes=16, n_threads=1).episodes

    env = outside(traffic())
    judge = SafetyEvalCallback(
        "overtaking", eval_freq=10**6, episodes=4, best_model_save_path=tmp_path, n_threads=1
    )
    model, given = trained(env, callback=judge), None
    if outside is VecNormalize:
        with pytest.raises(InputError, match="VecNormalize"):
            drive(PPO.load(tmp_path / "best_model", device="cpu"))
        env.save(tmp_path / "statistics")
        given = VecNormalize.load(tmp_path / "statistics", traffic())
    loaded = PPO.load(tmp_path / "best_model", given, device="cpu")
    assert env.search.best != 0 and drive(loaded).equals(drive(model))

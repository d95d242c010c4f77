import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from drive_risk import Sentinel
from drive_risk.agents.sentinel.buffer import MaskedDictReplayBuffer, MaskedReplayBuffer
from drive_risk.errors import InputError
from drive_risk.wrappers.threshold import read_threshold


def short_poles():
    return make_vec_env(lambda: gym.make("CartPole-v1", max_episode_steps=5), 2, seed=0)


@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize], ids=["bare", "VecNormalize"])
def test_the_threshold_falls_by_the_envs_own_reward_and_is_never_normalised(wrap):
    env = wrap(short_poles())
    model = Sentinel("MlpPolicy", env, objective="static", gamma=0.5, buffer_size=200, seed=0).learn(120)
    samples = model.replay_buffer.sample(200, model._vec_normalize_env)
    before, after = (read_threshold(obs).numpy() for obs in (samples.observations, samples.next_observations))
    assert (samples.rewards == 1).all() and after == pytest.approx((before - 1) / 0.5, abs=1e-4)
    positions = samples.observations[:, 0].std().item()
    assert positions > 0.5 if wrap is VecNormalize else positions < 0.1
    assert np.abs(model.replay_buffer.next_observations[..., 0]).max() < 0.2  # stored in the env's units


def test_the_model_hands_back_the_envs_that_it_was_given():
    first, second = VecNormalize(short_poles()), VecNormalize(short_poles())
    model = Sentinel("MlpPolicy", first, objective="static", buffer_size=200).learn(20)
    assert model.get_env() is model.get_vec_normalize_env() is first
    model.set_env(second, force_reset=False)
    model.learn(20, reset_num_timesteps=False)
    assert model.get_env() is model.get_vec_normalize_env() is second and second.obs_rms.count > 20


def test_another_buffer_is_refused():
    with pytest.raises(InputError, match="own buffer"):
        Sentinel("MlpPolicy", short_poles(), objective="static", replay_buffer_class=ReplayBuffer)


@pytest.mark.parametrize(
    "space", [spaces.Box(0, 9, (2, 3)), spaces.Discrete(4), spaces.Dict(a=spaces.Box(0, 9, (3,)))], ids=str
)
def test_a_buffer_stored_with_its_thresholds_apart_still_opens(space):
    kind = MaskedDictReplayBuffer if isinstance(space, spaces.Dict) else MaskedReplayBuffer
    old = kind(6, space, spaces.Discrete(2), "cpu", 2, n_members=1, mask_probability=1, n_steps=1, gamma=1)
    old.rewards[:] = np.arange(6).reshape(3, 2)
    vars(old).update(full=True, static=True, thresholds=np.stack([old.rewards, -old.rewards]))
    samples = pickle.loads(pickle.dumps(old)).sample(30)
    rewards = samples.rewards.flatten().numpy()
    assert read_threshold(samples.observations).numpy() == pytest.approx(rewards, abs=1e-5)
    assert read_threshold(samples.next_observations).numpy() == pytest.approx(-rewards, abs=1e-5)

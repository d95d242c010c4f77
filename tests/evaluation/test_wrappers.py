"""Whatever wraps a model's env, `evaluate` plays the episodes of a plain loop."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks
from sb3_contrib.common.wrappers import ActionMasker, TimeFeatureWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecCheckNan,
    VecEnvWrapper,
    VecExtractDictObs,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

from drive_risk import evaluate, make_env, make_vec_env
from drive_risk.errors import InputError
from drive_risk.wrappers import ActionSlip, CollisionBudget, SafetyMonitor, StaticCVaR

SCENARIO, SEEDS = "overtaking", range(3, 10)
OURS = partial(make_env, SCENARIO)
OPTIONS = {"episodes": len(SEEDS), "seed": SEEDS[0]}


class Rescaled(gym.Wrapper):
    def reset(self, **options):
        obs, info = self.env.reset(**options)
        return -3 * obs, info

    def step(self, action):
        obs, *rest = self.env.step(action)
        return -3 * obs, *rest


class Mirrored(gym.ActionWrapper):
    def action(self, action):
        return 4 - action


class FewerActions(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Discrete(3)

    def action(self, action):
        return (0, 2, 3)[action]


class Rotated(gym.ActionWrapper):
    def action(self, action):
        return (action + 2) % 3


class Repeated(gym.Wrapper):
    def step(self, action):
        obs, total, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            obs, reward, terminated, truncated, info = self.env.step(action)
            total += reward
        return obs, total, terminated, truncated, info


class LastAction(gym.Wrapper):
    def step(self, action):
        obs, *rest = self.env.step(action)
        return obs + np.float32(action), *rest


class Noisy(gym.ObservationWrapper):
    def observation(self, obs):
        return obs + self.np_random.normal(0, 1, obs.shape).astype(np.float32)


class Speedometer(gym.ObservationWrapper):
    def observation(self, obs):
        return obs * np.float32(np.sin(self.unwrapped.vehicle.speed))


class VecRescaled(VecEnvWrapper):
    def reset(self):
        return -3 * self.venv.reset()

    def step_wait(self):
        obs, *rest = self.venv.step_wait()
        return -3 * obs, *rest


class VecMirrored(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_async(self, actions):
        self.venv.step_async(4 - actions)

    def step_wait(self):
        return self.venv.step_wait()


class VecSmoothed(VecEnvWrapper):
    """Keeps state for each env, and reads the infos."""

    def __init__(self, venv):
        super().__init__(venv)
        self.before = np.zeros((venv.num_envs, *venv.observation_space.shape), np.float32)

    def reset(self):
        self.before[:] = self.venv.reset()
        return self.before.copy()

    def step_wait(self):
        obs, rewards, dones, infos = self.venv.step_wait()
        speeds = np.array([info["speed"] for info in infos], np.float32)[:, None, None]
        self.before[:] = np.where(dones[:, None, None], obs, self.before / 2 + np.sin(speeds) * obs)
        return self.before.copy(), rewards, dones, infos


def as_dict(env):
    return wrappers.TransformObservation(
        env, lambda obs: {"cars": obs}, spaces.Dict(cars=env.observation_space)
    )


def learned(env):
    env = wrappers.NormalizeObservation(env)
    env.reset(seed=0)
    for _ in range(9):
        env.step(1)
    env.update_running_mean = False
    return env


def vec_learned(venv):
    venv = VecNormalize(venv, norm_reward=False)
    venv.seed(0)
    venv.reset()
    for _ in range(20):
        venv.step(np.ones(venv.num_envs, int))
    venv.training = False
    return venv


def masked(env):
    return ActionMasker(env, lambda env: np.array([False, True, True, False, True]))


def limited(env):
    return wrappers.TimeLimit(env, 30)


KINDS = {
    "a Wrapper that rescales": [Rescaled],
    "TransformObservation": [lambda env: wrappers.TransformObservation(env, np.cos, None)],
    "FlattenObservation": [wrappers.FlattenObservation],
    "FrameStackObservation": [partial(wrappers.FrameStackObservation, stack_size=3)],
    "DelayObservation": [partial(wrappers.DelayObservation, delay=2)],
    "TimeAwareObservation": [limited, wrappers.TimeAwareObservation],
    "TimeFeatureWrapper": [wrappers.FlattenObservation, TimeFeatureWrapper],
    "NormalizeObservation": [learned],
    "MaxAndSkipObservation": [partial(wrappers.MaxAndSkipObservation, skip=2)],
    "seeded noise": [Noisy],
    "the last action": [LastAction],
    "an ActionWrapper": [Mirrored],
    "another action space": [FewerActions],
    "two ActionWrappers": [FewerActions, Noisy, Rotated],
    "repeated actions": [Repeated],
    "StickyAction": [partial(wrappers.StickyAction, repeat_action_probability=0.4)],
    "ActionSlip": [partial(ActionSlip, probability=0.3)],
    "masks": [masked],
    "monitors": [wrappers.RecordEpisodeStatistics, SafetyMonitor, Monitor, "vec", VecCheckNan],
    "a VecEnvWrapper that rescales": ["vec", VecRescaled],
    "a VecEnvWrapper of actions": ["vec", VecMirrored],
    "a VecEnvWrapper with state": ["vec", VecSmoothed],
    "VecNormalize": ["vec", vec_learned],
    "VecFrameStack": ["vec", partial(VecFrameStack, n_stack=3)],
    "VecExtractDictObs": [as_dict, "vec", partial(VecExtractDictObs, key="cars")],
    "stacked Gymnasium wrappers": [
        Rescaled,
        Monitor,
        Repeated,
        Mirrored,
        LastAction,
        wrappers.FlattenObservation,
    ],
    "stacked VecEnv wrappers": [
        "vec",
        VecMonitor,
        VecSmoothed,
        vec_learned,
        partial(VecFrameStack, n_stack=2),
    ],
    "all at once": [
        Noisy,
        Mirrored,
        masked,
        "vec",
        VecRescaled,
        partial(VecFrameStack, n_stack=2),
        vec_learned,
    ],
}


def single(kind, make=OURS):
    env = make()
    for wrap in kind[: kind.index("vec")] if "vec" in kind else kind:
        env = wrap(env)
    return env


def vectorised(kind, n, make=OURS, vec=DummyVecEnv):
    venv = vec([partial(single, kind, make)] * n)
    for wrap in kind[kind.index("vec") + 1 :] if "vec" in kind else ():
        venv = wrap(venv)
    return venv


def restless(venv, algorithm=PPO):
    """Large random weights, so that the actions depend on every part of the input."""
    policy = "MultiInputPolicy" if isinstance(venv.observation_space, spaces.Dict) else "MlpPolicy"
    model = algorithm(policy, venv, n_steps=8, batch_size=8, policy_kwargs={"net_arch": [16]}, seed=1)
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter.normal_(0, 0.5)
    return model


def plain_loop(model, venv, seeds=SEEDS):
    """Crash, length and return of each seed, in the first env of `venv`."""
    rows = []
    for seed in seeds:
        venv.seed(seed)
        obs, done, rewards = venv.reset(), [False], []
        while not done[0]:
            masks = {"action_masks": get_action_masks(venv)} if isinstance(model, MaskablePPO) else {}
            obs, reward, done, infos = venv.step(model.predict(obs, deterministic=True, **masks)[0])
            rewards.append(reward[0])
        rows.append((infos[0]["crashed"], len(rewards), sum(rewards)))
    return np.array(rows, float)


def assert_same(result, expected):
    found = np.transpose([result.ended("collision"), result.episodes["length"], result.returns])
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("name", KINDS)
def test_every_way_of_asking_gives_the_episodes_of_a_plain_loop(name):
    kind = KINDS[name]
    model = restless(vectorised(kind, 2), MaskablePPO if masked in kind else PPO)
    expected = plain_loop(model, model.get_env())
    assert len(np.unique(expected, axis=0)) > 1 or masked in kind
    assert_same(evaluate(model, SCENARIO, n_threads=1, **OPTIONS), expected)
    assert_same(evaluate(model, model.get_env(), **OPTIONS), expected)
    assert_same(evaluate(model, single(kind), **OPTIONS), expected)
    assert_same(evaluate(model, partial(single, kind), batch_size=2, **OPTIONS), expected)
    np.testing.assert_array_equal(plain_loop(model, model.get_env()), expected)  # its env is as it was


@pytest.mark.parametrize("wrap", [VecRescaled, VecMirrored, VecSmoothed, vec_learned])
def test_vec_wrappers_around_our_own_vec_env(wrap):
    model = restless(wrap(make_vec_env(SCENARIO, 3, n_threads=1)))
    expected = plain_loop(model, model.get_env())
    for env in (SCENARIO, model.get_env(), make_vec_env(SCENARIO, 2)):
        assert_same(evaluate(model, env, **OPTIONS), expected)


def with_a_closure(env):
    env = wrappers.TransformObservation(
        env, lambda obs: obs * np.float32(np.sin(env.unwrapped.vehicle.speed)), None
    )
    return env


@pytest.mark.parametrize("wrap", [Speedometer, with_a_closure, Noisy])
def test_a_wrapper_reads_the_env_that_is_being_played(wrap):
    make = partial(gym.make, "two-way-v0")
    model = restless(vectorised([wrap], 1, make))
    expected = plain_loop(model, model.get_env(), range(3))
    for env in ("two-way-v0", partial(single, [wrap], make)):
        assert_same(evaluate(model, env, episodes=3, seed=0), expected)


def test_wrappers_of_plain_highway_env_run_on_the_engine():
    model = restless(vectorised([Rescaled, Monitor, Mirrored], 1, partial(gym.make, "two-way-v0")))
    result = evaluate(model, "two-way-v0", episodes=3, seed=0)
    assert result.backend == "compiled"
    assert_same(result, plain_loop(model, model.get_env(), range(3)))


def test_envs_in_other_processes_are_played_there_or_refused():
    kind, make = [Rescaled, masked, "vec", VecMirrored], partial(gym.make, "two-way-v0")
    with closing(vectorised(kind, 2, make, partial(SubprocVecEnv, start_method="fork"))) as venv:
        model = restless(venv, MaskablePPO)
        result = evaluate(model, venv, episodes=3, seed=0)
        assert_same(result, plain_loop(model, venv, range(3)))
        assert result.mean_speed.value > 15 and result.scenario.name == "two-way-v0"
        with pytest.raises(InputError, match="Rescaled, ActionMasker in other processes; pass a wrapped env"):
            evaluate(model, "two-way-v0")
    with pytest.raises(InputError, match="closed, so its wrappers are unknown; pass a wrapped env"):
        evaluate(model, "two-way-v0")
    assert_same(evaluate(model, partial(single, kind, make), episodes=3, seed=0), result_rows(result))


def result_rows(result):
    return np.transpose([result.ended("collision"), result.episodes["length"], result.returns])


def test_monitored_envs_in_other_processes_hide_nothing():
    make = partial(gym.make, "two-way-v0")
    with closing(vectorised([Monitor], 1, make, partial(SubprocVecEnv, start_method="fork"))) as venv:
        model = restless(venv)
        assert_same(evaluate(model, "two-way-v0", episodes=3, seed=0), plain_loop(model, venv, range(3)))


def test_returns_are_those_of_what_was_passed():
    kind = [partial(wrappers.TransformReward, func=lambda reward: 10 * reward)]
    model = restless(vectorised(kind, 1))
    own, shaped = (evaluate(model, env, **OPTIONS) for env in (SCENARIO, single(kind)))
    np.testing.assert_allclose(shaped.returns, 10 * own.returns)
    assert own.return_range and shaped.return_range is None and not own.same_task(shaped)


def test_wrappers_that_learn_are_frozen_and_leave_the_rewards_alone():
    venv = VecNormalize(StaticCVaR(CollisionBudget(make_vec_env(SCENARIO, 2, n_threads=1), 0.01, 100), 0.5))
    model = PPO("MlpPolicy", venv, n_steps=64, seed=0).learn(256)
    before = venv.obs_rms.count, venv.venv.state_dict(), venv.venv.venv.state_dict()
    named, given = (evaluate(model, env, **OPTIONS) for env in (SCENARIO, venv))
    assert_same(given, result_rows(named))
    assert (venv.obs_rms.count, venv.venv.state_dict(), venv.venv.venv.state_dict()) == before
    assert venv.training and venv.norm_reward and given.same_task(named)


def test_a_saved_model_brings_its_threshold(tmp_path):
    model = restless(StaticCVaR(make_vec_env(SCENARIO, 2, n_threads=1), 0.5)).learn(256)
    model.save(tmp_path / "model")
    expected, loaded = result_rows(evaluate(model, SCENARIO, **OPTIONS)), PPO.load(tmp_path / "model")
    for env in (SCENARIO, make_env(SCENARIO), StaticCVaR(make_vec_env(SCENARIO, 2), 0.5)):
        assert_same(evaluate(loaded, env, **OPTIONS), expected)


class Reconfigured(gym.Wrapper):
    def reset(self, **options):
        return self.env.reset(seed=options.get("seed"), options={"config": {"duration": 5}})


class Locked(Mirrored):
    def __init__(self, env):
        super().__init__(env)
        self.steps = (step for step in range(3))


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (partial(wrappers.TimeLimit, max_episode_steps=2), "ends episodes at another time"),
        (Reconfigured, "starts episodes in its own way"),
        (Locked, "Locked cannot be copied"),
    ],
)
def test_what_cannot_be_put_on_a_scenario_is_refused_with_the_remedy_that_works(wrap, message):
    model = restless(vectorised([wrap], 1))
    with pytest.raises(InputError, match=f"{message}.*pass a wrapped env"):
        evaluate(model, SCENARIO, **OPTIONS)
    assert_same(evaluate(model, single([wrap]), **OPTIONS), plain_loop(model, model.get_env()))


def test_a_maskable_model_is_never_played_without_masks(tmp_path):
    restless(vectorised([masked], 1), MaskablePPO).save(tmp_path / "model")
    with pytest.raises(InputError, match="acts within masks"):
        evaluate(MaskablePPO.load(tmp_path / "model"), SCENARIO)


def test_a_wrapper_that_drops_the_seed_still_gets_the_seeded_episodes():
    class Forgetful(gym.Wrapper):
        def reset(self, **options):
            return self.env.reset()

    model = restless(vectorised([], 1))
    assert_same(evaluate(model, single([Forgetful]), **OPTIONS), plain_loop(model, model.get_env()))

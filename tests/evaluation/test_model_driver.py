import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import QRDQN, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecFrameStack,
    VecNormalize,
)

from drive_risk import Sentinel, make_env, make_vec_env
from drive_risk.errors import InputError
from drive_risk.evaluation import evaluate
from drive_risk.evaluation.rollout import open_stage
from drive_risk.evaluation.stage import Request
from drive_risk.evaluation.trace import trace
from drive_risk.wrappers import StaticCVaR

SMALL = {"policy_kwargs": {"net_arch": [16]}, "seed": 0}


def plain():
    return make_vec_env("overtaking", 1, n_threads=1)


def normalised(venv):
    venv = VecNormalize(venv)
    venv.seed(0)
    venv.reset()
    for _ in range(40):
        venv.step(np.array([1]))
    return venv


def wrapped(wrap):
    return DummyVecEnv([lambda: wrap(make_env("overtaking"))])


def as_dict(env):
    space = gym.spaces.Dict(cars=env.observation_space)
    return wrappers.TransformObservation(env, lambda obs: {"cars": obs}, space)


def restless(model):
    """Large random weights, so that the actions depend on every part of the input."""
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter.normal_(0, 0.5)
    return model


MODELS = {
    "dqn": lambda: DQN("MlpPolicy", plain(), buffer_size=10, **SMALL),
    "qrdqn": lambda: QRDQN("MlpPolicy", plain(), buffer_size=10, **SMALL),
    "recurrent": lambda: RecurrentPPO(
        "MlpLstmPolicy", plain(), seed=0, policy_kwargs={"lstm_hidden_size": 16}
    ),
    "normalised, then stacked": lambda: PPO("MlpPolicy", VecFrameStack(normalised(plain()), 3), **SMALL),
    "stacked, then normalised": lambda: PPO(
        "MlpPolicy", normalised(VecFrameStack(plain(), 2, "first")), **SMALL
    ),
    "stacked dict": lambda: PPO("MultiInputPolicy", VecFrameStack(wrapped(as_dict), 2), **SMALL),
    "gymnasium wrappers": lambda: PPO(
        "MlpPolicy",
        wrapped(lambda env: wrappers.FrameStackObservation(wrappers.FlattenObservation(env), 3)),
        **SMALL,
    ),
}


def loop_of_sb3(model, seed):
    venv = model.get_env()
    if model.get_vec_normalize_env():
        model.get_vec_normalize_env().training = False
    venv.seed(seed)
    obs, state, done, actions = venv.reset(), None, np.array([True]), []
    while not (actions and done[0]):
        action, state = model.predict(obs, state, done, deterministic=True)
        obs, _, done, _ = venv.step(action)
        actions.append(action[0])
    return actions


@pytest.mark.parametrize("name", MODELS)
def test_a_model_drives_as_it_does_in_its_own_env(name):
    model = restless(MODELS[name]())
    together = evaluate(model, "overtaking", episodes=8, seed=0, batch_size=3, n_threads=1).episodes
    alone = evaluate(model, "overtaking", episodes=8, seed=0, batch_size=1, n_threads=1).episodes
    pd.testing.assert_frame_equal(together, alone, check_exact=True)
    expected = [loop_of_sb3(model, seed) for seed in range(8)]
    assert together["length"].tolist() == [len(actions) for actions in expected]
    with open_stage(model, "overtaking", Request(n_threads=1, record=True)) as stage:
        assert [[moment.action for moment in trace(stage, seed)[0]] for seed in range(8)] == expected
    assert len(set(np.concatenate(expected))) > 1


def test_static_cvar_is_shown_its_threshold():
    sentinel = Sentinel("MlpPolicy", plain(), objective="static", aleatory_risk="cvar:0.5", buffer_size=100)
    for model in (sentinel, PPO("MlpPolicy", StaticCVaR(plain(), 0.5), n_steps=64, **SMALL).learn(64)):
        with open_stage(model, "overtaking", Request(n_threads=1, record=True)) as stage:
            moments, _ = trace(stage, 0)
            assert moments[0].observation.shape[-1] == stage.base.observation_space.shape[-1] + 1
        thresholds = [moment.observation[0, 0, -1] for moment in moments]
        assert len(set(thresholds)) == len(thresholds) > 1


def test_evaluating_leaves_the_training_env_alone():
    model = PPO("MlpPolicy", normalised(wrapped(wrappers.NormalizeObservation)), **SMALL)
    statistics = [model.get_env().obs_rms, model.get_env().envs[0].obs_rms]
    counts = [part.count for part in statistics]
    evaluate(model, "overtaking", episodes=2, n_threads=1)
    assert [part.count for part in statistics] == counts


@pytest.mark.parametrize(("algorithm", "options"), [(PPO, {"n_steps": 64}), (DQN, {"buffer_size": 100})])
def test_a_loaded_model_needs_its_statistics_only_if_it_had_some(algorithm, options, tmp_path):
    for venv in (plain(), VecNormalize(plain(), norm_obs=False), VecNormalize(plain())):
        model = algorithm("MlpPolicy", venv, **options, **SMALL).learn(64)
        model.save(tmp_path / "model")
        if getattr(venv, "norm_obs", False):
            with pytest.raises(InputError, match="trained under VecNormalize"):
                evaluate(algorithm.load(tmp_path / "model"), "overtaking", episodes=3, n_threads=1)
        loaded = algorithm.load(tmp_path / "model", venv if getattr(venv, "norm_obs", False) else None)
        before, after = (evaluate(m, "overtaking", episodes=3, n_threads=1).episodes for m in (model, loaded))
        pd.testing.assert_frame_equal(before, after)


def test_spaces_that_do_not_fit_are_named():
    model = MODELS["dqn"]()
    with pytest.raises(InputError, match=r"acts in Discrete\(5\), but intersection takes Discrete\(3\)"):
        evaluate(model, "intersection")
    with pytest.raises(InputError, match=r"but highway-fast-v0 gives \(5, 5\)"):
        evaluate(model, "highway-fast-v0")


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_diverged_network_is_an_error(poison):
    model = MODELS["dqn"]()
    next(model.q_net.parameters()).data[0, 0] = poison
    with pytest.raises(InputError, match="diverged"):
        evaluate(model, "overtaking")


class MeanOfNothing(FlattenExtractor):
    def forward(self, observations):
        return super().forward(observations) * 0 / 0


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
def test_nan_values_from_finite_weights_are_an_error(algorithm):
    options = {"features_extractor_class": MeanOfNothing, "net_arch": [4]}
    model = algorithm("MlpPolicy", plain(), buffer_size=10, policy_kwargs=options)
    with pytest.raises(InputError, match="outputs hold NaN"):
        evaluate(model, "overtaking", episodes=2, n_threads=1)
    model.predict(model.observation_space.sample())  # the model itself is left as it was

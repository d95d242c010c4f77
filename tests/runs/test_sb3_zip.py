import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from drive_risk import CARL, Sentinel, evaluate, make_vec_env
from drive_risk.envs.scenario import load_scenario
from drive_risk.errors import InputError
from drive_risk.runs.policies import open_bare
from drive_risk.runs.sources import Opening, Source
from drive_risk.wrappers import StaticCVaR

SCENARIO = "intersection-v0"
WRAPPINGS = {
    "bare": lambda env: env,
    "normalised": VecNormalize,
    "stacked": lambda env: VecFrameStack(env, 3),
    "stacked, then normalised": lambda env: VecNormalize(VecFrameStack(env, 3)),
    "normalised, then stacked": lambda env: VecFrameStack(VecNormalize(env), 3),
    "thresholded": lambda env: StaticCVaR(env, 0.25),
    "thresholded, then normalised": lambda env: VecNormalize(StaticCVaR(env, 0.25)),
    "thresholded, then stacked": lambda env: VecFrameStack(StaticCVaR(env, 0.25), 3),
}


def saved(folder, wrapping):
    """A barely trained model whose actions depend strongly on what it sees."""
    env = WRAPPINGS[wrapping](make_vec_env(SCENARIO, 4, n_threads=1))
    model = PPO("MlpPolicy", env, n_steps=16, batch_size=64, n_epochs=1, seed=0).learn(64)
    torch.nn.init.normal_(model.policy.action_net.weight)
    model.save(folder / "theirs.zip")
    if model.get_vec_normalize_env() is not None:
        model.get_vec_normalize_env().save(str(folder / "vec_normalize.pkl"))
    return model


def opened(folder, scenario=SCENARIO, **options):
    opening = Opening(**{"trust": True} | options)
    return open_bare(Source("theirs", folder / "theirs.zip"), load_scenario(scenario), opening)


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_zip_drives_as_it_did_under_its_wrappers(tmp_path, wrapping):
    models = saved(tmp_path, wrapping), opened(tmp_path, frame_stack=3)
    before, after = (evaluate(model, SCENARIO, episodes=8, n_threads=1).episodes for model in models)
    assert before.equals(after)
    assert np.ptp(before["mean_speed"]) > 0.1


@pytest.mark.parametrize("algorithm", [A2C, PPO, DQN, QRDQN, RecurrentPPO, Sentinel, CARL])
def test_the_algorithm_is_recognised(tmp_path, algorithm):
    policy = "MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy"
    algorithm(policy, make_vec_env("intersection-hazards", n_threads=1)).save(tmp_path / "theirs.zip")
    assert type(opened(tmp_path, "intersection")) is algorithm


@pytest.mark.parametrize("algorithm", [A2C, DQN])
def test_statistics_beside_a_model_are_used_only_if_it_needs_them(tmp_path, algorithm):
    for wrapping in ("normalised", "bare"):
        env = WRAPPINGS[wrapping](make_vec_env(SCENARIO, 4, n_threads=1))
        algorithm("MlpPolicy", env, seed=0).learn(40).save(tmp_path / "theirs.zip")
        if wrapping == "normalised":
            env.save(str(tmp_path / "vecnormalize.pkl"))
        assert isinstance(opened(tmp_path).get_env(), VecNormalize) == (wrapping == "normalised")


def test_what_cannot_be_opened_says_why(tmp_path):
    saved(tmp_path, "normalised, then stacked")
    (tmp_path / "vec_normalize.pkl").rename(statistics := tmp_path / "mine.pkl")
    for options, cause in [
        ({"trust": False}, "--trust"),
        ({}, "--vec-normalize"),
        ({"vec_normalize": statistics}, "--frame-stack"),
        ({"vec_normalize": statistics, "frame_stack": 3, "scenario": "highway-v0"}, "misread"),
        ({"vec_normalize": statistics, "frame_stack": 3, "risk": "mean/mean"}, "is a PPO"),
        ({"vec_normalize": tmp_path / "theirs.zip"}, "cannot read VecNormalize statistics"),
    ]:
        with pytest.raises(InputError, match=cause):
            opened(tmp_path, **options)
    (tmp_path / "theirs.zip").write_bytes((tmp_path / "theirs.zip").read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot be opened as an SB3 model"):
        opened(tmp_path)

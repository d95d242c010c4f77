"""A command shows a model what it saw in training, or refuses."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from drive_risk import Evaluation, evaluate, make_vec_env
from drive_risk.wrappers import StaticCVaR

TINY = "--agent dqn --steps 1 --set n_envs=1 --set eval_episodes=1 --episodes 1 --threads 1 --out run"
ZIP = "evaluate theirs.zip --trust-pickle --episodes 8 --no-baselines --scenario"
RELATIVE = 'base = "intersection-v0"\nstock = true\n[config.observation]\nabsolute = false\n'


@pytest.mark.parametrize("command", ["evaluate", "replay", "compare cautious"])
def test_a_run_with_relative_positions_is_refused_on_absolute_ones(cli, refused, no_report, command):
    Path("relative.toml").write_text(RELATIVE)
    cli(f"train relative.toml {TINY}")
    refused(f"{command} run --scenario intersection-v0", "observation.absolute = False")


def test_a_merge_run_is_refused_on_the_roundabout(cli, refused, no_report):
    cli(f"train merge-v0 {TINY}")
    refused("evaluate run --scenario roundabout-v0 --episodes 1", "misread")


def save(env):
    """A barely trained model whose actions depend strongly on what it sees."""
    model = PPO("MlpPolicy", env, n_steps=32, batch_size=64, n_epochs=1, seed=0).learn(256)
    torch.nn.init.normal_(model.policy.action_net.weight)
    model.save("theirs.zip")
    return model


@pytest.mark.parametrize("wrap", [VecNormalize, lambda env: StaticCVaR(env, 0.25), lambda env: env])
def test_a_zip_drives_as_the_model_did(cli, refused, no_report, wrap):
    env = wrap(make_vec_env("intersection-v0", 4, n_threads=1))
    expected = evaluate(save(env), "intersection-v0", episodes=8).episodes
    if wrap is VecNormalize:
        refused(f"{ZIP} intersection-v0", "--vec-normalize")
        env.save("vec_normalize.pkl")
    cli(f"{ZIP} intersection-v0 --out found")
    [found] = Path("found").glob("1-*")
    pd.testing.assert_frame_equal(Evaluation.load(found).episodes, expected)
    Path("relative.toml").write_text(RELATIVE)
    refused(f"{ZIP} relative.toml", "observation.absolute = True")

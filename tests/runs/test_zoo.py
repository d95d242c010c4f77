import subprocess
import sys

import gymnasium
import numpy as np
import pandas as pd
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv

from drive_risk import Sentinel
from drive_risk.envs.vec_env import DrivingVecEnv
from drive_risk.runs.zoo import batched

ENV = "drive_risk/Intersection-v0"
TRAIN_THEN_ENJOY = """
import sys
from drive_risk.cli import main
both = ["--algo", "sentinel", "--env", sys.argv[1], "-f", "logs"]
train = "-n 400 --eval-freq 400 --eval-episodes 1 --hyperparams n_envs:4 n_members:2".split()
sys.exit(main(["zoo", "train", *both, *train]) or main(["zoo", "enjoy", *both, "--no-render", "-n", "40"]))
"""


def test_train_then_enjoy(tmp_path):
    command = [sys.executable, "-c", TRAIN_THEN_ENJOY, ENV]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert "Episode Reward" in finished.stdout
    folder = tmp_path / "logs/sentinel/drive_risk-Intersection-v0_1"
    model = Sentinel.load(folder / "drive_risk-Intersection-v0.zip")
    assert (model.num_timesteps, model.n_members) == (400, 2)
    (log,) = folder.glob("*monitor.csv")  # one batch, where separate envs would each have a file
    assert 280 < pd.read_csv(log, skiprows=1)["l"].sum() <= 400


def test_the_batch_plays_the_episodes_of_the_envs_that_it_replaces():
    options = {"n_envs": 3, "seed": 5, "env_kwargs": {"config": {"duration": 4}}}
    ours, theirs = (make_vec_env(ENV, vec_env_cls=kind, **options) for kind in (batched, DummyVecEnv))
    assert isinstance(ours.unwrapped, DrivingVecEnv)
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    for _ in range(6):
        for a, b in zip(ours.step(np.arange(3))[:3], theirs.step(np.arange(3))[:3], strict=True):
            np.testing.assert_array_equal(a, b)


def test_envs_with_a_wrapper_of_their_own_stay_separate():
    env = make_vec_env(ENV, 2, wrapper_class=gymnasium.wrappers.FlattenObservation, vec_env_cls=batched)
    assert env.reset().ndim == 2

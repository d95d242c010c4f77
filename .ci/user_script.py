"""What a user might write. `install-check` runs it on a run folder, and type-checks it."""

import sys
from pathlib import Path
from typing import assert_type

import gymnasium

import drive_risk
from drive_risk import Estimate, Evaluation, Sentinel, evaluate, load, make_vec_env
from drive_risk.risk import CVaR

folder = Path(sys.argv[1])
assert Path(drive_risk.__file__).is_relative_to(sys.prefix)
assert "<svg" in (folder / "report.html").read_text(encoding="utf-8")

result = assert_type(evaluate(load(folder), "intersection", episodes=20), Evaluation)
assert assert_type(result.collision_rate, Estimate) == Evaluation.load(folder).collision_rate
assert_type(result.cvar(0.25).low, float)

model = Sentinel("MlpPolicy", make_vec_env("overtaking", n_envs=4, seed=0), aleatory_risk=CVaR(0.25))
observation, _ = gymnasium.make("drive_risk/Overtaking-v0").reset(seed=0)
assert model.action_space.contains(assert_type(model.learn(200), Sentinel).predict(observation)[0])

"""`module:id` on the command line and in a study."""

import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

from drive_risk.evaluation import Evaluation
from drive_risk.experiments.studies.study_file import read_study
from drive_risk.experiments.studies.trials import plan_trials
from drive_risk.runs.run_file import read_run

MODULE = """
import gymnasium
from highway_env.envs import HighwayEnvFast
class Tipped(HighwayEnvFast):
    def _reward(self, action): return 2.0
gymnasium.register("tipped-v0", Tipped, kwargs={"config": {"vehicles_count": 0, "duration": 2}})
"""


@pytest.fixture(autouse=True)
def module(monkeypatch):
    Path("home").mkdir()
    Path("home/tipped_envs.py").write_text(MODULE)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    sys.modules.pop("tipped_envs", None)
    gymnasium.registry.pop("tipped-v0", None)


def test_a_command_finds_the_module_in_its_folder():
    command = [Path(sys.executable).with_name("drive-risk"), "scenarios", "tipped_envs:tipped-v0"]
    done = subprocess.run(command, cwd="home", capture_output=True, text=True, check=True)
    assert '"base": "tipped_envs:tipped-v0"' in done.stdout


def test_a_run_records_the_module_and_the_backend(cli, refused):
    sys.path.append(str(Path("home").resolve()))
    small = "--steps 16 --episodes 2 --threads 1 --set n_envs=2 --set eval_episodes=2"
    cli(f"train tipped_envs:tipped-v0 --agent dqn {small} --out run")
    assert read_run(Path("run")).backend == "hybrid"
    del sys.modules["tipped_envs"], gymnasium.registry["tipped-v0"]
    refused("evaluate run --out again", "would import tipped_envs")
    cli("evaluate run --trust --episodes 2 --threads 1 --backend hybrid --out again")
    saved = next(Path("again").rglob("metrics.json"))
    result = Evaluation.load(saved.parent)
    assert (result.backend, result.episodes["return"].tolist()) == ("hybrid", [4, 4])
    assert "Not audited" not in Path("again/report.html").read_text()


def test_a_study_finds_the_module_beside_its_file():
    Path("home/study.toml").write_text('scenarios = ["tipped_envs:tipped-v0"]\n[[agents]]\nagent = "ppo"\n')
    [trial, *_] = plan_trials(read_study(Path("home/study.toml")), Path("home"))
    assert trial.plan.run.scenario.name == "tipped-v0"

"""A recipe that is sized for the engine starts on highway-env only when the user says so."""

import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest

from drive_risk.experiments.studies.study_file import read_study
from drive_risk.experiments.studies.trials import plan_trials

PPO = '[[agents]]\nagent = "ppo"\n'


class Started(Exception):
    pass


@pytest.fixture
def no_engine(monkeypatch):
    """As under a highway-env that the engine does not mirror. Training stops before its first step."""

    def start(folder, plan, *_):
        raise Started(plan.run.backend)

    for check in ("what_is_lacking", "what_hybrid_lacks"):
        monkeypatch.setattr(f"drive_risk.sim.backends.{check}", lambda _: "this highway-env")
    monkeypatch.setattr("drive_risk.runs.training_loop.learn", start)


@pytest.mark.parametrize(
    "line",
    [
        "train intersection",
        "train overtaking --agent ppo --steps 1e6",
        "train intersection-hazards --out run --resume --steps 1e6 --backend auto",
        "benchmark study.toml",
    ],
)
def test_it_is_refused(cli, run_folder, no_engine, line):
    Path("study.toml").write_text(f'scenarios = ["intersection"]\n{PPO}')
    assert "--backend highway-env" in cli(line, status=2).err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "arguments", ["intersection --backend highway-env", "intersection --steps 2e3", "highway-fast-v0"]
)
def test_it_starts_when_told_to_or_short(cli, no_engine, arguments):
    with pytest.raises(Started, match="highway-env"):
        cli(f"train {arguments} --set n_envs=1 --threads 1")


def test_a_study_plays_few_episodes_of_a_test_scenario_that_is_slow():
    Path("slow.toml").write_text(
        'extends = "highway"\n[config]\nother_vehicles_type = "highway_env.vehicle.kinematics.Vehicle"'
    )
    Path("study.toml").write_text(f'scenarios = ["highway"]\nalso_test_on.highway = ["slow.toml"]\n{PPO}')
    courses = plan_trials(read_study(Path("study.toml")), Path())[0].courses
    played = [(course.conditions.backend, course.conditions.episodes) for course in courses]
    assert played == [("compiled", 10_000), ("hybrid", 1_000)]


def test_the_package_requires_the_release_that_the_engine_was_tested_against():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert f"highway-env=={version('highway-env')}" in project["dependencies"]

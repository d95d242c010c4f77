"""Stored files import other people's modules only on the user's word."""

import shlex
import sys
from pathlib import Path

import pytest

from drive_risk import load
from drive_risk.errors import InputError

CARS = """
from highway_env.vehicle.behavior import IDMVehicle

class Truck(IDMVehicle):
    LENGTH = 8.0
"""
SCENARIO = """
base = "highway-fast-v0"
[config]
other_vehicles_type = "their_cars.Truck"
vehicles_count = 2
duration = 2
[disturbances]
hard_braking = 0.1
"""
SMALL = "steps = 2, n_envs = 1, eval_episodes = 1"


@pytest.fixture(autouse=True)
def their_files(in_an_empty_folder, monkeypatch, no_report):
    Path("their_cars.py").write_text(CARS)
    Path("mine.toml").write_text(SCENARIO)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("their_cars", None)


@pytest.fixture
def anew(cli):
    """Run a command as if in a new process, and leave none of the module behind."""

    def run(line):
        out = cli(line).out
        del sys.modules["their_cars"]
        return out

    return run


def test_a_run_folder(anew, refused):
    settings = "--steps 2 --set n_envs=1 --set eval_episodes=1 --episodes 1 --threads 1"
    hint = anew(f"train mine.toml --agent dqn {settings} --out run").split("episode: drive-risk ")[1]
    with pytest.raises(InputError, match="would import their_cars"):
        load("run")
    for line in (
        "evaluate run",
        "evaluate run --scenario highway",
        "compare run cautious",
        "calibrate run --max-collision-rate 0.5",
        "replay run",
        "stress run",
        "train mine --out run --resume --steps 4",
    ):
        refused(line, "would import their_cars")
    assert "their_cars" not in sys.modules

    assert "--trust" in shlex.split(hint) and "Replay:" in anew(hint)
    anew("evaluate run --scenario mine.toml --episodes 1 --no-baselines --threads 1")
    assert "of 4 steps" in anew("train mine.toml --out run --resume --steps 4 --threads 1")
    assert "of 6 steps" in anew("train mine --out run --resume --steps 6 --threads 1 --trust")
    assert load("run", trust=True).num_timesteps


def test_a_list_of_failures(anew, cli, refused):
    cli("stress reckless --scenario intersection-hazards --episodes 20 --training-episodes 0 --out f.json")
    stored = Path("f.json").read_text()
    Path("f.json").write_text(stored.replace("highway_env.vehicle.behavior.IDMVehicle", "their_cars.Truck"))
    refused("replay reckless --failures f.json", "f.json would import their_cars")
    assert "their_cars" not in sys.modules
    assert "Replay:" in anew("replay reckless --failures f.json --trust")


def test_a_study_trusts_its_own_scenarios_and_no_other(anew, cli):
    table = f'seeds = [0]\nepisodes = 1\nbaselines = []\n[[agents]]\nagent = "dqn"\nset = {{ {SMALL} }}'
    Path("study.toml").write_text(f'scenarios = ["mine.toml"]\n{table}')
    assert "1 finished" in anew("benchmark study.toml")
    Path("other_cars.py").write_text(CARS)
    for name, cause in (("metrics.json", "would import other_cars"), ("run.toml", "another version of mine")):
        path = Path("runs/study/mine/dqn/seed0", name)
        path.write_text(path.read_text().replace("their_cars", "other_cars"))
        assert cause in cli("benchmark study.toml", status=2).err
    assert "other_cars" not in sys.modules

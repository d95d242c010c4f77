from pathlib import Path

import pytest
from highway_env.envs.highway_env import HighwayEnvFast

import drive_risk
from drive_risk import Evaluation, evaluate
from drive_risk.errors import InputError
from drive_risk.runs.recipes import SIZES
from drive_risk.runs.run_file import read_run


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("drive_risk.runs.training.audit_steps", lambda _: 0)
    for backend, sizes in list(SIZES.items()):
        monkeypatch.setitem(SIZES, backend, sizes._replace(episodes=8))


def test_it_returns_the_model_that_its_folder_reports_on():
    model = drive_risk.train("overtaking", steps=600, seed=3, settings={"n_envs": 4, "reward.collision": -9})
    folder = Path("runs/overtaking-sentinel-seed3")
    recipe = read_run(folder).recipe
    assert (recipe["steps"], recipe["n_envs"], recipe["reward"]["collision"]) == (600, 4, -9)
    assert (folder / "report.html").exists()
    assert evaluate(model, "overtaking", episodes=8).episodes.equals(Evaluation.load(folder).episodes)


def test_it_trains_on_a_class_of_the_users():
    class Mine(HighwayEnvFast):
        def _reward(self, action):
            return 1.0

    model = drive_risk.train(Mine, agent="dqn", steps=64, out="mine", settings={"n_envs": 2})
    result = evaluate(model, Mine, episodes=2)
    assert (result.returns == result.episodes["length"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"agent": "sentinal"}, "sentinel"), ({"settings": {"gama": 1}}, "gamma"), ({"steps": 0}, "steps")],
)
def test_a_mistake_is_named_and_leaves_no_folder(options, message):
    with pytest.raises(InputError, match=message):
        drive_risk.train("overtaking", **options)
    assert not list(Path().iterdir())

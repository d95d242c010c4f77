import numpy as np
import pytest

from benchmarks.coverage import intervals
from drive_risk.envs.task import OUTCOMES
from drive_risk.evaluation import Evaluation
from drive_risk.wrappers.episode_log import EPISODE, episode_table


@pytest.fixture(scope="session")
def worlds():
    """The simulations with known truth from benchmarks/."""
    return intervals


@pytest.fixture
def made_up():
    """Builds an Evaluation from a string with a letter per episode: Collision, Offroad, Success, Timeout."""

    def build(letters, name="policy", return_range=(-3.0, 1.0), **columns):
        rows = np.zeros(len(letters), EPISODE)
        rows["seed"] = np.arange(len(letters))
        rows["outcome"] = [[outcome[0] for outcome in OUTCOMES].index(letter) for letter in letters]
        rows["return"] = np.array([-3.0, -3.0, 1.0, 0.0])[rows["outcome"]]
        for column, values in columns.items():
            rows[column.rstrip("_")] = values
        return Evaluation(episode_table(rows), name, return_range=return_range)

    return build

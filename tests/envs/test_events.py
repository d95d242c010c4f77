import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from drive_risk.envs.events import draw_events, slip_table, vec_events
from drive_risk.envs.toys.gridworld_vec import GridworldVecEnv
from drive_risk.errors import InputError

GRID = "drive_risk/RiskyGridworld-v0"


def test_draws_invert_the_distribution_and_skip_impossible_outcomes():
    probabilities = np.tile([0.0, 0.25, 0.0, 0.75, 0.0], (5, 1))
    uniforms = np.array([0.0, 0.2499, 0.25, 0.9, np.nextafter(1, 0)])
    assert draw_events(probabilities, uniforms).tolist() == [1, 1, 3, 3, 3]


def test_slip_table():
    assert slip_table(3, 0.2) == pytest.approx(np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]))
    for probability in (-0.1, 1.1, float("nan")):
        with pytest.raises(InputError, match="between 0 and 1"):
            slip_table(3, probability)


@pytest.mark.parametrize("build", [lambda: make_vec_env(GRID, 2), lambda: VecMonitor(GridworldVecEnv(2))])
def test_the_protocol_is_found_under_wrappers(build):
    venv = VecNormalize(build(), norm_obs=False)
    outcomes = vec_events(venv)
    venv.reset()
    assert outcomes.n_outcomes == 4
    assert outcomes.outcome_probabilities(np.array([2, 3])).argmax(1).tolist() == [2, 3]
    outcomes.impose_outcome(np.array([0, 1]))
    assert venv.step(np.array([2, 3]))[0].tolist() == [1, 10]


def test_an_env_without_the_protocol_has_no_outcomes():
    assert vec_events(make_vec_env(lambda: gymnasium.make("CartPole-v1"))) is None

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import drive_risk  # noqa: F401
from drive_risk.envs.toys.chains import DoubleLoop, NChain
from drive_risk.errors import InputError


def play(env, actions):
    env.reset(seed=0)
    return [env.step(action)[:2] for action in actions]


@pytest.mark.parametrize("name", ["NChain-v0", "DoubleLoop-v0"])
def test_registered_chains_follow_the_interface(name):
    env = gymnasium.make(f"drive_risk/{name}").unwrapped
    check_env(env, skip_render_check=True)
    with pytest.raises(InputError, match="0 or 1"):
        env.step(2)


@pytest.mark.parametrize(("action", "expected"), [(0, 0.8**5 * 10 + 0.2 * 2), (1, 0.2**5 * 10 + 0.8 * 2)])
def test_nchain_pays_its_long_run_average(action, expected):
    assert np.mean(play(NChain(), [action] * 60_000), axis=0)[1] == pytest.approx(expected, rel=0.03)


def test_only_a_whole_lap_of_action_one_pays_two():
    assert play(DoubleLoop(), [1] * 5) == [(5, 0), (6, 0), (7, 0), (8, 0), (0, 2)]
    assert play(DoubleLoop(), [0, 1, 0, 1, 0]) == [(1, 0), (2, 0), (3, 0), (4, 0), (0, 1)]
    for steps in range(1, 5):
        assert play(DoubleLoop(), [1] * steps + [0])[-1] == (0, 0)

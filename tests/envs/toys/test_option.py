import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import drive_risk  # noqa: F401
from drive_risk.envs.toys.option import STOP, WAIT, OptionStopping
from drive_risk.errors import InputError


def test_registered_task_follows_the_interface():
    check_env(gymnasium.make("drive_risk/OptionStopping-v0").unwrapped, skip_render_check=True)


@pytest.mark.parametrize(("up", "waits", "price"), [(1, 0, 1), (1, 2, 3.61), (1, 3, 4.75), (0, 2, 0.475**2)])
def test_stopping_pays_the_price(up, waits, price):
    env = OptionStopping(up)
    env.reset(seed=0)
    assert [env.step(WAIT)[1:3] for _ in range(waits)] == [(0.2, False)] * waits
    assert env.step(STOP)[1:3] == (pytest.approx(price), True)


def test_the_option_expires_after_twenty_steps():
    env = OptionStopping()
    env.reset(seed=0)
    assert [env.step(WAIT)[1:3] for _ in range(20)] == [(0.2, False)] * 19 + [(0.2, True)]


def test_the_hidden_probability_lasts_an_episode():
    env, both_up = OptionStopping(), []
    env.reset(seed=0)
    for _ in range(6000):
        env.reset()
        env.step(WAIT)
        both_up.append(env.step(WAIT)[0][0] > 3)
    assert np.mean(both_up) == pytest.approx((1 + 4 + 9) / 48, abs=0.015)  # independent steps give 12 / 48


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="up_probability"):
        OptionStopping(50)
    with pytest.raises(InputError, match="wait"):
        OptionStopping().step(2)

import copy

import gymnasium
import numpy as np
import pytest

from drive_risk.sim.isolation import Isolation


def _play(env, seed=3, steps=3):
    """The spaces and what a few seeded random steps give."""
    first = copy.deepcopy(env.reset(seed=seed)[0])
    space = copy.deepcopy(env.action_space)
    space.seed(5)
    played = [copy.deepcopy(env.step(space.sample())[:4]) for _ in range(steps)]
    return (env.observation_space, env.action_space), [first, *played]


def _numbers(value):
    if isinstance(value, dict | tuple | list):
        parts = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
        return [number for part in parts for number in [len(parts), *_numbers(part)]]
    return np.ravel(value).astype(float).tolist()


@pytest.fixture
def same_as_highway_env():
    """Assert that `script(make)` gives the same with `make` ours as with `gymnasium.make`.

    A script returns an env, which is then played, or else what it saw.
    """

    def check(script, ours):
        def run(make):
            made = script(make)
            return _play(made) if isinstance(made, gymnasium.Env) else (None, made)

        with Isolation():
            expected = run(
                lambda env, **given: env(**given) if isinstance(env, type) else gymnasium.make(env, **given)
            )
        got = run(ours)
        assert got[0] == expected[0]
        np.testing.assert_allclose(_numbers(got[1]), _numbers(expected[1]), atol=1e-4)

    return check

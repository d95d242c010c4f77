import numpy as np
import pytest
from gymnasium import spaces

from drive_risk.agents.beliefs import GaussianProcessBelief, Transitions
from drive_risk.errors import InputError

LINE, TWO_ACTIONS = spaces.Box(-50, 50, (1,)), spaces.Discrete(2)


def walk(states, rng):
    """Action 0 moves by sin(x) and pays x; action 1 pays 3 and ends."""
    actions = rng.integers(2, size=len(states))
    following = states + (actions == 0) * np.sin(states)
    rewards, starts = np.where(actions, 3.0, states), np.ones(len(states), bool)
    return Transitions(states[:, None], actions, rewards, following[:, None], actions == 1, starts)


def test_worlds_reproduce_moves_rewards_and_endings():
    rng, belief = np.random.default_rng(0), GaussianProcessBelief(LINE, TWO_ACTIONS)
    belief.update(walk(rng.uniform(-2, 2, 100), rng))
    models, episodes = belief.sample(4, rng), np.arange(40)
    before, stopping = models.reset(episodes % 4)[:, 0], episodes >= 20
    after, rewards, ended = models.step(episodes, stopping.astype(int))
    assert after[:20, 0] == pytest.approx(before[:20] + np.sin(before[:20]), abs=0.05)
    assert rewards == pytest.approx(np.where(stopping, 3, before), abs=0.05)
    assert (ended == stopping).all()


def test_kept_data_are_a_bounded_uniform_sample():
    rng, belief = np.random.default_rng(0), GaussianProcessBelief(LINE, TWO_ACTIONS, max_points=400)
    belief.fitted_on[:] = 400  # the kernels are not under test
    for level in range(40):
        belief.update(walk(np.full(100, float(level)), rng))
    for kept in (belief.states, belief.starts):
        assert len(kept) == 400
        assert np.bincount(kept[:, 0].astype(int) // 10) == pytest.approx(100, abs=30)


def test_dict_observations_keep_their_layout():
    space = spaces.Dict(b=spaces.Box(0, 9, (2, 2)), a=spaces.Box(0, 9, (1,)))
    layout = GaussianProcessBelief(space, TWO_ACTIONS).layout
    obs = {"a": np.arange(3.0)[:, None], "b": np.arange(12.0).reshape(3, 2, 2)}
    np.testing.assert_equal(layout.observations(layout.rows(obs)), obs)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="up to 64 numbers"):
        GaussianProcessBelief(spaces.Box(0, 1, (65,)), TWO_ACTIONS)
    with pytest.raises(InputError, match="Box observations"):
        GaussianProcessBelief(TWO_ACTIONS, TWO_ACTIONS)
    with pytest.raises(InputError, match="max_points"):
        GaussianProcessBelief(LINE, TWO_ACTIONS, max_points=10**9)
    with pytest.raises(InputError, match="episode start"):
        GaussianProcessBelief(LINE, TWO_ACTIONS).sample(1, np.random.default_rng(0))

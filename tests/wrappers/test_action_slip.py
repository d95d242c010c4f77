import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from drive_risk.errors import InputError
from drive_risk.wrappers import ActionSlip


class Echo(gymnasium.Env):
    """Shows the action that it received, and pays a random number."""

    observation_space = action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return action, self.np_random.random(), False, False, {}


def play(env, seed, steps=50):
    env.reset(seed=seed)
    return np.array([env.step(1)[:2] for _ in range(steps)]).T


def test_actions_slip_with_the_stated_probabilities():
    env = ActionSlip(Echo(), 0.3)
    executed = play(env, 0, 5000)[0]
    assert env.outcome_probabilities(1) == pytest.approx([0.15, 0.15, 0.7])
    assert [(executed == action).mean() for action in (-1, 0, 1)] == pytest.approx(
        [0.15, 0.15, 0.7], abs=0.02
    )


def test_slips_follow_the_seed_and_leave_the_envs_own_draws_alone():
    env = ActionSlip(Echo(), 0.5)
    assert (play(env, 1) == play(env, 1)).all()
    assert (play(env, 1)[0] != play(env, 2)[0]).any()
    assert (play(env, 1)[1] == play(Echo(), 1)[1]).all()


def test_an_imposed_outcome_holds_for_one_step_and_not_past_a_reset():
    env = ActionSlip(Echo(), 0.0)
    env.reset()
    env.impose_outcome(0)
    assert [env.step(1)[4]["executed_action"] for _ in range(2)] == [-1, 1]
    env.impose_outcome(0)
    env.reset()
    assert env.step(1)[0] == 1


def test_it_can_be_rebuilt_from_its_spec():
    rebuilt = gymnasium.make(ActionSlip(gymnasium.make("CartPole-v1"), 0.2).spec)
    assert rebuilt.outcome_probabilities(0) == pytest.approx([0.8, 0.2])


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="Discrete"):
        ActionSlip(gymnasium.make("Pendulum-v1"))
    with pytest.raises(InputError, match="from 0 to 2"):
        ActionSlip(Echo()).impose_outcome(3)

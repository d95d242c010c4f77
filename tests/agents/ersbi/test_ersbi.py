from itertools import product

import numpy as np
import pytest

from drive_risk.agents.beliefs import TabularModels
from drive_risk.agents.ersbi import backwards_induction
from drive_risk.risk import Entropic, Mean, parse_risk


def worlds(probabilities, rewards):
    return TabularModels.from_dense(
        probabilities, rewards, np.eye(rewards.shape[1])[0], np.random.default_rng(0)
    )


@pytest.mark.parametrize("seed", range(5))
def test_one_world_gets_its_optimal_policy(seed):
    rng, states = np.random.default_rng(seed), np.arange(4)
    probabilities, rewards = rng.dirichlet(np.ones(5), (1, 4, 3)), rng.normal(size=(1, 4, 3))
    every_policy = [
        np.linalg.solve(np.eye(4) - 0.9 * probabilities[0, states, actions, :4], rewards[0, states, actions])
        for actions in product(range(3), repeat=4)
    ]
    plan = backwards_induction(worlds(probabilities, rewards), Entropic(-3), 0.9, 200)
    assert plan.values[0] == pytest.approx(np.max(every_policy, axis=0))


def gamble():
    """State 0 offers a sure 1, or state 1, whose actions pay (6, -2) in one world and (-2, 5) in another."""
    probabilities = np.zeros((2, 2, 2, 3))
    probabilities[..., 2] = 1
    probabilities[:, 0, 1] = [0, 1, 0]
    return worlds(probabilities, np.array([[[1.0, 0.0], [6.0, -2.0]], [[1.0, 0.0], [-2.0, 5.0]]]))


def test_all_worlds_share_one_policy():
    plan = backwards_induction(gamble(), Mean(), 1.0, 2)
    assert plan.values[:, 0] == pytest.approx([6, -2])  # each world's own optimum would give 6 and 5
    assert plan.scores[0] == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("risk", "score"),
    [
        ("entropic:-1", -np.log((np.exp(-6) + np.exp(2)) / 2)),
        ("cvar:0.75", (6 - 2 * 2) / 3),
        ("entropic:-1e4", -2),
    ],
)
def test_averse_measures_take_the_sure_reward(risk, score):
    plan = backwards_induction(gamble(), parse_risk(risk), 1.0, 2)
    assert plan.scores[0] == pytest.approx([1, score], abs=1e-3)
    assert plan.values[:, 0] == pytest.approx([1, 1])


def test_a_given_policy_is_evaluated_in_each_world():
    plan = backwards_induction(gamble(), Mean(), 0.5, 2, np.array([[0.5, 0.5], [0.0, 1.0]]))
    assert plan.values[:, 0] == pytest.approx([0.5 - 0.25 * 2, 0.5 + 0.25 * 5])

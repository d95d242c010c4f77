import gymnasium
import numpy as np
import pytest

from drive_risk import BBI
from drive_risk.agents.bbi.induction import draw_from_fit, inferential_induction, model_weights
from drive_risk.agents.beliefs import TabularModels
from drive_risk.errors import InputError
from drive_risk.risk import CVaR, Mean


def test_weights_follow_the_papers_likelihood():
    weights = model_weights(np.array([[0.0, 1e6], [2.0, 1e6]]), np.array([[0.0, 0.0], [2.0, 6.0]]), sigma=2.0)
    first, second = 1 + np.exp(-0.5), np.exp(-0.5) + np.exp(-2)
    assert weights[:, 0] == pytest.approx(np.array([first, second]) / (first + second))
    assert weights[:, 1] == pytest.approx([0, 1])  # far from every world, the nearest takes all


@pytest.mark.parametrize("n_states", [2, 25])  # fewer and more states than draws
def test_draws_have_the_weighted_mean_and_covariance(n_states):
    rng = np.random.default_rng(0)
    backups, masses = rng.normal(size=(3, n_states, 20)), rng.dirichlet(np.full(60, 0.3)).reshape(3, 20)
    points = np.hstack(list(backups))
    draws = [draw_from_fit(backups, masses, rng) for _ in range(1000)]
    assert draws[0].mean(1) == pytest.approx(points @ masses.ravel())
    expected = np.cov(points, aweights=masses.ravel(), ddof=0)
    assert np.mean([np.cov(draw) for draw in draws], axis=0) == pytest.approx(expected, abs=0.06)


def two_worlds():
    """One state. Action 0 pays 1 in one world and -1 in the other; action 1 pays -0.2 in both."""
    stay = np.tile([1.0, 0.0], (2, 1, 2, 1))
    return TabularModels.from_dense(
        stay, np.array([[[1, -0.2]], [[-1, -0.2]]]), np.ones(1), np.random.default_rng(0)
    )


@pytest.mark.parametrize(("sigma", "spread"), [(None, 4.0), (0.01, 13.37)])
def test_tying_values_to_worlds_keeps_uncertainty_that_the_mean_field_loses(sigma, spread):
    # The true values are 16 and -16. Per stage the variance v grows by 1 if the reward is independent of the
    # draw, and by 1 + 2 sqrt(2 v / pi) if it has the draw's sign.
    rng, first_action = np.random.default_rng(0), np.array([[1.0, 0.0]])
    plan = inferential_induction(two_worlds(), Mean(), 1.0, 16, 20_000, sigma, rng, first_action)
    assert plan.values.std() == pytest.approx(spread, rel=0.05)
    assert plan.q_values[:, 0, 0] == pytest.approx([16, -16])


@pytest.mark.parametrize(("risk", "action"), [(Mean(), 0), (CVaR(0.3), 1)])
def test_planning_applies_the_measure_to_the_value_posterior(risk, action):
    plan = inferential_induction(two_worlds(), risk, 1.0, 5, 500, 0.01, np.random.default_rng(0))
    assert plan.scores.argmax() == action


@pytest.mark.parametrize(
    ("settings", "message"), [({"n_values": 10**6}, "over the limit"), ({"bandwidth": 0}, "positive")]
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        BBI("MlpPolicy", gymnasium.make("drive_risk/NChain-v0"), **settings)

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from scipy import stats

from drive_risk.agents.beliefs import DiscreteBelief, TabularModels, Transitions
from drive_risk.errors import InputError


def steps(*rows):
    """Each row is (state, action, reward, next state, terminated)."""
    return Transitions(*map(np.array, zip(*rows, strict=True)), starts=np.arange(len(rows)) == 0)


def first_row(models):
    """Every world's probabilities [N, S + 1] after action 0 in state 0."""
    rows = models.transitions[:: models.n_states * models.n_actions].tocoo()
    dense = np.zeros((models.n_models, models.n_states + 1))
    np.add.at(dense, (rows.row, rows.col % (models.n_states + 1)), rows.data)
    return dense


def test_rewards_follow_the_normal_gamma_posterior():
    belief = DiscreteBelief(Discrete(2), Discrete(1), reward_prior=(1, 2, 3, 4))
    belief.update(steps((0, 0, 2.0, 0, False)))
    belief.update(steps((0, 0, 3.0, 0, False), (0, 0, 7.0, 0, False)))
    # Three rewards with mean 4 and squared deviations 14: the rate is 4 + 14 / 2 + 2 * 3 * 3^2 / (2 * 5).
    assert (
        pytest.approx(np.array([[2.8, 5, 4.5, 16.4], [1, 2, 3, 4]]))
        == np.array(belief.reward_posterior())[..., 0].T
    )
    drawn = belief.sample(5000, np.random.default_rng(0)).rewards[:, 0, 0]
    assert stats.kstest(drawn, stats.t(9, 2.8, np.sqrt(16.4 / (4.5 * 5))).cdf).pvalue > 0.01


@pytest.mark.parametrize("n_states", [4, 40])  # enumerated and stick-breaking draws of the prior
def test_transitions_follow_the_dirichlet_posterior(n_states):
    belief = DiscreteBelief(Discrete(n_states), Discrete(1), transition_prior=2.0)
    belief.update(steps(*[(0, 0, 0.0, following, False) for following in (1, 1, 0)]))
    drawn, each = first_row(belief.sample(4000, np.random.default_rng(0))), 2 / n_states
    assert drawn.sum(1) == pytest.approx(1)
    assert not drawn[:, -1].any()
    assert stats.kstest(drawn[:, 1], stats.beta(2 + each, 3 - each).cdf).pvalue > 0.01
    upper_half = drawn[:, n_states // 2 :].sum(1)
    assert (upper_half.mean(), upper_half.var()) == pytest.approx(stats.beta(1, 4).stats(), rel=0.08)


@pytest.mark.parametrize("n_states", [3, 40])
def test_a_terminal_state_is_worth_nothing_and_is_never_continued_from(n_states):
    belief = DiscreteBelief(Discrete(n_states), Discrete(1))
    belief.update(steps(*[(0, 0, 1.0, 2, True)] * 500))
    models = belief.sample(50, np.random.default_rng(0))
    assert not first_row(models)[:, 2].any()
    assert models.evaluate(np.ones((n_states, 1)), 0.99, 100)[:, 0] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_the_posterior_ignores_order_and_batching(seed):
    rng = np.random.default_rng(seed)
    rows = [
        (*rng.integers(3, size=2), 1e6 + rng.normal(), rng.integers(3), rng.random() < 0.2) for _ in range(60)
    ]
    whole, pieces = (DiscreteBelief(Discrete(3), Discrete(3)) for _ in range(2))
    whole.update(steps(*rows))
    for part in np.split(rng.permutation(60), [1, rng.integers(2, 59)]):
        pieces.update(steps(*[rows[i] for i in part]))
    for name in ("edges", "edge_counts", "visits", "reward_means", "reward_squares", "end_counts"):
        assert getattr(pieces, name) == pytest.approx(getattr(whole, name), abs=1e-6, rel=0)


def test_imagined_episodes_earn_each_worlds_value():
    rng = np.random.default_rng(0)
    probabilities, rewards = rng.dirichlet(np.ones(4), (2, 3, 2)), rng.normal(size=(2, 3, 2))
    models = TabularModels.from_dense(probabilities, rewards, np.array([0.0, 1.0, 0.0]), rng)
    exact = np.linalg.solve(np.eye(3) - probabilities[:, :, 1, :3], rewards[:, :, 1, None])[..., 0]
    assert models.evaluate(np.tile([0, 1], (3, 1)), 1.0, 500) == pytest.approx(exact)
    running, returns = np.arange(40_000), np.zeros(40_000)
    models.reset(running % 2)
    while len(running):
        _, paid, ended = models.step(running, np.ones_like(running))
        returns[running] += paid
        running = running[~ended]
    assert returns.reshape(-1, 2).mean(0) == pytest.approx(exact[:, 1], abs=0.08)


def test_thousands_of_states_stay_sparse():
    belief = DiscreteBelief(Discrete(20_000), Discrete(3))
    assert belief.sample(2, np.random.default_rng(0)).transitions.nnz <= 2 * 20_000 * 3 * 10


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="over the limit"):
        DiscreteBelief(Discrete(10**12), Discrete(2))
    with pytest.raises(InputError, match="reward_prior"):
        DiscreteBelief(Discrete(2), Discrete(2), reward_prior=(0, 1, 0, 1))
    with pytest.raises(InputError, match="transition_prior"):
        DiscreteBelief(Discrete(2), Discrete(2), transition_prior=0)
    with pytest.raises(InputError, match="not finite"):
        DiscreteBelief(Discrete(2), Discrete(2)).update(steps((0, 0, np.nan, 0, False)))

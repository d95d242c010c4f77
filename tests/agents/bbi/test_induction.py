import gymnasium
import numpy as np
import pytest

from drive_risk import BBI
from drive_risk.agents.bbi.induction import inferential_induction, model_weights, resample
from drive_risk.agents.beliefs import TabularModels, Transitions
from drive_risk.errors import InputError
from drive_risk.risk import CVaR, Mean


def test_weights_follow_the_papers_likelihood():
    weights = model_weights(np.array([[0.0, 1e6], [2.0, 1e6]]), np.array([[0.0, 0.0], [2.0, 6.0]]), sigma=2.0)
    first, second = 1 + np.exp(-0.5), np.exp(-0.5) + np.exp(-2)
    assert weights[:, 0] == pytest.approx(np.array([first, second]) / (first + second))
    assert weights[:, 1] == pytest.approx([0, 1])  # far from every world, the nearest takes all


def test_resampling_gives_each_world_its_share_to_within_one_draw_and_each_pair_its_mass():
    rng = np.random.default_rng(0)
    names, masses = np.arange(60).reshape(3, 1, 20), rng.dirichlet(np.full(60, 0.3)).reshape(3, 20)
    counts = np.array([np.bincount(resample(names, masses, rng)[0], minlength=60) for _ in range(2000)])
    assert (abs(counts.reshape(-1, 3, 20).sum(2) - 20 * masses.sum(1)) < 1).all()
    assert counts.mean(0) == pytest.approx(20 * masses.ravel(), abs=0.04)


def test_the_posterior_has_the_spread_of_many_worlds_on_another_task():
    env, rng, rows = gymnasium.make("FrozenLake-v1"), np.random.default_rng(0), []
    state, ended = env.reset(seed=0)[0], True
    for action in rng.integers(4, size=300).tolist():
        following, reward, terminated, *_ = env.step(action)
        rows.append((state, action, reward, following, terminated, ended))
        state, ended = env.reset()[0] if terminated else following, terminated
    policy, ratios = np.full((16, 4), 0.25), []
    for seed in range(10):
        model = BBI("MlpPolicy", env, horizon=30, seed=seed)
        model.belief.update(Transitions(*map(np.array, zip(*rows, strict=True))))
        truth = model.belief.sample(300, rng).evaluate(policy, model.gamma, model.horizon)[:, 0]
        ratios.append(model.value_posterior(policy)[0].std() / truth.std())
    assert 1 / 1.5 < np.mean(ratios) < 1.5


def two_worlds():
    """One state. Action 0 pays 1 in one world and -1 in the other; action 1 pays -0.2 in both."""
    stay = np.tile([1.0, 0.0], (2, 1, 2, 1))
    return TabularModels.from_dense(
        stay, np.array([[[1, -0.2]], [[-1, -0.2]]]), np.ones(1), np.random.default_rng(0)
    )


@pytest.mark.parametrize(("sigma", "spread"), [(None, 4.0), (0.01, 16.0)])
def test_tying_values_to_worlds_keeps_uncertainty_that_the_mean_field_loses(sigma, spread):
    # The true values are 16 and -16. The variance grows by only 1 a stage if the reward is independent of the
    # draw.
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

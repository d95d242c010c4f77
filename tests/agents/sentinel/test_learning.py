"""Small tasks with exact answers, each of which a particular mistake in the learner would fail."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from drive_risk import Sentinel

NEUTRAL = {"aleatory_risk": "mean", "epistemic_risk": "mean"}


class Chain(gym.Env):
    """Visits states 0 to length - 1 and ends. `pay(rng, state, action)` gives the rewards."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, length, pay, n_states=None):
        self.length, self.pay = length, pay
        self.observation_space = gym.spaces.Discrete(n_states or length)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        reward = self.pay(self.np_random, self.state, action)
        self.state += 1
        return self.state % self.length, float(reward), self.state == self.length, False, {}


def train(make, steps, n_envs=16, wrap=lambda env: env, **settings):
    defaults = {
        "learning_rate": lambda left: 1e-2 * left,
        "exploration_final_eps": 1.0,
        "transitions_per_update": 16,
        "target_update_interval": 320,
        "policy_kwargs": {"net_arch": [32, 32]},
    }
    env = wrap(DummyVecEnv([make] * n_envs))
    return Sentinel("MlpPolicy", env, seed=0, device="cpu", **defaults | settings).learn(steps)


def gamble(rng, state, action):
    """Action 0 pays 1. Action 1 pays 4, or -4 one time in five: a mean of 2.4 and a CVaR(0.25) of -2.4."""
    return 1 if action == 0 else -4 if rng.random() < 0.2 else 4


def test_it_learns_the_two_humps_of_the_thesis():
    def pay(rng, state, action):
        return rng.normal(rng.choice([0.95, 1.0]), 0.006) if action == 0 else rng.normal(0.975, 0.01)

    atoms, probs = train(lambda: Chain(1, pay), 6000).return_distribution(np.array(0))
    edges = atoms + (atoms[1] - atoms[0]) / 2
    humps = (stats.norm.cdf(edges, 0.95, 0.006) + stats.norm.cdf(edges, 1.0, 0.006)) / 2
    learned = probs.mean(1).cumsum(-1)
    assert np.abs(learned - [humps, stats.norm.cdf(edges, 0.975, 0.01)]).max() < 0.04


@pytest.mark.parametrize("n_steps", [1, 3])
def test_it_bootstraps_along_a_chain_off_policy_and_finds_its_own_range(n_steps):
    model = train(lambda: Chain(6, lambda rng, state, action: 100 * action), 9000, gamma=0.9, n_steps=n_steps)
    best = np.array([100 * (1 - 0.9 ** (6 - state)) / 0.1 for state in range(6)])
    assert model.action_risks(np.arange(6)).mean == pytest.approx(np.stack([best - 100, best], 1), abs=12)


def test_a_time_limit_is_bootstrapped_through():
    class Endless(Chain):
        def step(self, action):
            return 0, -1.0, False, False, {}

    model = train(lambda: gym.wrappers.TimeLimit(Endless(1, None), 2), 8000, gamma=0.75, n_steps=3)
    assert model.action_risks(np.array(0)).mean == pytest.approx([-4, -4], abs=0.1)


def test_one_model_takes_the_risky_arm_on_the_mean_and_the_safe_arm_on_cvar():
    model = train(lambda: Chain(1, gamble), 5000, **NEUTRAL)
    assert model.predict(np.array(0), deterministic=True)[0] == 1
    model.set_risk(aleatory="cvar:0.25", epistemic="cvar:0.25")
    assert model.predict(np.array(0), deterministic=True)[0] == 0
    risks = model.action_risks(np.array(0))
    assert risks.mean == pytest.approx([1, 2.4], abs=0.2)
    assert risks.aleatory == pytest.approx([1, -2.4], abs=0.6)
    assert (risks.epistemic <= risks.mean).all() and (risks.score <= risks.aleatory).all()


@pytest.mark.parametrize(("target", "value"), [(None, 1), ("mean", 2.4)])
def test_targets_follow_the_acting_measure_unless_given_their_own(target, value):
    def pay(rng, state, action):
        return gamble(rng, state, action) if state else 0

    model = train(lambda: Chain(2, pay), 5000, gamma=1.0, target_aleatory_risk=target)
    assert model.action_risks(np.array(0)).mean == pytest.approx([value, value], abs=0.3)
    assert model.predict(np.array(1), deterministic=True)[0] == 0


def test_members_disagree_more_on_unseen_states():
    def pay(rng, state, action):
        return rng.normal(state % 2 + action, 0.1)

    model = train(lambda: Chain(4, pay, n_states=12), 5000, gamma=0.0)
    risks = model.action_risks(np.arange(12))
    doubt = (risks.mean - risks.epistemic).mean(1)
    assert doubt[4:].mean() > 3 * doubt[:4].mean()
    spread = model.disagreement(np.arange(12))
    assert spread[4:].mean() > 3 * spread[:4].mean()


def test_a_member_learns_only_from_its_own_transitions():
    model = train(lambda: Chain(1, lambda *_: 0), 256, learning_starts=1000, v_min=-1, v_max=1, n_members=2)
    buffer = model.replay_buffer
    buffer.rewards[:] = np.where(buffer.masks[..., 0], 1, -1)
    buffer.masks[..., 1] = ~buffer.masks[..., 0]
    model._current_progress_remaining = 1
    model.train(60, 64)
    atoms, probs = model.return_distribution(np.array(0))
    assert probs @ atoms == pytest.approx(np.array([[1, -1], [1, -1]]), abs=0.02)


def rare_crash(rng, state, action):
    return -50 if rng.random() < 0.01 else 1


def test_a_rare_crash_widens_the_range_even_under_reward_normalisation():
    model = train(lambda: gym.wrappers.FlattenObservation(Chain(1, rare_crash)), 5000, wrap=VecNormalize)
    atoms, probs = model.return_distribution(np.zeros(1))
    assert atoms[0] == pytest.approx(-50) and atoms[-1] == pytest.approx(1, abs=0.01)
    assert probs[..., 0].mean() == pytest.approx(0.01, abs=0.005)


def test_a_fixed_range_that_clips_says_so_once():
    with pytest.warns(UserWarning, match="clipped.*at least -50") as caught:
        model = train(lambda: Chain(1, rare_crash), 1000, v_min=-2, v_max=2)
    assert len(caught) == 1 and model.q_net.atoms[0] == -2


@pytest.mark.parametrize("n_envs", [1, 1024])
def test_the_defaults_learn_with_few_envs_or_many(n_envs):
    env = DummyVecEnv([lambda: Chain(3, lambda rng, state, action: action == state % 2)] * n_envs)
    model = Sentinel("MlpPolicy", env, seed=0, device="cpu")
    model.learn(model.learning_starts + 3072)
    assert model._n_updates == pytest.approx(3072 / 8, abs=2)
    assert model.predict(np.arange(3), deterministic=True)[0].tolist() == [0, 1, 0]


def test_learning_acts_on_the_mean_first_and_on_risk_later():
    model = train(lambda: Chain(1, gamble), 4000, exploration_final_eps=0.05, neutral_fraction=0.7)
    gambles = model.replay_buffer.actions[: model.replay_buffer.pos].flatten()
    assert gambles[2000:2700].mean() > 0.9 and gambles[3000:].mean() < 0.1

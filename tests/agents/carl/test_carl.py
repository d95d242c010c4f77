import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import TransformReward
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv

from drive_risk import CARL
from drive_risk.envs.toys.gridworld_exact import exact_cvar
from drive_risk.envs.toys.gridworld_vec import GridworldVecEnv
from drive_risk.errors import InputError
from drive_risk.wrappers import ActionSlip


class Gamble(gymnasium.Env):
    """Action 0 pays 0.3. Action 1 pays 1, or −1 with probability 0.1: CVaR 1 − 0.2·budget, down to −1."""

    observation_space, action_space, n_outcomes = spaces.Discrete(1), spaces.Discrete(2), 2
    odds, imposed = (0.9, 0.1), None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def outcome_probabilities(self, action):
        return self.odds

    def impose_outcome(self, outcome):
        self.imposed = outcome

    def step(self, action):
        lost = self.np_random.random() < 0.1 if self.imposed is None else self.imposed
        return 0, (1.0 - 2 * lost) if action else 0.3, True, False, {}


class Endless(Gamble):
    """Pays −1 at every step and is cut off each time: worth 1 / (1 − gamma) to the antagonist."""

    def step(self, action):
        return 0, -1.0, False, True, {}


def situation(action, budget):
    fields = {"observation/": 0, "action": action, "probabilities": Gamble.odds, "budget": [float(budget)]}
    return {key: np.array([value]) for key, value in fields.items()}


@pytest.mark.parametrize(("budget", "action"), [(1, 1), (2, 1), (8, 0)])
def test_it_gambles_only_while_that_has_the_better_cvar(budget, action):
    model = CARL("MlpPolicy", make_vec_env(Gamble, 32), n_steps=8, budget=budget, seed=0).learn(5000)
    assert model.predict(0, deterministic=True)[0] == action
    if budget > 1:
        assert model.antagonist.perturb(situation(1, budget))[0, 1] == pytest.approx(budget)


def test_the_antagonist_bootstraps_at_a_time_limit():
    model = CARL("MlpPolicy", make_vec_env(Endless, 2), 3e-3, n_steps=8, gamma=0.5, budget=1.01, seed=0)
    assert model.learn(320).antagonist.value(situation(0, 1.01)).item() == pytest.approx(2, abs=0.1)


def test_it_gives_the_lava_a_wide_berth_and_no_episode_exceeds_the_budget():
    ratios = []

    def note(local, _):
        ratios.extend(local["infos"][slot]["likelihood_ratio"] for slot in np.flatnonzero(local["dones"]))
        return True

    model = CARL("MlpPolicy", GridworldVecEnv(128), budget=100, seed=0).learn(300_000, note)
    # The risk-neutral optimum scores −0.48 at this level.
    assert exact_cvar(model.predict(np.arange(70), deterministic=True)[0], 0.01) > -0.2
    assert 99 < max(ratios) <= 100 * (1 + 1e-12)


def optimiser_steps(player):
    return max((int(state["step"]) for state in player.policy.optimizer.state.values()), default=0)


@pytest.mark.parametrize("antagonist_steps", [1, 2, 3])
def test_the_antagonist_takes_that_many_times_the_protagonists_optimiser_steps(antagonist_steps):
    model = CARL("MlpPolicy", GridworldVecEnv(4), n_steps=12, n_epochs=2, antagonist_steps=antagonist_steps)
    model.learn(96)
    assert (model._n_updates, model.antagonist._n_updates) == (4, 4 * antagonist_steps)
    assert optimiser_steps(model) == 2 * 2 * 4  # rollouts x epochs x minibatches
    assert optimiser_steps(model.antagonist) == antagonist_steps * optimiser_steps(model)


def test_in_the_warmup_penalties_grow_and_the_antagonist_waits():
    seen = {}

    def note(variables, _):
        model, last = variables["self"], variables["rewards"][variables["dones"]]
        seen.setdefault(model._n_updates, set()).update(last.round(4).tolist())
        return True

    env = DummyVecEnv([lambda: TransformReward(Gamble(), lambda reward: -4 if reward < 0 else 1)])
    model = CARL("MlpPolicy", env, 0.0, n_steps=200, n_epochs=1, penalty_warmup=0.75, seed=0).learn(800, note)
    assert [min(rewards) for rewards in seen.values()] == pytest.approx([0, -4 / 9, -16 / 9, -4], abs=1e-3)
    assert all(max(rewards) == 1 for rewards in seen.values())
    assert optimiser_steps(model.antagonist) == 8


def test_both_players_are_saved_and_learn_on(tmp_path):
    def cartpole():
        return ActionSlip(gymnasium.make("CartPole-v1"))

    model = CARL("MlpPolicy", cartpole(), n_steps=16, budget=7, antagonist_steps=4, seed=0).learn(32)
    model.save(tmp_path / "model")
    loaded = CARL.load(tmp_path / "model")
    assert (loaded.budget, loaded.antagonist_steps) == (7, 4)
    before = model.antagonist.policy.state_dict()
    torch.testing.assert_close(loaded.antagonist.policy.state_dict(), before)
    loaded.set_env(cartpole())
    loaded.learn(16, reset_num_timesteps=False)
    assert not torch.equal(loaded.antagonist.policy.actor[0].weight, before["actor.0.weight"])
    with pytest.raises(InputError, match="upgrade"):
        CARL.load(tmp_path / "model", format_version=2)


def test_without_the_protocol_only_a_budget_of_one_works():
    with pytest.raises(InputError, match="ActionSlip"):
        CARL("MlpPolicy", "CartPole-v1")
    assert CARL("MlpPolicy", "CartPole-v1", n_steps=16, budget=1).learn(16).num_timesteps == 16


def test_odds_that_are_no_distribution_are_refused():
    env = Gamble()
    env.odds = (0.9, 0.2)
    with pytest.raises(InputError, match="sum to 1"):
        CARL("MlpPolicy", env, n_steps=8).learn(8)


@pytest.mark.parametrize(
    "setting",
    [
        {"budget": 0.04},
        {"budget": float("nan")},
        {"budget": "25"},
        {"antagonist_steps": 0},
        {"penalty_warmup": 2},
        {"batch_size": 1},
    ],
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        CARL("MlpPolicy", GridworldVecEnv(2), **setting)

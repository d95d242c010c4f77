import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv

from drive_risk import make_vec_env as make_our_vec_env
from drive_risk.errors import InputError
from drive_risk.wrappers.collision_budget import CollisionBudget, RateOutOfReach


class Dare(gymnasium.Env):
    """One step: action 1 pays `prize` and crashes with probability 0.4; action 0 pays nothing."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, prize=1.0):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.prize * action, True, False, {"crashed": self.np_random.random() < 0.4 * action}


def dares(rate, patience, prize=1.0):
    venv = CollisionBudget(DummyVecEnv([lambda: Dare(prize)] * 16), rate, patience)
    venv.seed(0)
    venv.reset()
    return venv


@pytest.mark.parametrize("prize", [1.0, 1000.0])
def test_the_penalty_settles_where_a_responsive_driver_meets_the_rate(prize):
    # This driver dares with probability 1 / (1 + penalty / prize), so 10% of collisions needs 3 prizes.
    venv, rng, penalties = dares(0.1, 300, prize), np.random.default_rng(0), []
    for _ in range(700):
        venv.step((rng.random(16) < 1 / (1 + venv.penalty / prize)).astype(int))
        penalties.append(venv.penalty / prize)
    assert np.mean(penalties[250:]) == pytest.approx(3, rel=0.15)
    assert not venv.out_of_reach


def test_ppo_ends_near_the_rate_while_its_logged_returns_stay_the_envs_own():
    venv, finals = CollisionBudget(make_vec_env(Dare, 32, seed=0), rate=0.1, patience=1500), []
    model = PPO("MlpPolicy", venv, 3e-3, 4, 128, 2, normalize_advantage=False, ent_coef=0.5, seed=0)
    model.learn(16_000, lambda local, _: finals.extend(local["infos"]) or True)
    assert np.mean([info["crashed"] for info in finals[-8000:]]) == pytest.approx(0.1, abs=0.025)
    assert {info["episode"]["r"] for info in finals} == {0, 1}


def test_only_crashes_are_penalised_and_a_slack_budget_changes_nothing():
    tight, slack = dares(0.1, 100), dares(0.9, 1e9)
    for _ in range(10):
        _, rewards, _, infos = tight.step(np.ones(16, int))
        assert rewards == pytest.approx([1 - info["crashed"] * info["collision_penalty"] for info in infos])
        assert slack.step(np.ones(16, int))[1] == pytest.approx(1)
    assert tight.penalty > 1
    assert slack.penalty == 0
    assert "not met yet" in tight.summary()
    assert "is met" in slack.summary()


def test_it_says_once_that_a_rate_is_out_of_reach():
    venv = dares(0.05, 100)
    with pytest.warns(RateOutOfReach, match="5.00% is out of reach") as caught:
        for _ in range(60):
            venv.step(np.ones(16, int))
    assert len(caught) == 1
    assert venv.penalty == pytest.approx(100)
    # The ratio of penalty to prize is still 100, at a size that a Huber loss does not ignore.
    assert np.unique(venv.step(np.ones(16, int))[1]) == pytest.approx([0.06 - 6, 0.06])


def test_its_state_survives_json():
    venv, fresh = dares(0.1, 100), dares(0.1, 100)
    for _ in range(10):
        venv.step(np.ones(16, int))
    fresh.load_state_dict(json.loads(json.dumps(venv.state_dict())))
    assert (fresh.penalty, fresh.summary()) == (venv.penalty, venv.summary())
    with pytest.raises(InputError, match="upgrade"):
        fresh.load_state_dict(venv.state_dict() | {"version": 2})


def test_bad_input_is_refused():
    for rate in (0, 3, float("nan"), "1%"):
        with pytest.raises(InputError, match="rate"):
            dares(rate, 100)
    with pytest.raises(InputError, match="VecEnv"):
        CollisionBudget(Dare())
    venv = CollisionBudget(make_vec_env("CartPole-v1"))
    venv.reset()
    with pytest.raises(InputError, match="crashed"):
        for _ in range(50):
            venv.step(np.zeros(1, int))


@pytest.mark.parametrize("plain", [False, True])
def test_a_trip_over_the_grass_counts_as_a_collision(plain):
    config = {"action": {"type": "ContinuousAction"}, "vehicles_count": 0, "lanes_count": 1, "duration": 5}
    made = (
        DummyVecEnv([lambda: gymnasium.make("highway-fast-v0", config=config)])
        if plain
        else make_our_vec_env("highway-fast-v0", config=config)
    )
    venv = CollisionBudget(made, rate=0.1, patience=1)
    venv.reset()
    for steering in (0.03, -0.03, -0.03, 0.03, 0):
        *_, infos = venv.step(np.array([[0, steering]]))
    assert (infos[0]["crashed"], infos[0]["rewards"]["on_road_reward"], venv.recent_rate) == (False, 1, 1)
    for _ in range(5):
        venv.step(np.zeros((1, 2)))
    assert venv.recent_rate == 0.5
    assert venv.penalty > 0


class Junction(Dare):
    """To refuse the dare is to time out."""

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"outcome": "collision" if info["crashed"] else ["timeout", "success"][action]}


def test_giving_up_costs_what_an_attempt_does_on_average():
    venv, actions, charges = CollisionBudget(DummyVecEnv([Junction] * 16), 0.02, 500), np.arange(16) % 2, []
    venv.seed(0)
    venv.reset()
    for _ in range(60):
        _, rewards, _, infos = venv.step(actions)
        charges.append((actions - rewards) / (infos[0]["collision_penalty"] or 1))
    assert np.reshape(charges[20:], (-1, 2)).mean(0) == pytest.approx([0.4, 0.4], abs=0.06)

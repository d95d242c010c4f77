import itertools
import json

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

from drive_risk import Sentinel
from drive_risk.errors import InputError
from drive_risk.wrappers import StaticCVaR
from drive_risk.wrappers.threshold import TIE_BREAK

SAFE, GAMBLE = 0, 1
ALPHA = 0.5


class TwoStages(gym.Env):
    """Luck pays 0 or 4. Then the agent takes a sure 0, or a fair gamble between -2 and 6."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stage = 0
        return 0, {}

    def step(self, action):
        heads, self.stage = self.np_random.random() < 0.5, self.stage + 1
        if self.stage == 1:
            return 1, 4.0 * heads, False, False, {}
        return 0, (6.0 if heads else -2.0) * action, True, False, {}


def two_stages(n_envs=16):
    return VecMonitor(DummyVecEnv([TwoStages] * n_envs))


def exact_cvar(plan):
    """The mean of the worst two of the four equally likely returns; `plan` answers a luck of 0 and of 4."""
    returns = [luck + prize * action for luck, action in zip((0, 4), plan, strict=True) for prize in (-2, 6)]
    return np.mean(sorted(returns)[:2])


def plan_of(model, observer):
    both = np.arange(2)
    observer(np.zeros(2, dtype=int), np.zeros(2), np.ones(2, dtype=bool), both)
    shown = observer(np.ones(2, dtype=int), np.array([0.0, 4.0]), np.zeros(2, dtype=bool), both)
    return tuple(model.predict(shown, deterministic=True)[0])


def sentinel(**settings):
    return Sentinel(
        "MlpPolicy",
        two_stages(),
        learning_rate=lambda left: 5e-3 * left,
        aleatory_risk=f"cvar:{ALPHA}",
        gamma=1.0,
        transitions_per_update=16,
        seed=0,
        device="cpu",
        **settings,
    )


def test_only_a_plan_that_remembers_its_luck_is_optimal():
    values = {plan: exact_cvar(plan) for plan in itertools.product((SAFE, GAMBLE), repeat=2)}
    assert values.pop((GAMBLE, SAFE)) == 1 and max(values.values()) == 0


def test_per_step_cvar_misses_the_optimum():
    model = sentinel().learn(3000)
    assert plan_of(model, model.observer(2)) == (SAFE, SAFE)


def test_static_sentinel_reaches_the_optimum_and_keeps_it_when_loaded(tmp_path):
    sentinel(objective="static").learn(12_000).save(tmp_path / "model")
    rebuilt = sentinel(objective="static")
    rebuilt.set_parameters(str(tmp_path / "model"))
    for model in (Sentinel.load(tmp_path / "model"), rebuilt):
        assert plan_of(model, model.observer(2)) == (GAMBLE, SAFE)
        with pytest.raises(InputError, match="must see its threshold"):
            model.predict(np.array([1, 1]))
    returns, _ = evaluate_policy(model, model.eval_env(two_stages()), 200, return_episode_rewards=True)
    assert set(returns) == {-2, 4, 6}


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (PPO, {"n_steps": 64, "batch_size": 256, "n_epochs": 4, "ent_coef": 0.02}),
        (DQN, {"train_freq": 1, "batch_size": 256, "target_update_interval": 320}),
    ],
)
def test_stock_algorithms_reach_the_optimum_under_the_wrapper(algorithm, settings):
    env = StaticCVaR(two_stages(), ALPHA)
    model = algorithm("MlpPolicy", env, lambda left: 5e-3 * left, gamma=1.0, seed=0, device="cpu", **settings)
    model.learn(20_000)
    restored = StaticCVaR(two_stages(1), ALPHA)
    restored.load_state_dict(json.loads(json.dumps(env.state_dict())))
    assert plan_of(model, restored.observer(2)) == (GAMBLE, SAFE)
    assert {episode["r"] for episode in model.ep_info_buffer} <= {-2, 0, 2, 4, 6, 10}


@pytest.mark.parametrize("gamma", [1.0, 0.8])
def test_rewards_add_up_to_the_shortfall_of_the_return(gamma):
    env = StaticCVaR(two_stages(32), ALPHA, gamma)
    env.search.best = start = 3.0
    env.seed(0)
    env.reset()
    actions = np.arange(32) % 2
    shown, first, _, _ = env.step(actions)
    _, second, _, infos = env.step(actions)
    luck = start - gamma * np.sinh(shown[:, -1])
    returns = luck + gamma * (np.array([info["episode"]["r"] for info in infos]) - luck)
    assert set(luck.round(4)) == {0, 4}
    expected = start - np.maximum(start - returns, 0) + TIE_BREAK * returns
    assert first + gamma * second == pytest.approx(expected, abs=1e-5)
    last = np.sinh([info["terminal_observation"][-1] for info in infos])
    assert last == pytest.approx((start - returns) / gamma**2, abs=1e-4)


def test_misuse_is_refused():
    with pytest.raises(InputError, match="worst fraction"):
        StaticCVaR(two_stages(1), 25)
    with pytest.raises(InputError, match="wraps a VecEnv"):
        StaticCVaR(TwoStages(), ALPHA)
    with pytest.raises(InputError, match="outside"):
        StaticCVaR(VecNormalize(two_stages(1), norm_obs=False), ALPHA)
    with pytest.raises(InputError, match="static objective needs"):
        Sentinel("MlpPolicy", two_stages(1), objective="static", aleatory_risk="wang:0.5")

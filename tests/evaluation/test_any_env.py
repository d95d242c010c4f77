"""`evaluate` on envs that are no scenario of ours."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from drive_risk import Evaluation, compare, evaluate, make_env, make_vec_env
from drive_risk.callbacks import SafetyEvalCallback
from drive_risk.envs.toys.gridworld_vec import GridworldVecEnv
from drive_risk.errors import InputError
from drive_risk.evaluation.audit import audit
from drive_risk.wrappers import SafetyMonitor

FASTER = 3


def lean(obs):
    return obs[:, 2] > 0


def faster(obs):
    return np.full(len(obs), FASTER)


class Dice(gym.Env):
    """Three steps that each cost the seed's remainder by 4. Remainder 3 crashes, and 0 succeeds."""

    observation_space = gym.spaces.Dict(
        a=gym.spaces.Discrete(9), b=gym.spaces.Tuple([gym.spaces.Discrete(2)])
    )
    action_space = gym.spaces.Dict(go=gym.spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        self.kind, self.steps = seed % 4, 0
        return {"a": 0, "b": (0,)}, {}

    def step(self, action):
        self.steps += 1
        info = {
            "cost": self.kind,
            "crashed": self.kind == 3 and self.steps == 2,
            "is_success": self.kind == 0,
        }
        return {"a": self.steps, "b": (1,)}, action["go"], self.steps == 3, False, info


def cart_pole():
    return gym.make("CartPole-v1")


@pytest.mark.parametrize("env", ["CartPole-v1", cart_pole, cart_pole(), DummyVecEnv([cart_pole] * 3)])
def test_cart_pole_has_returns_and_no_made_up_safety(env, tmp_path):
    plain, expected = cart_pole(), []
    for seed in range(40):
        obs, done = plain.reset(seed=seed)[0], False
        expected.append(0)
        while not done:
            obs, reward, done, _, _ = plain.step(int(obs[2] > 0))
            expected[-1] += reward
    result = evaluate(lean, env, episodes=40, seed=0)
    assert result.returns.tolist() == expected
    assert result.cvar(0.25).value == pytest.approx(np.sort(expected)[:10].mean())
    assert np.isfinite([result.mean_return.low, result.mean_return.high]).all()
    assert np.isnan([result.collision_rate.value, result.success_rate.value, result.mean_speed.value]).all()
    assert all("return" in key or "var_" in key for key in result.metrics)
    assert "CartPole-v1" in repr(result) and "collisions" not in repr(result)
    result.save(tmp_path)
    assert Evaluation.load(tmp_path).metrics == result.metrics


def test_costs_crashes_and_successes_are_read_where_an_env_tells_them(tmp_path):
    result = evaluate(lambda obs: [{"go": 1}] * len(obs["a"]), Dice, episodes=20, seed=0, batch_size=3)
    assert result.episodes["outcome"].tolist() == ["success", "timeout", "timeout", "collision"] * 5
    assert (result.collision_rate.value, result.success_rate.value, result.mean_cost.value) == (
        0.25,
        0.25,
        4.5,
    )
    assert "mean_speed" not in result.metrics and "offroad_rate" not in result.metrics
    result.save(tmp_path)
    assert Evaluation.load(tmp_path).metrics == result.metrics


def test_a_vec_env_of_any_kind():
    result = evaluate(lambda obs: np.zeros(len(obs), int), GridworldVecEnv(4), episodes=10)
    assert result.episodes["seed"].tolist() == list(range(10**6, 10**6 + 10)) and (result.returns < 0).all()


@pytest.mark.parametrize("make", [gym.make, make_env, lambda name: make_vec_env(name, 2)])
def test_a_driving_env_has_the_figures_of_its_scenario(make):
    given, named = (evaluate(faster, env, episodes=3) for env in (make("two-way-v0"), "two-way-v0"))
    pd.testing.assert_frame_equal(given.episodes, named.episodes, atol=1e-4)
    assert given.same_task(named) and given.scenario.config == named.scenario.config
    assert evaluate("reckless", make("two-way-v0"), episodes=1).same_task(named)


def test_a_configured_env_is_played_as_configured_and_left_as_it_was():
    env = gym.make("highway-fast-v0")
    env.unwrapped.configure({"duration": 2, "observation": {"type": "TimeToCollision"}})
    result = evaluate(lambda obs: np.full(len(obs), obs.ndim), env, episodes=2)
    assert result.episodes["length"].tolist() == [2, 2] and result.mean_speed.value < 23
    assert not {"step", "reset"} & vars(env.unwrapped).keys()


@pytest.mark.parametrize(
    "make", [make_env, lambda name: make_vec_env(name, 2), lambda name: gym.Wrapper(make_env(name))]
)
def test_only_a_bare_env_is_played_many_episodes_at_a_time_and_the_episodes_are_the_same(make):
    def counting(obs):
        rows.append(len(obs))
        return faster(obs)

    env, rows = make("merge-v0"), []
    result = evaluate(counting, env, episodes=20)
    assert max(rows) == (1 if isinstance(env, gym.Wrapper) else 20)
    pd.testing.assert_frame_equal(result.episodes, evaluate(faster, "merge-v0", episodes=20).episodes)


def test_a_reward_that_was_set_on_a_bare_env_is_the_one_evaluated():
    env = make_env("merge-v0")
    env.unwrapped._reward = lambda action: 2.0
    episodes = evaluate(faster, env, episodes=4).episodes
    assert (episodes["return"] == 2 * episodes["length"]).all()


def test_driving_figures_count_every_step_beneath_a_wrapper_that_repeats():
    plain = evaluate(faster, "overtaking", episodes=5).episodes
    skipping = evaluate(
        faster, gym.wrappers.MaxAndSkipObservation(make_env("overtaking"), 3), episodes=5
    ).episodes
    pd.testing.assert_frame_equal(plain.drop(columns="length"), skipping.drop(columns="length"))


def test_an_episode_that_a_wrapper_breaks_off_is_no_success():
    class Stopped(gym.Wrapper):
        def step(self, action):
            obs, reward, _, truncated, info = self.env.step(action)
            return obs, reward, True, truncated, info

    assert evaluate(faster, Stopped(make_env("highway")), episodes=3).timeout_rate.value == 1
    assert (
        evaluate(faster, gym.wrappers.TimeLimit(make_env("highway"), 1), episodes=3).success_rate.value == 1
    )


def monitored(env_id, **config):
    env = SafetyMonitor(gym.make(env_id, config={"duration": 1, "vehicles_count": 2} | config))
    for seed in range(2):
        env.reset(seed=seed)
        env.step(FASTER)
    return Evaluation(env.episodes)


def test_episodes_of_different_envs_are_not_paired(tmp_path):
    monitored("highway-fast-v0").save(tmp_path)
    first = Evaluation.load(tmp_path)
    assert compare(first, monitored("highway-fast-v0", screen_width=50)).episodes == 2
    for other in (monitored("highway-v0"), monitored("highway-fast-v0", lanes_count=2)):
        with pytest.raises(InputError, match="different"):
            compare(first, other)
    assert not evaluate(lean, cart_pole, episodes=1).same_task(
        evaluate(lean, lambda: gym.make("CartPole-v1", sutton_barto_reward=True), episodes=1)
    )


def test_an_audit_replays_the_wrappers_of_the_env():
    def make():
        return gym.wrappers.TransformAction(make_env("overtaking"), lambda action: FASTER, None)

    result = evaluate(lambda obs: np.full(len(obs), 4), make, episodes=4)
    counts = audit(lambda obs: np.full(len(obs), 4), result, steps=1).counts
    assert counts["same_length_and_return"] == counts["same_collisions"] == 2


def test_training_goes_on_in_an_env_that_was_evaluated():
    model = PPO("MlpPolicy", cart_pole(), n_steps=64).learn(64)
    evaluate(model, model.get_env(), episodes=2)
    assert model.learn(64, reset_num_timesteps=False).num_timesteps == 128


def test_the_callback_keeps_the_best_return_where_there_is_no_success():
    model, callback = PPO("MlpPolicy", cart_pole(), n_steps=64), SafetyEvalCallback(cart_pole, episodes=5)
    [point] = model.learn(64, callback) and callback.history
    assert point["score"] == point["mean_return"]["value"] and "collision_rate" not in point
    with pytest.raises(InputError, match="an env of its own"):
        model.learn(64, SafetyEvalCallback(model.get_env()))


@pytest.mark.parametrize(
    ("policy", "env", "options", "message"),
    [
        (lean, cart_pole, {"config": {"duration": 1}}, "for a scenario"),
        (lean, None, {}, "not NoneType"),
        (lean, lambda: 3, {}, "not int"),
        (lean, gym.make_vec("CartPole-v1", 2), {}, "not CartPoleVectorEnv"),
        (lean, lambda env=cart_pole(): env, {"batch_size": 2}, "same env twice"),  # noqa: B008
        (lambda obs: np.full(len(obs), 2), cart_pole, {}, "not in Discrete"),
        ("cautious", cart_pole, {}, "name the scenario"),
    ],
)
def test_mistakes_are_named(policy, env, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(policy, env, **options)


@pytest.mark.parametrize(
    ("name", "text"), [("metrics.json", '{"accuracy": 1}'), ("episodes.csv", "a,b\n1,2\n")]
)
def test_saving_replaces_only_an_evaluation(name, text, tmp_path):
    result = evaluate(lean, cart_pole, episodes=2)
    for _ in range(2):
        result.save(tmp_path / "ours")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="left as it is"):
        result.save(tmp_path)
    assert [path.read_text() for path in tmp_path.glob("*.*")] == [text]


def test_a_stored_result_names_a_strangers_module_only_on_trust(tmp_path):
    evaluate("reckless", "two-way-v0", episodes=1).save(tmp_path)
    path = tmp_path / "metrics.json"
    path.write_text(path.read_text().replace("highway_env.vehicle.behavior", "strangers_cars"))
    with pytest.raises(InputError, match="would import strangers_cars"):
        Evaluation.load(tmp_path)
    assert len(Evaluation.load(tmp_path, trust=True).episodes) == 1

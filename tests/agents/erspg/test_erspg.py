import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize

from drive_risk import ERSPG, make_env, make_vec_env
from drive_risk.agents.beliefs import Transitions
from drive_risk.errors import InputError
from drive_risk.wrappers import DrivingState


def toy(name):
    return Monitor(gymnasium.make(f"drive_risk/{name}-v0"))


def test_gp_beliefs_beat_stopping_at_once():
    model = ERSPG("MlpPolicy", toy("OptionStopping"), beta=-0.5, horizon=20, seed=0).learn(640)
    assert evaluate_policy(model, toy("OptionStopping"), 20)[0] > 3.9  # stopping at once earns 1
    assert model.num_timesteps == model.belief.n_seen[0] == 640
    assert model.imagined_timesteps > 10_000


@pytest.mark.parametrize("batching", [{}, {"batch_size": 1024, "n_epochs": 2}])
def test_aversion_prefers_the_known_action_until_data_settle_it(batching):
    def choice(trials, beta):
        """Action 0 is known to pay 1. Action 1 has paid 0 and 5 in turn."""
        actions, rewards = (
            np.repeat([0, 1], [200, trials]),
            np.append(np.ones(200), np.arange(trials) % 2 * 5),
        )
        states = np.zeros_like(actions)
        settings = {
            "n_models": 128,
            "n_episodes": 8,
            "horizon": 1,
            "gradient_steps": 30,
            "learning_rate": 0.02,
        }
        model = ERSPG(
            "MlpPolicy",
            toy("NChain"),
            beta=beta,
            policy_kwargs={"net_arch": []},
            seed=0,
            **settings,
            **batching,
        )
        model.belief.update(Transitions(states, actions, rewards, states, states > 0, states == 0))
        model.train()
        assert (model.num_timesteps, model.imagined_timesteps) == (0, 30 * 2 * 128 * 8)
        return model.predict(0, deterministic=True)[0]

    assert [choice(2, 0), choice(2, -2), choice(200, -2)] == [1, 0, 1]


def test_the_belief_suits_the_env():
    driving = make_vec_env("intersection", 2, n_threads=1)
    envs = [toy("NChain"), toy("OptionStopping"), driving, make_env("overtaking"), DrivingState(driving)]
    chosen = [ERSPG("MlpPolicy", env).belief_name for env in envs]
    assert chosen == ["discrete", "gp", "traffic", "traffic", "discrete"]


def test_a_traffic_belief_is_saved_and_imagines_without_an_env(tmp_path):
    settings = {"n_models": 2, "n_episodes": 1, "gradient_steps": 1, "seed": 0}
    belief = {"scenario": "intersection", "n_simulations": 256, "n_threads": 1}
    env = make_vec_env("intersection-aggressive", 4, n_threads=1)
    model = ERSPG("MlpPolicy", env, belief_kwargs=belief, **settings).learn(200)
    model.save(tmp_path / "model.zip")
    loaded = ERSPG.load(tmp_path / "model.zip")
    assert loaded.belief.scenario.name == "intersection"
    assert loaded.belief.intervals() == model.belief.intervals()
    assert loaded.belief.intervals()["speed"][0] > 1.1
    loaded.train()
    assert loaded.imagined_timesteps > model.imagined_timesteps


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match="remove the VecNormalize"):
        ERSPG("MlpPolicy", VecNormalize(make_vec_env("intersection", 2, n_threads=1)))
    with pytest.raises(InputError, match="make_vec_env"):
        ERSPG("MlpPolicy", toy("NChain"), belief="traffic")
    with pytest.raises(InputError, match="did you mean 'discrete'"):
        ERSPG("MlpPolicy", toy("NChain"), belief="discreet")
    with pytest.raises(InputError, match="at most"):
        ERSPG("MlpPolicy", toy("NChain"), n_episodes=10**6)
    with pytest.raises(InputError, match="Discrete actions"):
        ERSPG("MlpPolicy", gymnasium.make("Pendulum-v1"))

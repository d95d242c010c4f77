import warnings

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import DummyVecEnv

from drive_risk import Sentinel, make_vec_env
from drive_risk.callbacks import SafetyEvalCallback
from drive_risk.wrappers import CollisionBudget
from drive_risk.wrappers.parking import Parked, ParkingWatch

# A scenario, its action that brakes, one that keeps going, and what braking leads to.
ROADS = [("intersection", 0, 1, "ran out of time"), ("highway-fast-v0", 4, 3, "kept to the lowest speed")]


def venv(scenario):
    return make_vec_env(scenario, 32, seed=0, n_threads=1)


@pytest.mark.parametrize(("scenario", "brake", "go", "how"), ROADS)
def test_a_parked_policy_never_meets_a_budget(scenario, brake, go, how):
    env, restored = (CollisionBudget(venv(scenario), rate=0.9) for _ in range(2))
    env.reset()
    for _ in range(60):
        env.step(np.full(32, brake))
    restored.load_state_dict(env.state_dict())
    assert "is not met, since the policy is parked" in env.summary() and how in env.summary()
    assert restored.summary() == env.summary()
    for _ in range(90):
        env.step(np.full(32, go))
    assert "parked" not in env.summary()


@pytest.mark.parametrize(("scenario", "brake", "go", "how"), ROADS)
def test_sentinel_says_when_it_ends_parked(scenario, brake, go, how):
    def learn(action):
        greedy = {"exploration_initial_eps": 0, "exploration_final_eps": 0, "learning_starts": 0}
        model = Sentinel("MlpPolicy", venv(scenario), 0.0, gradient_steps=0, v_min=0, v_max=1, **greedy)
        model.q_net.head.bias.data.view(4, -1, model.n_atoms)[:, action, -1] = 100
        model.learn(32 * 31)

    with pytest.warns(Parked, match=how):
        learn(brake)
    with warnings.catch_warnings(action="error", category=Parked):
        learn(go)


@pytest.mark.parametrize(("scenario", "brake", "go", "how"), ROADS)
def test_the_callback_says_so_of_any_model(scenario, brake, go, how):
    def learn(action):
        model = DQN("MlpPolicy", venv(scenario), buffer_size=100)
        model.q_net.q_net[-1].bias.data[action] = 100
        model.learn(1, SafetyEvalCallback(scenario, episodes=30, n_threads=1))

    with pytest.warns(Parked, match=f"is parked: .* of 30 episodes {how}"):
        learn(brake)
    with warnings.catch_warnings(action="error", category=Parked):
        learn(go)


def test_plain_highway_env_shows_parking_too():
    config = {"duration": 1, "initial_vehicle_count": 1, "simulation_frequency": 2}
    env = DummyVecEnv([lambda: gym.make("intersection-v0", config=config)])
    watch = ParkingWatch(env)
    env.reset()
    for _ in range(20):
        *_, dones, infos = env.step(np.zeros(1, int))
        watch.step(infos, dones)
    assert watch.verdict() == "100% of 20 episodes ran out of time"

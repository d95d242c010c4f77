"""Time Sentinel's update against QR-DQN's, and its prediction against DQN's, on one thread.

python -m benchmarks.speed.sentinel
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import product

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import QRDQN
from stable_baselines3 import DQN

from drive_risk import Sentinel, VehicleEncoder

ROUNDS = 9


class Noise(gym.Env):
    """Observations and actions of a driving scenario's size, at no cost."""

    observation_space = gym.spaces.Box(-1, 1, (10, 15))

    def __init__(self, n_actions: int) -> None:
        self.action_space = gym.spaces.Discrete(n_actions)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        return self.observation_space.sample(), {}

    def step(self, action: int) -> tuple:
        return self.observation_space.sample(), np.random.normal(), np.random.random() < 0.1, False, {}


def microseconds(calls: list[Callable[[], object]], repeats: int) -> np.ndarray:
    """The median CPU time of each call, measured in turns so that all meet the same machine load."""
    times = np.empty((ROUNDS, len(calls)))
    for turn, index in np.ndindex(times.shape):
        start = time.process_time()
        for _ in range(repeats):
            calls[index]()
        times[turn, index] = (time.process_time() - start) / repeats
    return 1e6 * np.median(times, axis=0)


def warmed(algorithm: type, n_actions: int, **policy_kwargs: object) -> DQN:
    """A model with a filled buffer and a few updates behind it."""
    model = algorithm(
        "MlpPolicy", Noise(n_actions), policy_kwargs=policy_kwargs, learning_starts=1000, device="cpu"
    )
    return model.learn(1050)


def main() -> None:
    torch.set_num_threads(1)
    print("network, actions: update of Sentinel, QR-DQN (ratio); predict of Sentinel, DQN (ratio); in µs")
    networks = {
        "64-64, first shared": ({"net_arch": [64, 64]}, 1),
        "64-64, both shared": ({"net_arch": [64, 64]}, 2),
        "256-256, first shared": ({"net_arch": [256, 256]}, 1),
        "encoder and 128, shared": ({"net_arch": [128], "features_extractor_class": VehicleEncoder}, 1),
    }
    obs = Noise.observation_space.sample()
    for (name, (network, shared)), n_actions in product(networks.items(), (3, 5)):
        sentinel = warmed(Sentinel, n_actions, shared_layers=shared, **network)
        qrdqn, dqn = warmed(QRDQN, n_actions, n_quantiles=51, **network), warmed(DQN, n_actions, **network)
        update = microseconds([partial(model.train, 10, 256) for model in (sentinel, qrdqn)], 1) / 10
        predict = microseconds([partial(m.predict, obs, deterministic=True) for m in (sentinel, dqn)], 100)
        figures = (f"{ours:.0f}, {theirs:.0f} ({ours / theirs:.2f})" for ours, theirs in (update, predict))
        print(f"{name}, {n_actions}: {'; '.join(figures)}")


if __name__ == "__main__":
    main()

"""Two chains that punish an agent for not exploring. Neither ends; the registered ids cut them off."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from drive_risk.errors import InputError


class _Chain(gymnasium.Env):
    """A task given by tables [state, action] of successors and rewards. The two actions swap with `slip`."""

    def __init__(self, successors: np.ndarray, rewards: np.ndarray, slip: float) -> None:
        self.successors, self.rewards, self.slip = successors, rewards, slip
        self.observation_space = spaces.Discrete(len(successors))
        self.action_space = spaces.Discrete(2)
        self.state = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.state = 0
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        if action not in (0, 1):
            raise InputError(f"the action must be 0 or 1, not {action!r}")
        taken = int(action) ^ (self.np_random.random() < self.slip)
        reward = float(self.rewards[self.state, taken])
        self.state = int(self.successors[self.state, taken])
        return self.state, reward, False, False, {}


class NChain(_Chain):
    """Five states in a row, starting from the first.

    Action 0 moves forward, and pays 10 in the last state, where it stays. Action 1 pays 2 and returns to the
    start. With probability 0.2 the other action happens. Always going forward earns 3.677 a step.
    """

    def __init__(self) -> None:
        successors = np.array([[1, 0], [2, 0], [3, 0], [4, 0], [4, 0]])
        rewards = np.array([[0, 2], [0, 2], [0, 2], [0, 2], [10, 2]])
        super().__init__(successors, rewards, slip=0.2)


class DoubleLoop(_Chain):
    """Two loops of five steps through state 0, without chance.

    From state 0, action 0 enters states 1 to 4, where any action moves on and the lap pays 1. Action 1 enters
    states 5 to 8, where action 0 returns to the start unpaid and a full lap of action 1 pays 2: 0.4 a step.
    """

    def __init__(self) -> None:
        successors = np.array([[1, 5], [2, 2], [3, 3], [4, 4], [0, 0], [0, 6], [0, 7], [0, 8], [0, 0]])
        rewards = np.zeros((9, 2))
        rewards[4], rewards[8, 1] = 1, 2
        super().__init__(successors, rewards, slip=0.0)

"""An optimal stopping task with a continuous state and a hidden parameter."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from drive_risk.errors import InputError
from drive_risk.limits import check_share

WAIT, STOP = 0, 1
HORIZON = 20
PRICE_CAP = 5.0
WAITING_PAY = 0.2
DECAY = 0.95
UP_PROBABILITIES = (0.25, 0.5, 0.75)


class OptionStopping(gymnasium.Env):
    """Hold an option whose price starts at 1, and choose when to sell it.

    The observation is (price, fraction of the 20 steps left). Action 1 stops and pays the price. Action 0
    waits and pays 0.2; the price then doubles with `up_probability` or else halves, is capped at 5, and is
    multiplied by 0.95. An option still held after 20 steps expires unpaid.

    :param up_probability: by default each episode draws it, unseen, from 0.25, 0.5 and 0.75.
    """

    def __init__(self, up_probability: float | None = None) -> None:
        if up_probability is not None:
            check_share("up_probability", up_probability)
        self._up_probabilities = UP_PROBABILITIES if up_probability is None else (up_probability,)
        self.observation_space = spaces.Box(np.float32(0), np.array([PRICE_CAP, 1], dtype=np.float32))
        self.action_space = spaces.Discrete(2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._up_probability = self.np_random.choice(self._up_probabilities)
        self._price, self._steps_left = 1.0, HORIZON
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        if action not in (WAIT, STOP):
            raise InputError(f"the action must be {WAIT} (wait) or {STOP} (stop), not {action!r}")
        self._steps_left -= 1
        if action == STOP:
            return self._observe(), self._price, True, False, {}
        factor = 2.0 if self.np_random.random() < self._up_probability else 0.5
        self._price = DECAY * min(factor * self._price, PRICE_CAP)
        return self._observe(), WAITING_PAY, self._steps_left == 0, False, {}

    def _observe(self) -> np.ndarray:
        return np.array([self._price, self._steps_left / HORIZON], dtype=np.float32)

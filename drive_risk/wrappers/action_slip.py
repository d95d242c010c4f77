"""Give any discrete-action env the event protocol, by letting its actions slip."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from drive_risk.envs.events import Slipping
from drive_risk.errors import InputError


class ActionSlip(Slipping, gymnasium.Wrapper, RecordConstructorArgs):
    """With `probability`, execute one of the other actions, each equally likely, in place of the chosen one.

    Slips have a random stream of their own, seeded by `reset`, so the env draws what it would draw
    unwrapped. `info["executed_action"]` is the action that the env received.
    """

    def __init__(self, env: gymnasium.Env, probability: float = 0.05) -> None:
        space = env.action_space
        if not isinstance(space, spaces.Discrete) or space.n < 2:
            raise InputError(f"ActionSlip needs a Discrete space of two or more actions, not {space}")
        RecordConstructorArgs.__init__(self, probability=probability)
        gymnasium.Wrapper.__init__(self, env)
        Slipping.__init__(self, int(space.n), probability, int(space.start))
        self._rng = np.random.default_rng()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        self._imposed = None
        if seed is not None:
            self._rng = np.random.default_rng(seed).spawn(1)[0]
        return result

    def step(self, action: int) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        executed = self._executed(action, self._rng)
        observation, reward, terminated, truncated, info = self.env.step(executed)
        return observation, reward, terminated, truncated, {**info, "executed_action": executed}

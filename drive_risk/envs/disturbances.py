"""Mishaps with known probabilities, which an antagonist may also impose."""

from typing import NamedTuple

import numpy as np

from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.sim.kernels.sensors import CROSSER, LEADER, ONCOMER
from drive_risk.sim.records import FORCE, NOBODY


class Mishap(NamedTuple):
    """The car in `role` ignores the others and aims for `speed` m/s at `rate` m/s², for `seconds`."""

    role: int
    speed: float
    rate: float
    seconds: float


MISHAPS = {
    "hard_braking": Mishap(LEADER, speed=0.0, rate=8.0, seconds=2.0),
    "failure_to_yield": Mishap(CROSSER, speed=12.0, rate=6.0, seconds=3.0),
    "oncoming_speeds_up": Mishap(ONCOMER, speed=32.0, rate=5.0, seconds=3.0),
}


class Disturbances:
    """Event 0 of a step is that nothing happens; the others are the scenario's disturbances."""

    def __init__(self, scenario: Scenario, action_names: tuple[str, ...]) -> None:
        chances = {name: chance for name, chance in scenario.disturbances if chance}
        self.names = ("none", *chances)
        self._chances = np.array([0.0, *chances.values()])
        self._idle = action_names.index("IDLE") if "IDLE" in action_names else 0  # or a steered car's zeros
        mishaps = [MISHAPS.get(name, Mishap(NOBODY, 0.0, 0.0, 0.0)) for name in self.names]
        self._roles = np.array([mishap.role for mishap in mishaps])
        frequency = scenario.config["simulation_frequency"]
        self._forces = np.array([(m.speed, m.rate, round(m.seconds * frequency), 0) for m in mishaps], FORCE)

    def probabilities(self, roles: np.ndarray) -> np.ndarray:
        """`[slots, events]`, given `State.roles`. A mishap that no car is placed for has probability 0."""
        return self._given(roles[:, self._roles])

    def apply(
        self, roles: np.ndarray, actions: np.ndarray, levels: np.ndarray, imposed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw events from uniform `levels`, unless imposed. Returns them, the actions left, and FORCEs."""
        cars = roles[:, self._roles]
        events = (self._given(cars).cumsum(1)[:, :-1] <= levels[:, None]).sum(1)
        if imposed is not None:
            events = np.where(imposed < 0, events, imposed)
        forces = self._forces[events]
        forces["car"] = cars[np.arange(len(roles)), events]
        forces["frames"][forces["car"] == NOBODY] = 0
        if "lost_command" in self.names:
            actions = actions.copy()
            actions[events == self.names.index("lost_command")] = self._idle
        return events, actions, forces

    def check(self, imposed: object, count: int) -> np.ndarray:
        events = np.asarray(imposed)
        if events.shape != (count,) or not np.isin(events, range(-1, len(self.names))).all():
            raise InputError(
                f"impose a disturbance per env: -1, or an index into {self.names}; got {imposed}"
            )
        return events.astype(np.int64)

    def _given(self, cars: np.ndarray) -> np.ndarray:
        chances = self._chances * ((cars != NOBODY) | (self._roles == NOBODY))
        chances[:, 0] = 1 - chances.sum(1)
        return chances

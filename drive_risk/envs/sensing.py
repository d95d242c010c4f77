"""A scenario's `[sensing]`: the errors that each episode's sensors have, and what they report."""

import numpy as np

from drive_risk.envs import chance
from drive_risk.envs.scenario import Scenario
from drive_risk.sim.config import step_seconds
from drive_risk.sim.kernels.perception import invent_past, perceive
from drive_risk.sim.kernels.scene import SENSING
from drive_risk.sim.state import State

ROUNDING = 1e-9  # frames


class Sensors:
    """Errors follow from the episode's key and the step, so they are the same on every backend and call."""

    def __init__(self, scenario: Scenario) -> None:
        self._table, self._step_seconds = scenario.sensing, step_seconds(scenario.config)
        self._frequency = scenario.config["simulation_frequency"]
        self._frames = round(self._step_seconds * self._frequency)

    def draw(self, keys: np.ndarray) -> np.ndarray:
        """The SENSING of the episodes with these keys."""
        drawn = np.zeros(len(keys), SENSING)
        chance.draw_table(self._table, keys, drawn)
        late = np.ceil(drawn["latency"] * self._frequency - ROUNDING).astype(int)
        drawn["steps_late"], drawn["frames_late"] = np.divmod(late, self._frames)
        drawn["lead"] = late / self._frequency - drawn["latency"]
        return drawn

    def begin(self, state: State, chosen: np.ndarray) -> None:
        """Switch the sensors on, in slots that have their cars and their key."""
        state.slots["sensing"][chosen] = drawn = self.draw(state.slots["key"][chosen])
        state.make_room(0, 1 + drawn["steps_late"].max(initial=0))
        invent_past(state.slots, state.cars, chosen, state.past, self._step_seconds)

    def report(self, state: State, chosen: np.ndarray) -> State:
        """A slot for each chosen one, with the ego as it is and the other cars as it senses them."""
        slots = state.slots_of(chosen)
        key, stream = slots["key"].copy(), slots["stream"].copy()
        chance.reseed(slots, chance.step_keys(key, slots["steps"]))
        seen = State(slots, np.zeros((len(chosen), 1 + state.cars.shape[1]), state.cars.dtype))
        perceive(seen.slots, seen.cars, state.cars, state.past, chosen)
        slots["key"], slots["stream"] = key, stream
        return seen

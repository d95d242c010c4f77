"""The interface of both backends: a batch of slots, each with its own episode and random stream."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.kernels import sensors
from drive_risk.sim.kernels.scene import SLOT
from drive_risk.sim.records import CAR, FACTS
from drive_risk.sim.renderer import Renderer


class Verdict(NamedTuple):
    """highway-env's own judgement of a step, a row per slot."""

    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    infos: list[dict[str, Any]]


class Traffic(ABC):
    """`chosen` is always an int64 array of distinct slots, and results have a row for each.

    Attributes:
        facts: FACTS `[n]`, after each slot's latest reset or step.
        verdict: highway-env's own rewards, endings and infos for the latest call, where it ran.
    """

    name: str
    verdict: Verdict | None = None

    def __init__(self, blueprint: Blueprint, n: int, render_mode: str | None) -> None:
        self.blueprint = blueprint
        self.slots = np.zeros(n, SLOT)
        self.cars = np.zeros((n, 1), CAR)
        self.facts = np.zeros(n, FACTS)
        self._renderer = Renderer(blueprint, render_mode or "rgb_array")

    @abstractmethod
    def reset(self, chosen: np.ndarray, seeds: Sequence[int | None] | None, traffic: np.ndarray) -> Any:
        """Start episodes with TRAFFIC records. A slot without a seed continues its stream."""

    @abstractmethod
    def step(self, chosen: np.ndarray, actions: np.ndarray, forces: np.ndarray | None) -> Any:
        """Advance by one action each, after giving out the FORCE records whose `frames` is not 0."""

    @abstractmethod
    def frames(self, slot: int) -> list[np.ndarray]:
        """When recording, a CAR table for each frame of the slot's latest step, or the one of its reset."""

    def look(self, chosen: np.ndarray, sight: float, scale: np.ndarray, out: np.ndarray) -> None:
        """Fill the zeroed `out[slot, row]` with the view's features."""
        anchored = self.blueprint.road not in ("highway", "two-way")
        sensors.look(self.slots, self.cars, self.facts, chosen, sight, anchored, scale, out)

    def roles(self, chosen: np.ndarray) -> np.ndarray:
        """The leading, crossing and oncoming car of each slot, `[slots, 3]`."""
        cast = np.empty((len(chosen), len(sensors.ROLES)), np.int64)
        sensors.cast_roles(self.slots, self.cars, chosen, cast)
        return cast

    def cars_of(self, slot: int) -> np.ndarray:
        return self.cars[slot, : self.slots["count"][slot]].copy()

    def render(self, slot: int, cars: np.ndarray | None = None) -> np.ndarray | None:
        return self._renderer.draw(self.cars_of(slot) if cars is None else cars)

    def close(self) -> None:
        self._renderer.close()

    def _make_room(self, cars: int) -> None:
        """Widen every slot's row to at least `cars` places."""
        if cars > self.cars.shape[1]:
            wider = np.zeros((len(self.cars), cars + 4), CAR)
            wider[:, : self.cars.shape[1]] = self.cars
            self.cars = wider

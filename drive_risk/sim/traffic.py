"""The interface of the backends: a batch of slots, each with its own episode and random stream."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from drive_risk.errors import InputError
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.kernels.draws import stream_of
from drive_risk.sim.kernels.scene import SLOT
from drive_risk.sim.renderer import Renderer
from drive_risk.sim.state import State, generator_of


class Verdict(NamedTuple):
    """highway-env's own judgement of a step, a row per slot.

    `told` has the first three as each env returned them, which may be with an entry for each car or aim.
    """

    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    infos: list[dict[str, Any]]
    told: list[tuple[Any, ...]] | None = None


class Traffic(ABC):
    """`chosen` is an int64 array of slots, distinct unless they are copied. Results have a row for each."""

    name: str

    def __init__(self, blueprint: Blueprint, n: int, car: np.dtype, render_mode: str | None) -> None:
        self.blueprint, self.state = blueprint, State(np.zeros(n, SLOT), np.zeros((n, 0), car))
        self.films: dict[
            int, list[np.ndarray]
        ] = {}  # a CAR table per frame of a slot's latest step, if recorded
        self._renderer = Renderer(blueprint, render_mode or "rgb_array")

    @abstractmethod
    def reset(self, chosen: np.ndarray, seeds: Sequence[int | None] | None) -> Any:
        """Start episodes, with the slots' `traffic`. A slot without a seed continues its stream."""

    @abstractmethod
    def step(
        self, chosen: np.ndarray, actions: np.ndarray, forces: np.ndarray | None, record: bool
    ) -> tuple[Any, Verdict | None]:
        """Advance by one action each, after giving out the FORCE records whose `frames` is not 0.

        Returns the observations, and highway-env's verdict where it ran.
        """

    @abstractmethod
    def copy(self, chosen: np.ndarray) -> Self:
        """Traffic whose slots continue as the chosen ones would."""

    @abstractmethod
    def available_actions(self, chosen: np.ndarray) -> np.ndarray:
        """Whether `get_available_actions` lists each meta-action, `[slots, actions]`."""

    @abstractmethod
    def observe(self, chosen: np.ndarray, seen: State) -> Any:
        """The latest observations of the chosen slots again, but of the cars in `seen`, a slot for each."""

    def imagine(self, chosen: np.ndarray, slots: np.ndarray, sight: float, seen: State | None) -> Self:
        """Traffic with the cars within `sight`, in `slots`: the chosen ones, with new streams and traffic.

        With `seen`, its cars and slots take the place of the true ones.
        """
        raise InputError(
            f"only the compiled backend can draw hidden state afresh; this env runs on {self.name}"
        )

    def reconfigured(self, blueprint: Blueprint) -> Self | None:
        """Traffic of another config that shares these slots' envs; None where no class runs."""
        return None

    def take_over(self, earlier: Traffic, slot: int) -> None:
        """Let a slot's next episode follow on from its last one in `earlier`."""
        self.state.slots["stream"][slot] = stream_of(earlier.generator(slot).bit_generator)

    def set_options(self, slot: int, options: dict[str, Any]) -> None:  # noqa: B027
        """Give a class's next `reset` these options. highway-env's own classes read none but `config`."""

    def generator(self, slot: int) -> Any:
        """A NumPy generator that continues the slot's stream."""
        return generator_of(self.state.slots["stream"][slot])

    def stock_infos(self, chosen: np.ndarray) -> list[dict[str, Any]] | None:
        """highway-env's latest infos, where it runs."""
        return None

    def highway_env(self, slot: int) -> Any:
        return None

    def render(self, slot: int, cars: np.ndarray | None = None) -> np.ndarray | None:
        return self._renderer.draw(self.state.cars_of(slot) if cars is None else cars)

    def close(self) -> None:
        self._renderer.close()

    def _with(self, state: State) -> Self:
        twin = copy.copy(self)
        twin.state, twin.films = state, {}
        return twin

"""Traffic from highway-env itself."""

import multiprocessing
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from highway_env.vehicle.behavior import IDMVehicle

from drive_risk.errors import InputError
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.records import CAR
from drive_risk.sim.reference.crew import Crew, Team
from drive_risk.sim.reference.slot import Report
from drive_risk.sim.traffic import Traffic, Verdict


class ReferenceTraffic(Traffic):
    """Runs any highway-env environment with one controlled car, over up to `workers` processes."""

    name = "highway-env"

    def __init__(self, blueprint: Blueprint, n: int, workers: int, render_mode: str | None) -> None:
        super().__init__(blueprint, n, CAR, render_mode)
        self._team = Team(blueprint, render_mode)
        # A daemon, such as a SubprocVecEnv's worker, may have no children.
        processes = 1 if multiprocessing.current_process().daemon else min(n, workers)
        self._crew = Crew(self._team, processes) if processes > 1 else self._team
        self._infos: dict[int, dict[str, Any]] = {}

    def reset(self, chosen: np.ndarray, seeds: Sequence[int | None] | None) -> Any:
        traffic = self.state.slots["traffic"][chosen]
        tuned = traffic != self.blueprint.stock_traffic
        if tuned.any() and self.blueprint.driver_class is not IDMVehicle:
            raise InputError("traffic parameters need highway-env's IDMVehicle as other_vehicles_type")
        self.state.slots["steps"][chosen] = 0
        return self._call("reset", chosen, False, seeds or [None] * len(chosen), traffic, tuned)[0]

    def step(
        self, chosen: np.ndarray, actions: np.ndarray, forces: np.ndarray | None, record: bool
    ) -> tuple[Any, Verdict]:
        self.state.slots["steps"][chosen] += 1
        return self._call("step", chosen, record, actions, [None] * len(chosen) if forces is None else forces)

    def copy(self, chosen: np.ndarray) -> Self:
        """The copies run in this process."""
        twin, sources = self._with(self.state.take(chosen)), chosen.tolist()
        twin._crew = twin._team = Team(*self._team.settings)
        twin._team.slots = dict(enumerate(self._crew.call("copy", [(slot, ()) for slot in sources])))
        twin._infos = {k: self._infos[slot] for k, slot in enumerate(sources)}
        return twin

    def stock_infos(self, chosen: np.ndarray) -> list[dict[str, Any]]:
        return [self._infos[slot] for slot in chosen.tolist()]

    def highway_env(self, slot: int) -> Any:
        return self._team.slots[slot].env.unwrapped if slot in self._team.slots else None

    def render(self, slot: int, cars: np.ndarray | None = None) -> np.ndarray | None:
        return self._crew.call("render", [(slot, ())])[0] if cars is None else super().render(slot, cars)

    def close(self) -> None:
        self._crew.close()
        super().close()

    def _call(self, method: str, chosen: np.ndarray, record: bool, *columns: Any) -> tuple[Any, Verdict]:
        calls = list(zip(chosen.tolist(), zip(*columns, strict=True), strict=True))
        reports: list[Report] = self._crew.call(method, calls)
        state = self.state
        for slot, report in zip(chosen.tolist(), reports, strict=True):
            state.make_room(len(report.cars))
            state.cars[slot, : len(report.cars)], state.slots["facts"][slot] = report.cars, report.facts[0]
            state.slots["count"][slot], state.slots["ego"][slot] = len(report.cars), report.ego
            self._infos[slot], self.films[slot] = report.info, report.film if record else []
        verdict = Verdict(
            np.array([report.reward for report in reports], float),
            np.array([report.terminated for report in reports], bool),
            np.array([report.truncated for report in reports], bool),
            [report.info for report in reports],
        )
        space = self.blueprint.sample.observation_space
        empty: Any = create_empty_array(space, len(reports))
        return concatenate(space, [report.obs for report in reports], empty) if reports else empty, verdict

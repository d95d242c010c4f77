"""Traffic from highway-env itself."""

import multiprocessing
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from highway_env.vehicle.behavior import IDMVehicle

from drive_risk.errors import InputError
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.reference.crew import Crew, Team
from drive_risk.sim.reference.slot import Report
from drive_risk.sim.traffic import Traffic, Verdict


class ReferenceTraffic(Traffic):
    """Runs any highway-env environment with one controlled car, over up to `workers` processes."""

    name = "highway-env"

    def __init__(
        self, blueprint: Blueprint, n: int, workers: int, record: bool, render_mode: str | None
    ) -> None:
        super().__init__(blueprint, n, render_mode)
        team = Team(blueprint, record, render_mode)
        # A daemon, such as a SubprocVecEnv's worker, may have no children.
        processes = 1 if multiprocessing.current_process().daemon else min(n, workers)
        self._crew = Crew(team, processes) if processes > 1 else team
        self._films: dict[int, list[np.ndarray]] = {}

    def reset(self, chosen: np.ndarray, seeds: Sequence[int | None] | None, traffic: np.ndarray) -> Any:
        tuned = traffic != self.blueprint.stock_traffic
        if tuned.any() and self.blueprint.driver_class is not IDMVehicle:
            raise InputError("traffic parameters need highway-env's IDMVehicle as other_vehicles_type")
        return self._call("reset", chosen, seeds or [None] * len(chosen), traffic, tuned)

    def step(self, chosen: np.ndarray, actions: np.ndarray, forces: np.ndarray | None) -> Any:
        return self._call("step", chosen, actions, [None] * len(chosen) if forces is None else forces)

    def frames(self, slot: int) -> list[np.ndarray]:
        return self._films[slot]

    def render(self, slot: int, cars: np.ndarray | None = None) -> np.ndarray | None:
        return self._crew.call("render", [(slot, ())])[0] if cars is None else super().render(slot, cars)

    def close(self) -> None:
        self._crew.close()
        super().close()

    def _call(self, method: str, chosen: np.ndarray, *columns: Any) -> Any:
        calls = list(zip(chosen.tolist(), zip(*columns, strict=True), strict=True))
        reports: list[Report] = self._crew.call(method, calls)
        for slot, report in zip(chosen.tolist(), reports, strict=True):
            self._make_room(len(report.cars))
            self.cars[slot, : len(report.cars)] = report.cars
            self.slots["count"][slot], self.slots["ego"][slot] = len(report.cars), report.ego
            self.facts[slot] = report.facts[0]
            self._films[slot] = report.film
        self.verdict = Verdict(
            np.array([report.reward for report in reports], float),
            np.array([report.terminated for report in reports], bool),
            np.array([report.truncated for report in reports], bool),
            [report.info for report in reports],
        )
        space = self.blueprint.sample.observation_space
        empty: Any = create_empty_array(space, len(reports))
        return concatenate(space, [report.obs for report in reports], empty) if reports else empty

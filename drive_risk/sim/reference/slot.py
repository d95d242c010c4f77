"""One highway-env environment, run as it is."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from highway_env.utils import get_class_path

from drive_risk.errors import InputError
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.probe import Probe
from drive_risk.sim.reference.tuned_driver import TunedDriver


class Report(NamedTuple):
    obs: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    facts: np.ndarray
    cars: np.ndarray
    ego: int
    film: list[np.ndarray]


class Slot:
    def __init__(self, blueprint: Blueprint, render_mode: str | None) -> None:
        self._blueprint = blueprint
        self._isolation = Isolation(blueprint.driver_class, TunedDriver, render_mode=render_mode)
        with self._isolation:
            self.env = blueprint.make("rgb_array" if render_mode is None else render_mode)

    def reset(self, seed: int | None, traffic: Any, tuned: bool) -> Report:
        """Start an episode with a TRAFFIC record; `tuned` says that it differs from the stock one."""
        core: Any = self.env.unwrapped
        stock = self._blueprint.config
        core.config["other_vehicles_type"] = (
            get_class_path(TunedDriver) if tuned else stock["other_vehicles_type"]
        )
        for key, power in self._blueprint.road.arrival_keys.items():
            if key in stock:
                core.config[key] = stock[key] * float(traffic["arrival_rate"]) ** power
        self._traffic = traffic
        with self._isolation:
            TunedDriver.traffic = traffic
            obs, info = self.env.reset(seed=seed)
        self.probe = Probe(core, record=True)
        return self._report(obs, 0.0, False, False, info)

    def step(self, action: Any, force: Any) -> Report:
        core: Any = self.env.unwrapped
        if force is not None and force["frames"] and force["car"] < len(core.road.vehicles):
            self.probe.forces[core.road.vehicles[force["car"]]] = force[["speed", "rate", "frames"]].item()
        core.enable_auto_render = core.render_mode == "human"
        with self._isolation:
            TunedDriver.traffic = self._traffic
            return self._report(*self.env.step(action))

    def copy(self) -> "Slot":
        try:
            return deepcopy(self, {id(self._blueprint): self._blueprint})
        except TypeError as error:  # an image observation holds pygame's objects, for one
            raise InputError(f"this {self._blueprint.spec.id} cannot be copied: {error}") from error

    def render(self) -> Any:
        with self._isolation:
            return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _report(
        self, obs: Any, reward: Any, terminated: bool, truncated: bool, info: dict[str, Any]
    ) -> Report:
        cars, ego = self.probe.cars()
        film, self.probe.film = self.probe.film or [], []
        facts = self.probe.read(info)
        return Report(deepcopy(obs), reward, terminated, truncated, info, facts, cars, ego, film)

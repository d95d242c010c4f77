"""Draws a table of cars with highway-env's renderer."""

from typing import Any

import numpy as np
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.controller import MDPVehicle

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.isolation import Isolation


class Renderer:
    """Poses stand-in vehicles on an environment of the blueprint, which is built on first use."""

    def __init__(self, blueprint: Blueprint, render_mode: str) -> None:
        self._blueprint, self._render_mode = blueprint, render_mode
        self._stage: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stage": None}

    def draw(self, cars: np.ndarray) -> np.ndarray | None:
        """An RGB array `[height, width, 3]`, or None where the picture goes to a window."""
        with Isolation(self._blueprint.driver_class, render_mode=self._render_mode):
            stage = self._stage = self._stage or self._blueprint.make_sparse(self._render_mode)
            stage.road.vehicles = []
            for car in cars[cars["half_length"] > cars["half_width"]]:  # fixed objects are on the stage
                vehicle = (MDPVehicle if car["is_ego"] else IDMVehicle)(None, (car["x"], car["y"]))
                vehicle.heading, vehicle.crashed = car["heading"], car["crashed"]
                stage.road.vehicles.append(vehicle)
                if car["is_ego"]:
                    stage.vehicle = vehicle
            return stage.render()

    def close(self) -> None:
        if self._stage is not None:
            self._stage.close()
            self._stage = None

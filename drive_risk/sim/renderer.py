"""Draws a table of cars with highway-env's renderer."""

from typing import Any

import numpy as np
from highway_env.vehicle.behavior import IDMVehicle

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
            for car in cars[: len(cars) - sum(body.solid for body in stage.road.objects)]:  # these come last
                kind = stage.action_type.vehicle_class if car["is_ego"] else IDMVehicle
                vehicle = kind(None, (car["x"], car["y"]))
                vehicle.LENGTH, vehicle.WIDTH = 2 * float(car["half_length"]), 2 * float(car["half_width"])
                vehicle.heading, vehicle.crashed = car["heading"], car["crashed"]
                stage.road.vehicles.append(vehicle)
                if car["is_ego"]:
                    stage.vehicle = vehicle
            return stage.render()

    def close(self) -> None:
        if self._stage is not None:
            self._stage.close()
            self._stage = None

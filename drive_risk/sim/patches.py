"""What a program has set on highway-env's classes: constants, and methods of its own."""

import inspect
import sys
from typing import Any

from highway_env import utils
from highway_env.envs.common.action import DiscreteAction, DiscreteMetaAction
from highway_env.envs.common.observation import (
    KinematicObservation,
    LidarObservation,
    OccupancyGridObservation,
    TimeToCollisionObservation,
)
from highway_env.road.lane import CircularLane, SineLane
from highway_env.road.regulation import RegulatedRoad
from highway_env.road.road import RoadNetwork
from highway_env.vehicle.behavior import AggressiveVehicle, DefensiveVehicle
from highway_env.vehicle.controller import MDPVehicle
from highway_env.vehicle.dynamics import BicycleVehicle
from highway_env.vehicle.objects import Obstacle

from drive_risk.sim.snapshot import Snapshot, class_dicts

Patches = dict[type, dict[str, Any]]

# With their ancestors, the classes that the engine mirrors.
MIRRORED_CLASSES = (
    *(AggressiveVehicle, DefensiveVehicle, MDPVehicle, BicycleVehicle, Obstacle),
    *(RegulatedRoad, RoadNetwork, SineLane, CircularLane, DiscreteMetaAction, DiscreteAction),
    *(KinematicObservation, TimeToCollisionObservation, OccupancyGridObservation, LidarObservation),
)


def is_shipped(defined: Any) -> bool:
    """Whether a class or function is highway-env's or this package's, so that what it does is known."""
    return str(defined.__module__).partition(".")[0] in ("highway_env", "drive_risk")


def current_patches() -> Patches:
    """Every constant, and each method that is not highway-env's own: what a worker process would lack."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("highway_env.")]
    classes = {c for m in modules for c in vars(m).values() if isinstance(c, type) and is_shipped(c)}
    return {c: settable for c in classes if (settable := _settable(c))}


def apply_patches(patches: Patches) -> None:
    for owner, attributes in patches.items():
        for name, value in attributes.items():
            setattr(owner, name, value)


class PatchWatch:
    """Notices, in a few microseconds, that something was set on the classes that an env's traffic runs on."""

    def __init__(self, env_class: type) -> None:
        self._env_class = next(filter(is_shipped, env_class.mro()))
        self._seen = self._snapshot()

    def __reduce__(self) -> tuple[type, tuple[type]]:
        return type(self), (self._env_class,)

    def changed(self) -> bool:
        """Since the last call."""
        if changed := not self._seen.holds():
            self._seen = self._snapshot()
        return changed

    def _snapshot(self) -> Snapshot:
        return Snapshot([*class_dicts([*MIRRORED_CLASSES, self._env_class]), vars(utils)])


def _settable(owner: type) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(owner).items()
        if (name.isupper() and not isinstance(value, owner))  # an Enum's members are fixed
        or (inspect.isfunction(value) and not is_shipped(value) and not name.startswith("__"))
    }

"""What a program has set on highway-env's classes: constants, and methods of its own."""

import inspect
import sys
from typing import Any

from highway_env.vehicle.behavior import AggressiveVehicle, DefensiveVehicle
from highway_env.vehicle.controller import MDPVehicle
from highway_env.vehicle.dynamics import BicycleVehicle
from highway_env.vehicle.objects import Obstacle

from drive_risk.sim.snapshot import Snapshot, class_dicts

Patches = dict[type, dict[str, Any]]

_LEAVES = (AggressiveVehicle, DefensiveVehicle, MDPVehicle, BicycleVehicle, Obstacle)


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


class VehicleWatch:
    """Notices, in a few microseconds, that something was set on a vehicle class."""

    def __init__(self) -> None:
        self._seen = Snapshot(class_dicts(_LEAVES))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def changed(self) -> bool:
        """Since the last call."""
        if changed := not self._seen.holds():
            self._seen = Snapshot(class_dicts(_LEAVES))
        return changed


def _settable(owner: type) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(owner).items()
        if (name.isupper() and not isinstance(value, owner))  # an Enum's members are fixed
        or (inspect.isfunction(value) and not is_shipped(value) and not name.startswith("__"))
    }

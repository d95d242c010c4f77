"""Keeps one highway-env environment's process-wide settings away from every other's."""

import os
import runpy
import sys
import threading
from functools import cache
from typing import Any

from highway_env.vehicle import behavior

# What the intersection writes on its drivers' class.
_REWRITTEN = {"DISTANCE_WANTED": 7, "COMFORT_ACC_MAX": 6, "COMFORT_ACC_MIN": -3}
SHARED_CONSTANTS = tuple(_REWRITTEN)

_LOCK = threading.RLock()


class Constants:
    """Inside `with`, the driver classes have one environment's constants; outside, the process's own.

    Inside are the user's values, without what a plain intersection wrote, and then what this env wrote.
    """

    def __init__(self, *driver_classes: type) -> None:
        drivers = {c for driver in driver_classes for c in driver.mro() if issubclass(c, behavior.IDMVehicle)}
        self._written: dict[type, dict[str, Any]] = {
            c: {} for c in {behavior.IDMVehicle, *driver_classes, *drivers}
        }
        self._depth = 0

    def __enter__(self) -> None:
        _LOCK.acquire()
        self._depth += 1
        if self._depth == 1:
            self._swapped = []
            for driver, written in self._written.items():
                outside = _own_constants(driver)
                inside = _as_the_user_set(driver, outside) | written
                _replace(driver, outside, inside)
                self._swapped.append((driver, outside, inside))

    def __exit__(self, *error: object) -> None:
        self._depth -= 1
        for driver, outside, inside in () if self._depth else self._swapped:
            present = _own_constants(driver)
            if present != inside:
                self._written[driver] |= present.items() - inside.items()
            _replace(driver, present, outside)
        _LOCK.release()


class Isolation:
    """`Constants` and, unless a window is wanted, a video driver for SDL that needs none.

    That is `offscreen` on Linux, and elsewhere its default. Under `dummy`, highway-env's pictures would be
    black. Where nothing opens a viewer, `with isolation.constants` is enough, and quicker.
    """

    def __init__(self, *driver_classes: type, render_mode: str | None = None) -> None:
        self.constants = Constants(*driver_classes)
        self._headless = render_mode != "human"
        self._video_drivers: list[str | None] = []

    def __enter__(self) -> None:
        self.constants.__enter__()
        self._video_drivers.append(os.environ.pop("SDL_VIDEODRIVER", None) if self._headless else None)
        if self._headless and sys.platform == "linux":
            os.environ["SDL_VIDEODRIVER"] = "offscreen"

    def __exit__(self, *error: object) -> None:
        if self._headless:
            os.environ.pop("SDL_VIDEODRIVER", None)
        if (driver := self._video_drivers.pop()) is not None:
            os.environ["SDL_VIDEODRIVER"] = driver
        self.constants.__exit__()


def _own_constants(driver_class: type) -> dict[str, Any]:
    own = vars(driver_class)
    return {name: own[name] for name in SHARED_CONSTANTS if name in own}


def _as_the_user_set(driver_class: type, own: dict[str, Any]) -> dict[str, Any]:
    """An intersection is known by its whole numbers, of which the user may since have changed one."""
    rewritten = [name for name, value in own.items() if type(value) is int and value == _REWRITTEN[name]]
    if len(rewritten) < 2 or driver_class.__module__ != behavior.__name__:
        return own
    kept = {name: value for name, value in own.items() if name not in rewritten}
    return _own_constants(_fresh_classes()[driver_class.__name__]) | kept


def _replace(driver_class: type, present: dict[str, Any], wanted: dict[str, Any]) -> None:
    if present != wanted:
        for name in present.keys() - wanted.keys():
            delattr(driver_class, name)
        for name, value in wanted.items():
            setattr(driver_class, name, value)


@cache
def _fresh_classes() -> dict[str, Any]:
    """highway-env's driver classes as their module defines them, whatever has happened to them since."""
    return runpy.run_path(behavior.__file__)

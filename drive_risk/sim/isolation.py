"""Keeps one highway-env environment's process-wide settings away from every other's."""

import os
import runpy
import sys
import threading
from functools import cache
from typing import Any

from highway_env.vehicle import behavior

# The intersection overwrites these on its drivers' class.
SHARED_CONSTANTS = ("DISTANCE_WANTED", "COMFORT_ACC_MAX", "COMFORT_ACC_MIN")

_LOCK = threading.RLock()
_Constants = dict[type, dict[str, Any]]


class Isolation:
    """Inside `with`, the driver classes have this environment's constants; outside, the process's own.

    They start as in a fresh process. Unless a window is wanted, SDL gets a video driver that needs none:
    `offscreen` on Linux, and elsewhere its default. Under `dummy`, highway-env's pictures would be black.
    """

    def __init__(self, *driver_classes: type, render_mode: str | None = None) -> None:
        fresh = _fresh_classes()
        classes = {ancestor for c in (behavior.IDMVehicle, *driver_classes) for ancestor in c.mro()[:-1]}
        self._other: _Constants = {
            c: _own_constants(fresh[c.__name__] if c.__module__ == behavior.__name__ else c) for c in classes
        }
        self._headless = render_mode != "human"

    def __enter__(self) -> None:
        _LOCK.acquire()
        self._swap()
        self._video_driver = os.environ.pop("SDL_VIDEODRIVER", None) if self._headless else None
        if self._headless and sys.platform == "linux":
            os.environ["SDL_VIDEODRIVER"] = "offscreen"

    def __exit__(self, *error: object) -> None:
        if self._headless:
            os.environ.pop("SDL_VIDEODRIVER", None)
        if self._video_driver is not None:
            os.environ["SDL_VIDEODRIVER"] = self._video_driver
        self._swap()
        _LOCK.release()

    def _swap(self) -> None:
        for driver_class, wanted in self._other.items():
            present = _own_constants(driver_class)
            if present != wanted:
                for name in present:
                    delattr(driver_class, name)
                for name, value in wanted.items():
                    setattr(driver_class, name, value)
                self._other[driver_class] = present


def _own_constants(driver_class: type) -> dict[str, Any]:
    return {name: vars(driver_class)[name] for name in SHARED_CONSTANTS if name in vars(driver_class)}


@cache
def _fresh_classes() -> dict[str, Any]:
    """highway-env's driver classes as their module defines them, whatever has happened to them since."""
    return runpy.run_path(behavior.__file__)

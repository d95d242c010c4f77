"""Turns highway-env's observation types into the engine's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from highway_env.envs.common.observation import (
    KinematicObservation,
    LidarObservation,
    OccupancyGridObservation,
    TimeToCollisionObservation,
)

from drive_risk.sim.kernels.features import DETAILS, FEATURES
from drive_risk.sim.kernels.kinematics import KINEMATICS, kinematics
from drive_risk.sim.kernels.lidar import LIDAR, lidar
from drive_risk.sim.kernels.occupancy_grid import OCCUPANCY_GRID, occupancy_grid
from drive_risk.sim.kernels.ttc_grid import ttc_grid
from drive_risk.sim.records import NOBODY


class Observer:
    """Computes what an `ObservationType` that has observed once would observe, from each slot's `ego`."""

    def __init__(self, observation_type: Any) -> None:
        space, self._type = observation_type.space(), type(observation_type)
        self.shape, self.dtype = space.shape, space.dtype
        self._options = _OBSERVERS[self._type][1](observation_type)

    def __call__(self, scenes: Any, slots: Any, cars: Any, chosen: np.ndarray, out: np.ndarray) -> None:
        """Fill the zeroed `out[k]` for slot `chosen[k]`."""
        _OBSERVERS[self._type][0](scenes, slots, cars, chosen, self._options, out)


def what_observers_lack(observation_type: Any) -> str | None:
    """What the engine does not compute of an `ObservationType`, as a phrase; or None."""
    if type(observation_type) not in _OBSERVERS:
        return f"{type(observation_type).__name__} observations"
    features = list(getattr(observation_type, "features", ()))
    return None if len(set(features)) == len(features) else "repeated features"


def _kinematics_options(seen: Any) -> np.ndarray:
    options = np.zeros(1, KINEMATICS)
    options["absolute"], options["clip"] = seen.absolute, seen.clip
    options["sorted"], options["shuffled"] = seen.order == "sorted", seen.order == "shuffled"
    options["see_behind"], options["intentions"] = seen.see_behind, seen.observe_intentions
    options["obstacles"], options["reach"] = seen.include_obstacles, seen.env.PERCEPTION_DISTANCE
    options["details"] = not DETAILS.isdisjoint(seen.features)
    ranges = seen.features_range if seen.normalize else {}
    for column, feature in zip(options["columns"][0], seen.features, strict=False):
        column["feature"] = FEATURES.index(feature)
        if feature in ranges:
            low, high = ranges[feature]
            column["scaled"], column["low"], column["scale"] = True, low, 2 / (high - low)
    return options


def _grid_options(seen: Any) -> np.ndarray:
    options, layers = np.zeros(1, OCCUPANCY_GRID), {name: layer for layer, name in enumerate(seen.features)}
    for feature, name in zip(options["features"][0], FEATURES, strict=True):
        low, high = seen.features_range.get(name, (0, 0))
        feature["layer"], feature["low"], feature["span"] = layers.get(name, NOBODY), low, high - low
    options["x"], options["y"] = zip(seen.grid_size[:, 0], seen.grid_step, strict=True)
    options["reach"] = np.hypot(*np.abs(seen.grid_size).max(1)) + 1  # clear of rounding
    options["road_layer"], options["aligned"] = layers.get("on_road", NOBODY), seen.align_to_vehicle_axes
    options["clip"], options["image"] = seen.clip, seen.as_image
    options["details"] = not DETAILS.isdisjoint(layers)
    return options


def _lidar_options(seen: Any) -> np.ndarray:
    return np.array([(seen.maximum_range, seen.maximum_range if seen.normalize else 1)], LIDAR)


# Each type's entry, and the function that reads its options.
_OBSERVERS: dict[type, tuple[Callable[..., None], Callable[[Any], Any]]] = {
    KinematicObservation: (kinematics, _kinematics_options),
    OccupancyGridObservation: (occupancy_grid, _grid_options),
    LidarObservation: (lidar, _lidar_options),
    TimeToCollisionObservation: (ttc_grid, lambda seen: None),
}

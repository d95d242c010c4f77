"""Turns highway-env's observation types into the engine's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from highway_env.envs.common.observation import KinematicObservation, TimeToCollisionObservation

from drive_risk.sim.kernels.features import DETAILS, FEATURES
from drive_risk.sim.kernels.kinematics import KINEMATICS, kinematics
from drive_risk.sim.kernels.ttc_grid import ttc_grid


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


# Each type's entry, and the function that reads its options.
_OBSERVERS: dict[type, tuple[Callable[..., None], Callable[[Any], Any]]] = {
    KinematicObservation: (kinematics, _kinematics_options),
    TimeToCollisionObservation: (ttc_grid, lambda seen: None),
}

"""Computes an env's own observation types on the engine, where it has them."""

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
from highway_env.envs.common.observation import (
    KinematicObservation,
    OccupancyGridObservation,
    TimeToCollisionObservation,
)

from drive_risk.sim.compiled.observers import Observer, what_observers_lack
from drive_risk.sim.hybrid.changes import changes
from drive_risk.sim.hybrid.mirror import Mirror
from drive_risk.sim.hybrid.snapshot import STALE, Snapshot, class_dicts, containers
from drive_risk.sim.kernels.features import FEATURES
from drive_risk.sim.kernels.vehicle import MDP
from drive_risk.sim.state import lent_stream

# A lidar keeps its rays for the viewer, and so stays with highway-env.
_COMPUTED = (KinematicObservation, OccupancyGridObservation, TimeToCollisionObservation)
OPTIONS = (
    *("features", "features_range", "vehicles_count", "absolute", "order", "normalize", "clip", "see_behind"),
    *("observe_intentions", "include_obstacles", "grid_size", "grid_step", "align_to_vehicle_axes"),
    *("as_image", "horizon"),
)
_KEPT_OBSERVERS = 32
_observers: dict[bytes, Observer] = {}


def parts_of(observation_type: Any) -> Iterator[Any]:
    """The observation types that a combined one consists of, or else itself."""
    own = vars(observation_type)
    parts = own.get("agents_observation_types", own.get("observation_types"))
    if parts is None:
        yield observation_type
    for part in parts.values() if isinstance(parts, dict) else parts or ():
        yield from parts_of(part)


def is_computed(seen: Any) -> bool:
    """Whether the engine has this observation type, with its options."""
    if type(seen) not in _COMPUTED or what_observers_lack(seen) or changes(seen) - {"FEATURES"}:
        return False
    if any(low == high for low, high in (vars(seen).get("features_range") or {}).values()):
        return False
    if type(seen) is KinematicObservation:
        return seen.vehicles_count > 0 and set(seen.features) <= set(FEATURES)
    return not getattr(seen, "absolute", False)


class Sight:
    """Stands in for one observation type's `observe`."""

    def __init__(self, seen: Any, engine: Any) -> None:
        self._seen, self._engine = seen, engine
        self._observer: Observer | None = None
        self._watch, self._reach = STALE, None

    def __call__(self) -> Any:
        seen, mirror = self._seen, self._engine.current_mirror()
        if mirror is not None and not (self._watch.holds() and self._reach == seen.env.PERCEPTION_DISTANCE):
            self.prepare()
        row = None if mirror is None or self._observer is None else self._row(mirror)
        if mirror is None or self._observer is None or row is None:
            return type(seen).observe(seen)
        out, slots = np.zeros((1, *self._observer.shape), self._observer.dtype), mirror.state.slots
        ego, slots["ego"] = slots["ego"].item(), row
        if getattr(seen, "order", None) == "shuffled":
            with lent_stream(seen.env.np_random, slots):
                self._observer(*mirror.tables, out)
        else:
            self._observer(*mirror.tables, out)
        slots["ego"] = ego
        return out[0]

    def prepare(self) -> None:
        """Read the options, after those that highway-env leaves to the first observation are settled."""
        seen, self._observer = self._seen, None
        self._reach, self._watch = seen.env.PERCEPTION_DISTANCE, Snapshot([])  # a space may be observed
        if is_computed(seen):
            if type(seen) is OccupancyGridObservation:
                seen.normalize({})
            elif type(seen) is KinematicObservation and seen.normalize:
                seen.normalize_obs({})
            self._observer = _observer_of(seen)
        options = map(vars(seen).get, OPTIONS)
        self._watch = Snapshot([vars(seen), *containers(options), *class_dicts([type(seen)])])

    def _row(self, mirror: Mirror) -> int | None:
        """The observing car's, unless highway-env must observe."""
        seen, car = self._seen, self._seen.observer_vehicle
        row = mirror.row_of(car)
        if row is None or not mirror.described:
            return None
        if type(seen) is TimeToCollisionObservation:  # which takes its lanes from the env's first car
            return row if car is seen.env.vehicle and mirror.state.cars["kind"][0, row] == MDP else None
        if type(seen) is KinematicObservation:
            shuffles = (
                seen.order == "shuffled" and type(seen.env.np_random.bit_generator) is not np.random.PCG64
            )
            return None if shuffles or (mirror.landmarks and seen.include_obstacles) else row
        return row


def _observer_of(seen: Any) -> Observer:
    options = [vars(seen).get(name) for name in OPTIONS]
    key = pickle.dumps(
        (type(seen), options, seen.env.PERCEPTION_DISTANCE, seen.env.config["policy_frequency"])
    )
    if key not in _observers:
        if len(_observers) == _KEPT_OBSERVERS:
            _observers.clear()
        _observers[key] = Observer(seen)
    return _observers[key]

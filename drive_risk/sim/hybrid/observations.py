"""Computes an env's own observation types on the engine, where it has them."""

import pickle
from collections import OrderedDict
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from highway_env.envs.common.observation import (
    ExitObservation,
    KinematicObservation,
    KinematicsGoalObservation,
    OccupancyGridObservation,
    TimeToCollisionObservation,
)
from highway_env.utils import lmap

from drive_risk.sim.changes import changes
from drive_risk.sim.compiled.observers import Observer, what_observers_lack
from drive_risk.sim.hybrid.mirror import Mirror
from drive_risk.sim.kernels.features import FEATURES
from drive_risk.sim.kernels.vehicle import MDP
from drive_risk.sim.snapshot import STALE, Snapshot, class_dicts, containers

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
    if type(seen) is ExitObservation:
        return not changes(seen) and is_computed(_as_kinematics(seen))
    if type(seen) not in _COMPUTED or what_observers_lack(seen) or changes(seen) - {"FEATURES"}:
        return False
    if any(low == high for low, high in (vars(seen).get("features_range") or {}).values()):
        return False
    if type(seen) is KinematicObservation:
        return seen.vehicles_count > 0 and set(seen.features) <= set(FEATURES)
    return not getattr(seen, "absolute", False)


def stand_in(seen: Any, engine: Any) -> Callable[[], Any]:
    """For an observation type's `observe`. It falls back on that wherever it would give anything else."""
    if type(seen) is KinematicsGoalObservation:
        return partial(_observe_goal, seen)
    return (ExitSight if type(seen) is ExitObservation else Sight)(seen, engine)


class Sight:
    """Observes from the engine's tables."""

    def __init__(self, seen: Any, engine: Any) -> None:
        self._seen, self._engine = seen, engine
        self._observer: Any = None
        self._watch, self._reach = STALE, None

    def __call__(self) -> Any:
        seen, mirror = self._seen, self._engine.current_mirror()
        if mirror is not None and not (self._watch.holds() and self._reach == seen.env.PERCEPTION_DISTANCE):
            self._prepare()
        row = None if mirror is None or self._observer is None else self._row(mirror)
        if mirror is None or self._observer is None or row is None:
            return type(seen).observe(seen)
        out, slots = np.zeros((1, *self._observer.shape), self._observer.dtype), mirror.state.slots
        ego, slots["ego"][0] = slots["ego"].item(), row
        self._observer(*mirror.tables, out)
        slots["ego"][0] = ego
        return self._finish(out[0])

    def _finish(self, obs: np.ndarray) -> np.ndarray:
        if getattr(self._seen, "order", None) == "shuffled":
            self._seen.env.np_random.shuffle(obs[1:])
        return obs

    def _prepare(self) -> None:
        """Read the options, after those that highway-env leaves to the first observation are settled."""
        seen, self._observer = self._seen, None
        self._reach, self._watch = seen.env.PERCEPTION_DISTANCE, Snapshot([])  # a space may be observed
        if is_computed(seen):
            if type(seen) is OccupancyGridObservation:
                seen.normalize({})
            elif isinstance(seen, KinematicObservation) and seen.normalize:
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
        return None if mirror.landmarks and getattr(seen, "include_obstacles", False) else row


class ExitSight(Sight):
    """The ego's x is measured from the start of the exit lane."""

    def _finish(self, obs: np.ndarray) -> np.ndarray:
        seen = self._seen
        exit_lane = seen.env.road.network.get_lane(("1", "2", -1))
        x, _ = exit_lane.local_coordinates(seen.observer_vehicle.position)
        if seen.normalize and "x" in seen.features_range:
            x = lmap(x, seen.features_range["x"], [-1, 1])
            x = min(max(x, -1), 1) if seen.clip else x
        obs[0, [feature == "x" for feature in seen.features]] = x
        return super()._finish(obs)


def _as_kinematics(seen: Any) -> Any:
    """A copy that has the same rows, before they are shuffled."""
    plain = copy(seen)
    plain.__class__, plain.order = KinematicObservation, "sorted" if seen.order == "sorted" else "listed"
    if type(seen) is ExitObservation:
        plain.order, plain.include_obstacles = "sorted", False
    return plain


def _observe_goal(seen: Any) -> Any:
    """highway-env's own values, without the tables that take it a millisecond."""
    car = seen.observer_vehicle
    if not car or changes(seen):
        return type(seen).observe(seen)
    own, goal = (
        np.array([values[name] for name in seen.features]) / seen.scales
        for values in (car.to_dict(), car.goal.to_dict())
    )
    return OrderedDict(observation=own, achieved_goal=own.copy(), desired_goal=goal)


def _observer_of(seen: Any) -> Observer:
    options = [vars(seen).get(name) for name in OPTIONS]
    key = pickle.dumps(
        (type(seen), options, seen.env.PERCEPTION_DISTANCE, seen.env.config["policy_frequency"])
    )
    if key not in _observers:
        if len(_observers) == _KEPT_OBSERVERS:
            _observers.clear()
        _observers[key] = Observer(_as_kinematics(seen) if isinstance(seen, KinematicObservation) else seen)
    return _observers[key]

"""Where an episode of a highway-env environment is meant to end, if at a place."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from drive_risk.sim.roads.road import road_of

# A method that marks a class as having a goal -> whether a car is there, from the env and a step's info.
_GOALS: dict[str, Callable[[Any, Any, Mapping[str, Any]], Any]] = {
    "has_arrived": lambda env, ego, info: env.has_arrived(ego),
    "_is_success": lambda env, ego, info: np.all(info.get("is_success", False)),
    "compute_parking_score": lambda env, ego, info: env.vehicle_parked,
}


def has_goal(env_class: Any) -> bool:
    """Whether a highway-env class defines a place to reach."""
    return _has_finish_line(env_class) or any(hasattr(env_class, mark) for mark in _GOALS)


def at_goal(env: Any, ego: Any, info: Mapping[str, Any]) -> bool:
    """Whether the ego is at such a place, after the step that gave `info`. Any exit of a junction counts."""
    for mark, reached in _GOALS.items():
        if hasattr(env, mark):
            return bool(reached(env, ego, info))
    return _has_finish_line(type(env)) and env._is_terminated() and not ego.crashed


def _has_finish_line(env_class: Any) -> bool:
    return env_class._is_terminated in road_of(env_class).finish_lines

"""Where an episode of a highway-env environment is meant to end, if at a place."""

from collections.abc import Callable, Mapping
from typing import Any

from highway_env.envs.merge_env import MergeEnv, MergeGenericEnv

# These end an episode at a crash or past the merge, and nowhere else.
_FINISH_LINES = (MergeEnv._is_terminated, MergeGenericEnv._is_terminated)

# A method that marks a class as having a goal -> whether the ego is there, from the env and a step's info.
_GOALS: dict[str, Callable[[Any, Mapping[str, Any]], Any]] = {
    "has_arrived": lambda env, info: env.has_arrived(env.vehicle),
    "_is_success": lambda env, info: info.get("is_success"),
    "compute_parking_score": lambda env, info: env.vehicle_parked,
}


def has_goal(env_class: Any) -> bool:
    """Whether a highway-env class defines a place to reach."""
    return env_class._is_terminated in _FINISH_LINES or any(hasattr(env_class, mark) for mark in _GOALS)


def at_goal(env: Any, info: Mapping[str, Any]) -> bool:
    """Whether the ego is at such a place, after the step that gave `info`. Any exit of a junction counts."""
    for mark, reached in _GOALS.items():
        if hasattr(env, mark):
            return bool(reached(env, info))
    return type(env)._is_terminated in _FINISH_LINES and env._is_terminated() and not env.vehicle.crashed

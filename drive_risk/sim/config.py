"""A highway-env id's complete configuration, in plain values, and what follows from it."""

import inspect
import math
from collections.abc import Mapping
from contextlib import closing
from numbers import Real
from typing import Any

import numpy as np
from highway_env.vehicle.controller import MDPVehicle

from drive_risk.errors import InputError
from drive_risk.limits import MAX_EPISODE_STEPS
from drive_risk.sim.config_checks import check_strictly
from drive_risk.sim.env_ids import build_env, find_env, takes, trying
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.patches import is_shipped
from drive_risk.tables import merge


class _Tuple(list):
    """A list that was given as a tuple."""


class _Array(list):
    """A list that was given as a NumPy array."""


def resolve_config(env_id: str, overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    """As for a scenario file: merged deeply over the defaults, and refused where it would mislead."""
    spec, env_class = find_env(env_id)
    if takes(spec, "config"):
        defaults = merge(class_defaults(env_class), plain_config(spec.kwargs.get("config") or {}))
    else:
        defaults = instance_config(env_id, {})
    config = merge(defaults, plain_config(overrides or {}))
    if "duration" in config and "duration" not in defaults:
        raise InputError(
            f"{env_id} ignores 'duration': its registration or its road sets the episode's length"
        )
    check_strictly(config, defaults)
    return config


def overlay(config: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """As highway-env's `configure`. A table that lacks the `type` of the old one is merged into it."""
    return {**config, **{key: _completed(config.get(key), new, False) for key, new in changes.items()}}


def _completed(old: Any, new: Any, inside: bool) -> Any:
    both_tables = isinstance(old, Mapping) and isinstance(new, Mapping)
    if not both_tables or "type" in new or not (inside or "type" in old):
        return new
    return {**old, **{key: _completed(old.get(key), value, True) for key, value in new.items()}}


def class_defaults(env_class: type, shipped: bool = False) -> dict[str, Any]:
    """The class's `default_config` or, with `shipped`, that of its nearest ancestor in highway-env."""
    classes: Any = (c for c in env_class.mro() if hasattr(c, "_simulate") and (is_shipped(c) or not shipped))
    return plain_config(next(c for c in classes if not _needs_instance(c)).default_config())


def _needs_instance(env_class: Any) -> bool:
    method = env_class.default_config
    return not inspect.ismethod(method) and bool(inspect.signature(method).parameters)


def instance_config(env_id: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The config of an env that is made with these arguments."""
    spec = find_env(env_id)[0]
    with Isolation(), trying(env_id), closing(build_env(spec, as_given(arguments))) as env:
        return plain_config(env.get_wrapper_attr("config")) | {"offscreen_rendering": None}


def plain_config(value: Any) -> Any:
    """A deep copy in dicts, lists and Python's numbers, which `as_given` turns back."""
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, Mapping):
        return {key: plain_config(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        kind = _Tuple if isinstance(value, tuple | _Tuple) else _Array if isinstance(value, _Array) else list
        return kind(map(plain_config, value))
    if isinstance(value, np.ndarray) and value.ndim:
        return _Array(value.tolist())
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def as_given(value: Any, key: str = "") -> Any:
    """A deep copy for highway-env. It needs an image's shape as a tuple, which files cannot hold."""
    if isinstance(value, Mapping):
        return {name: as_given(item, name) for name, item in value.items()}
    if isinstance(value, _Array):
        return np.array(value)
    if isinstance(value, list):
        return (tuple if isinstance(value, _Tuple) or key == "observation_shape" else list)(
            map(as_given, value)
        )
    return value


def step_limit(env_id: str, config: Mapping[str, Any], max_episode_steps: int | None = None) -> int | None:
    """Steps after which an episode is cut off, with the rounding of highway-env's own clock.

    `max_episode_steps` replaces the registration's, and -1 lifts it.
    """
    spec, env_class = find_env(env_id)
    limits, duration = [max_episode_steps or spec.max_episode_steps or 0], config.get("duration")
    if isinstance(duration, Real) and (duration or is_shipped(env_class)):  # a subclass's 0 may mean none
        ticks = max(float(duration), 0) * config["policy_frequency"]
        if ticks <= MAX_EPISODE_STEPS:
            clock = np.cumsum(np.full(math.ceil(ticks) + 1, 1 / config["policy_frequency"]))
            limits.append(int(np.searchsorted(clock, float(duration))) + 1)
        elif ticks < 2**31:
            limits.append(math.ceil(ticks))
    return min((limit for limit in limits if limit > 0), default=None)


def step_seconds(config: Mapping[str, Any]) -> float:
    """The simulated time of a step: its whole frames."""
    return config["simulation_frequency"] // config["policy_frequency"] / config["simulation_frequency"]


def target_speeds(config: Mapping[str, Any]) -> list[float]:
    """The speeds among which meta-actions choose."""
    return _one_cars(config).get("target_speeds") or MDPVehicle.DEFAULT_TARGET_SPEEDS.tolist()


def top_speed(config: Mapping[str, Any]) -> float:
    """The fastest that the ego can be made to drive, forward or back."""
    action = _one_cars(config)
    if action["type"] == "DiscreteMetaAction":
        return max(map(abs, target_speeds(config)))
    limit = max(map(abs, action.get("speed_range") or [MDPVehicle.MAX_SPEED]))
    # The limit acts only once it is passed, one frame's acceleration later.
    return limit + max(map(abs, action.get("acceleration_range") or [5])) / config["simulation_frequency"]


def _one_cars(config: Mapping[str, Any]) -> Mapping[str, Any]:
    return config["action"].get("action_config", config["action"])

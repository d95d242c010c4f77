"""A highway-env id's configuration: merged deeply over its defaults, and checked."""

import inspect
import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from highway_env.envs.common import action, observation
from highway_env.envs.common.abstract import AbstractEnv
from highway_env.utils import class_from_path
from highway_env.vehicle.controller import MDPVehicle

from drive_risk.errors import InputError, unknown_name
from drive_risk.limits import CONFIG_AMOUNTS, CONFIG_COUNTS, MAX_EPISODE_STEPS
from drive_risk.tables import merge

# Observation classes whose `type` is not their name.
_SHORT_NAMES = {
    "KinematicObservation": "Kinematics",
    "KinematicsGoalObservation": "KinematicsGoal",
    "OccupancyGridObservation": "OccupancyGrid",
    "TimeToCollisionObservation": "TimeToCollision",
}


def find_env(env_id: str) -> tuple[EnvSpec, type[AbstractEnv]]:
    """The registration and the class of a highway-env id, which may be a user's subclass."""
    spec = gymnasium.spec(env_id)
    creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    if not (isinstance(creator, type) and issubclass(creator, AbstractEnv)):
        raise InputError(f"{env_id} is not a highway-env environment")
    return spec, creator


def resolve_config(env_id: str, overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    """The complete configuration, in plain values. Raises `InputError` for one that would mislead."""
    spec, env_class = find_env(env_id)
    defaults = _plain(merge(env_class.default_config(), spec.kwargs.get("config") or {}))
    config = merge(defaults, _plain(overrides or {}))
    if "duration" in config and "duration" not in defaults:
        raise InputError(
            f"{env_id} ignores 'duration': its registration or its road sets the episode's length"
        )
    _check_block("config", config, {"on_road_reward": 0, "controlled_vehicles": 1, **defaults})
    if config.get("controlled_vehicles", 1) != 1 or config["action"].get("type") == "MultiAgentAction":
        raise InputError("several controlled cars are not supported: an episode's outcome is that of one ego")
    for name, module in (("observation", observation), ("action", action)):
        _check_block(name, config[name], _options(name, module, config[name]) | defaults[name])
    _check_frequencies(config)
    _check_ranges(config)
    return config


def step_limit(env_id: str, config: Mapping[str, Any]) -> int | None:
    """Steps after which an episode is cut off, with the rounding of highway-env's own clock."""
    limits = [gymnasium.spec(env_id).max_episode_steps]
    if "duration" in config:
        ticks = math.ceil(config["duration"] * config["policy_frequency"]) + 1
        clock = np.cumsum(np.full(ticks, 1 / config["policy_frequency"]))
        limits.append(int(np.searchsorted(clock, config["duration"])) + 1)
    return min((limit for limit in limits if limit), default=None)


def is_shipped(env_class: type) -> bool:
    """Whether a class is highway-env's or this package's, so that what it does with its config is known."""
    return env_class.__module__.partition(".")[0] in ("highway_env", "drive_risk")


def target_speeds(config: Mapping[str, Any]) -> list[float]:
    """The speeds among which meta-actions choose."""
    return config["action"].get("target_speeds") or MDPVehicle.DEFAULT_TARGET_SPEEDS.tolist()


def top_speed(config: Mapping[str, Any]) -> float:
    """The fastest that the ego can be made to drive, forward or back."""
    action = config["action"]
    if action["type"] == "DiscreteMetaAction":
        return max(map(abs, target_speeds(config)))
    limit = max(map(abs, action.get("speed_range") or [MDPVehicle.MAX_SPEED]))
    # The limit acts only once it is passed, one frame's acceleration later.
    return limit + max(map(abs, action.get("acceleration_range") or [5])) / config["simulation_frequency"]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _options(name: str, module: Any, block: Mapping[str, Any]) -> dict[str, Any]:
    """What the constructor of an observation or action type accepts, with its defaults."""
    root = getattr(module, f"{name.title()}Type")
    classes = {title: c for title, c in vars(module).items() if isinstance(c, type) and root in c.mro()[1:]}
    types = {_SHORT_NAMES.get(title, title): found for title, found in classes.items()}
    if not isinstance(block.get("type"), str) or block["type"] not in types:
        raise unknown_name(f"{name} type", block.get("type"), types)
    options: dict[str, Any] = {"flatten": False}  # highway-env's own examples pass it, to no effect
    for ancestor in types[block["type"]].mro()[:-1]:
        options |= {key: p.default for key, p in inspect.signature(ancestor).parameters.items()}
    return {"type": ""} | {key: value for key, value in options.items() if key not in ("env", "kwargs")}


def _check_block(name: str, block: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    for key, value in block.items():
        if key not in defaults:
            raise unknown_name(f"{name} key", key, defaults)
        default = defaults[key]
        if key in CONFIG_COUNTS and not (isinstance(value, Integral) and _within(value, *CONFIG_COUNTS[key])):
            wanted = "a whole number from {:,} to {:,}".format(*CONFIG_COUNTS[key])
        elif key in CONFIG_AMOUNTS and not _within(value, *CONFIG_AMOUNTS[key]):
            wanted = "a number from {:,} to {:,}".format(*CONFIG_AMOUNTS[key])
        elif isinstance(default, bool) and value not in (True, False):
            wanted = "true or false"
        elif _within(default) and not _within(value):
            wanted = "a finite number"
        elif isinstance(default, dict) and not isinstance(value, dict):
            wanted = "a table"
        else:
            continue
        raise InputError(f"{name} key {key!r} must be {wanted}, not {value!r}")


def _within(value: Any, least: float = -1e300, greatest: float = 1e300) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= greatest


def _check_frequencies(config: Mapping[str, Any]) -> None:
    frames, steps = config["simulation_frequency"], config["policy_frequency"]
    if not math.isclose(frames // steps * steps, frames):
        raise InputError(
            f"policy_frequency {steps} must divide simulation_frequency {frames}: "
            "otherwise the traffic runs slower than the clock, or not at all"
        )
    if config.get("duration", 0) * steps > MAX_EPISODE_STEPS:
        raise InputError(f"duration times policy_frequency may be at most {MAX_EPISODE_STEPS:,} steps")
    if "spawn_probability" in config and frames < 2:
        raise InputError("the right-of-way rule needs a simulation_frequency of at least 2")


def _check_ranges(config: Mapping[str, Any]) -> None:
    seen = config["observation"]
    if not isinstance(seen.get("features_range") or {}, dict):
        raise InputError("features_range must be a table from features to [low, high]")
    ranges = {f"features_range.{key}": pair for key, pair in (seen.get("features_range") or {}).items()}
    ranges["reward_speed_range"] = config.get("reward_speed_range", [0, 1])
    for name, pair in ranges.items():
        if not (_numbers(pair) and len(pair) == 2):
            raise InputError(f"{name} must be two different numbers, not {pair!r}")
    speeds = config["action"].get("target_speeds")
    if speeds is not None and not _numbers(speeds):
        raise InputError(f"target_speeds must be at least two numbers, first and last apart, not {speeds!r}")
    if seen.get("vehicles_count") == 0:
        raise InputError("the observation's vehicles_count includes the ego, so it must be at least 1")
    if seen.get("order", "sorted") not in ("sorted", "shuffled"):
        raise unknown_name("observation order", seen["order"], ("sorted", "shuffled"))
    lane = config.get("initial_lane_id")
    if lane is not None and not (isinstance(lane, int) and 0 <= lane < config.get("lanes_count", lane + 1)):
        raise InputError(f"initial_lane_id must be a lane number below lanes_count, not {lane!r}")
    try:
        class_from_path(config["other_vehicles_type"])
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"other_vehicles_type {config['other_vehicles_type']!r} names no class") from error


def _numbers(values: Any) -> bool:
    return (
        isinstance(values, list) and len(values) > 1 and all(map(_within, values)) and values[0] != values[-1]
    )

"""Which values of a config are refused, and which are unusual enough to be left to highway-env."""

import math
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

from highway_env.utils import class_from_path

from drive_risk.errors import InputError, unknown_name
from drive_risk.limits import CONFIG_AMOUNTS, CONFIG_COUNTS, MAX_EPISODE_STEPS
from drive_risk.sim.config_keys import PARTS, typed_tables, types_of

# Any size of these runs alike on every backend.
_UNBOUNDED = ("duration", "spawn_probability", "ego_spacing")
_LIMITS = CONFIG_COUNTS | CONFIG_AMOUNTS


def check_runnable(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """Refuse what would take all memory, pay NaN, or run no traffic. `defaults` are highway-env's own."""
    for name, block, known in _blocks(config, defaults):
        for key in block.keys() & known.keys():
            value, most = block[key], math.inf if key in _UNBOUNDED else _LIMITS.get(key, (0, math.inf))[1]
            not_a_table = key in PARTS and not isinstance(value, dict)
            if not_a_table or (isinstance(value, Real) and not float(value) <= most):
                raise InputError(_bad_value(name, key, value, known[key]) or f"{key} must be a number")
    for key in ("simulation_frequency", "policy_frequency"):
        if not _within(config[key], *CONFIG_AMOUNTS["policy_frequency"]):
            raise InputError(_bad_value("config", key, config[key], 1))
    frames, steps = config["simulation_frequency"], config["policy_frequency"]
    if steps > frames:
        raise InputError(
            f"policy_frequency {steps} is above simulation_frequency {frames}, so no car would ever move"
        )
    try:
        class_from_path(config["other_vehicles_type"])
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"other_vehicles_type {config['other_vehicles_type']!r} names no class") from error


def check_strictly(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """Refuse unknown keys, unusual values and an uneven clock, as a scenario file must."""
    for name, block, known in _blocks(config, {"on_road_reward": 0, "controlled_vehicles": 1, **defaults}):
        for key in (key for key in block if key not in known):
            raise unknown_name(f"{name} key", key, known)
    check_runnable(config, defaults)
    for problem in _problems(config, defaults, ()):
        raise InputError(problem)
    if uneven_clock(config):
        raise InputError(
            f"policy_frequency {config['policy_frequency']} must divide simulation_frequency "
            f"{config['simulation_frequency']}: otherwise the traffic runs slower than the clock"
        )
    if config.get("duration", 0) * config["policy_frequency"] > MAX_EPISODE_STEPS:
        raise InputError(f"duration times policy_frequency may be at most {MAX_EPISODE_STEPS:,} steps")


def unusual_value(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> str | None:
    """What is wrong with the first value outside its usual range. highway-env may run it all the same."""
    return next(_problems(config, defaults, _UNBOUNDED), None)


def uneven_clock(config: Mapping[str, Any]) -> bool:
    frames, steps = config["simulation_frequency"], config["policy_frequency"]
    return not math.isclose(frames // steps * steps, frames)


def _blocks(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """The config and each observation or action in it: a name, the table, and the defaults of its keys."""
    yield "config", config, defaults
    for part in PARTS:
        for path, table, options in typed_tables((part,), config[part]):
            if options:  # highway-env's own examples pass `flatten`, to no effect
                yield part, table, {"flatten": False} | options | (defaults[part] if path == (part,) else {})


def _problems(config: Mapping[str, Any], defaults: Mapping[str, Any], free: tuple[str, ...]) -> Iterator[str]:
    for part in PARTS:
        for _, table, options in typed_tables((part,), config[part]):
            if options is None:
                yield str(unknown_name(f"{part} type", table.get("type"), types_of(part)))
    for name, block, known in _blocks(config, defaults):
        for key, value in block.items():
            if key in known and not (key in free and _within(value, 0, math.inf)):
                yield from filter(None, [_bad_value(name, key, value, known[key])])
        yield from _bad_ranges(name, block)
    if "spawn_probability" in defaults and config["simulation_frequency"] < 2:
        yield "the right-of-way rule needs a simulation_frequency of at least 2"


def _bad_value(name: str, key: str, value: Any, default: Any) -> str | None:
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
        return None
    return f"{name} key {key!r} must be {wanted}, not {value!r}"


def _bad_ranges(name: str, block: Mapping[str, Any]) -> Iterator[str]:
    features_range = block.get("features_range") or {}
    if not isinstance(features_range, dict):
        yield "features_range must be a table from features to [low, high]"
        return
    ranges = {f"features_range.{key}": pair for key, pair in features_range.items()}
    for title, pair in (ranges | {"reward_speed_range": block.get("reward_speed_range", [0, 1])}).items():
        if not (_numbers(pair) and len(pair) == 2):
            yield f"{title} must be two different numbers, not {pair!r}"
    speeds, lane = block.get("target_speeds"), block.get("initial_lane_id")
    if speeds is not None and not _numbers(speeds):
        yield f"target_speeds must be at least two numbers, first and last apart, not {speeds!r}"
    if name == "observation" and block.get("vehicles_count") == 0:
        yield "the observation's vehicles_count includes the ego, so it must be at least 1"
    if name == "observation" and block.get("order", "sorted") not in ("sorted", "shuffled"):
        yield str(unknown_name("observation order", block["order"], ("sorted", "shuffled")))
    if lane is not None and not (isinstance(lane, int) and 0 <= lane < block.get("lanes_count", lane + 1)):
        yield f"initial_lane_id must be a lane number below lanes_count, not {lane!r}"


def _within(value: Any, least: float = -1e300, greatest: float = 1e300) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= greatest


def _numbers(values: Any) -> bool:
    return (
        isinstance(values, list) and len(values) > 1 and all(map(_within, values)) and values[0] != values[-1]
    )

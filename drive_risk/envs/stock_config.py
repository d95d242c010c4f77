"""`config=` on a highway-env id: taken as highway-env takes it, with one warning for all that it ignores."""

import inspect
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import reduce
from operator import getitem
from typing import Any

from drive_risk.errors import InputError
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.config import class_defaults, instance_config, overlay, plain_config, step_seconds
from drive_risk.sim.config_checks import check_runnable, uneven_clock
from drive_risk.sim.config_keys import Path, own_functions, unread_keys
from drive_risk.sim.env_ids import find_env, sets_itself_up, takes
from drive_risk.sim.patches import is_shipped

_ABSENT = object()
_ENDLESS = 1e300  # s, in place of an infinite duration, which JSON cannot hold
_CALLERS = (
    "drive_risk.",
    "gymnasium.",
    "stable_baselines3.",
    "contextlib",
)  # between a script and its warning


class ConfigWarning(UserWarning):
    """A config runs as on highway-env, but not as its author may think."""


def stock_config(
    env_id: str, stored: Mapping[str, Any], given: Mapping[str, Any] | None, arguments: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The complete config, and the other arguments of `gymnasium.make`.

    `given` changes a `stored` config as `configure` would, and without one is that function's `config`.
    """
    spec, env_class = find_env(env_id)
    defaults, arguments = class_defaults(env_class), plain_config(arguments)
    changes = plain_config(given if stored or given is not None else spec.kwargs.get("config")) or {}
    before = overlay(defaults, plain_config(stored))
    config = overlay(before, changes)
    check_runnable(config, class_defaults(env_class, shipped=True))
    if not stored and sets_itself_up(spec):
        arguments["config"] = None if given is None else {key: config[key] for key in changes}
        made = instance_config(env_id, arguments)
        config = made if takes(spec, "config") else overlay(made, changes)
        defaults |= {key: value for key, value in made.items() if key not in changes}

    if config.get("duration") == math.inf:
        config["duration"] = _ENDLESS
    unread = unread_keys(env_class, defaults, {key: config[key] for key in changes if key in config})
    unread = {path: known for path, known in unread.items() if _at(before, path) != _at(config, path)}
    ignored = [_with_hint(path, known) for path, known in unread.items()]
    if is_shipped(env_class) and not (own_functions(env_class) or spec.additional_wrappers):
        for path in unread:  # so that they can neither change the engine's reading, nor part equal results
            del _at(config, path[:-1])[path[-1]]
    if changes:
        changed = [key for key in changes if key in config and config[key] != before.get(key)]
        _warn(env_id, list(_notes(Blueprint(env_id, config, arguments), changed, ignored)))
    return config, arguments


def _notes(blueprint: Blueprint, changed: list[str], ignored: list[str]) -> Iterator[str]:
    config, road = blueprint.config, blueprint.road
    if is_shipped(blueprint.env_class):
        ignored = ignored + [key for key in changed if f"config.{key}" in road.ignored]
    if ignored:
        yield f"unused config keys: {', '.join(ignored)}"
    if uneven_clock(config) and {"policy_frequency", "simulation_frequency"}.intersection(changed):
        yield (
            f"policy_frequency {config['policy_frequency']} does not divide simulation_frequency "
            f"{config['simulation_frequency']}, so a step simulates {step_seconds(config):.3g} s "
            f"while `duration` counts {1 / config['policy_frequency']:.3g} s"
        )
    switches = class_defaults(blueprint.env_class, shipped=True)
    for key in changed:
        if isinstance(switches.get(key), bool) and isinstance(config[key], str):
            yield f"{key} {config[key]!r} counts as {bool(config[key])}"
    if blueprint.unusual or ("destination" in changed and road.lacking()):
        sample = blueprint.sample
        try:
            road.check(sample)
        except InputError as doubt:
            yield str(doubt)


def _warn(env_id: str, notes: list[str]) -> None:
    if notes:
        frame, level = inspect.currentframe(), 1
        while frame and frame.f_globals.get("__name__", "").startswith(_CALLERS):
            frame, level = frame.f_back, level + 1
        warnings.warn(f"{env_id}: {'; '.join(notes)}", ConfigWarning, stacklevel=level)


def _with_hint(path: Path, known: Any) -> str:
    near = get_close_matches(str(path[-1]), list(map(str, known)), n=1, cutoff=0.85)
    return ".".join(map(str, path)) + (f" (did you mean {near[0]}?)" if near else "")


def _at(config: Mapping[str, Any], path: Path) -> Any:
    with suppress(LookupError, TypeError):
        return reduce(getitem, path, config)
    return _ABSENT

"""Which keys of a config an environment reads."""

import inspect
from collections.abc import Iterator, Mapping
from functools import cache
from types import CodeType
from typing import Any

from highway_env.envs.common import action, observation

from drive_risk.sim.patches import is_shipped

PARTS = {"observation": observation, "action": action}
# Observation classes whose `type` is not their name.
_SHORT_NAMES = {
    "KinematicObservation": "Kinematics",
    "KinematicsGoalObservation": "KinematicsGoal",
    "OccupancyGridObservation": "OccupancyGrid",
    "TimeToCollisionObservation": "TimeToCollision",
}

Path = tuple[Any, ...]  # the keys that lead into nested tables


@cache
def types_of(part: str) -> dict[str, dict[str, Any]]:
    """Each of highway-env's observation or action types, with its options and their defaults."""
    module = PARTS[part]
    root, types = getattr(module, f"{part.title()}Type"), {}
    for title, found in vars(module).items():
        if isinstance(found, type) and root in found.mro()[1:]:
            taken = [p for c in found.mro()[:-1] for p in inspect.signature(c).parameters.values()]
            options = {p.name: p.default for p in taken if p.name not in ("env", "kwargs")}
            types[_SHORT_NAMES.get(title, title)] = {"type": ""} | options
    return types


def typed_tables(path: Path, table: Any) -> Iterator[tuple[Path, Mapping[str, Any], dict[str, Any] | None]]:
    """The observation or action at `path`, and those inside it: where, the table, and its type's options."""
    if isinstance(table, Mapping):
        part = path[0]
        yield path, table, types_of(part).get(str(table.get("type")))
        yield from typed_tables((*path, f"{part}_config"), table.get(f"{part}_config"))
        several = table.get(f"{part}_configs") or ()
        for key, inner in several.items() if isinstance(several, Mapping) else enumerate(several):
            yield from typed_tables((*path, f"{part}_configs", key), inner)


def unread_keys(env_class: type, defaults: Mapping[str, Any], config: Mapping[str, Any]) -> dict[Path, Any]:
    """The keys of `config` that the class has no use for, each with the keys that could stand there."""
    own = {text for function in own_functions(env_class) for text in _texts(function.__code__)}
    weights = {  # highway-env weighs each term of `_rewards` by the key of its name
        text
        for c in env_class.mro()
        for name in ("_rewards", "_agent_rewards")
        if inspect.isfunction(vars(c).get(name))
        for text in _texts(vars(c)[name].__code__)
        if text.endswith("_reward")
    }
    unread: dict[Path, Any] = {(key,): defaults for key in config if key not in {*defaults, *weights, *own}}
    for part in PARTS:
        for path, table, options in typed_tables((part,), config.get(part)):
            unread |= {(*path, key): options for key in table if options and key not in {*options, *own}}
    return unread


def own_functions(env_class: type) -> list[Any]:
    """The user's code in a class, with the functions and classes of the same module that it names."""
    found = [function for c in env_class.mro() for function in _functions(c)]
    for function in found:
        named = map(function.__globals__.get, _names(function.__code__))
        near = [each for each in named if getattr(each, "__module__", None) == function.__module__]
        found += [other for each in near for other in _functions(each) if other not in found]
    return found


def _functions(defined: Any) -> list[Any]:
    members = vars(defined).values() if isinstance(defined, type) else [defined]
    bare = [getattr(member, "fget", None) or getattr(member, "__func__", member) for member in members]
    return [
        inspect.unwrap(function)
        for function in bare
        if inspect.isfunction(function)
        and not is_shipped(function)
        and not str(function.__module__).startswith(("gymnasium.", "typing"))
    ]


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _texts(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType | tuple | frozenset):
        for part in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _texts(part)

"""What opening a stored scenario would import, beyond highway-env and this package."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

import gymnasium
from highway_env.vehicle.kinematics import Vehicle

from drive_risk.envs.schema import WrittenScenario
from drive_risk.errors import InputError

_OURS = ("highway_env", "drive_risk")


def foreign_imports(scenario: WrittenScenario) -> list[str]:
    """The modules that `scenario` names and that only its author can vouch for. None of them is imported.

    A class path passes only if it names a vehicle class of highway-env, or one that the program has already
    imported. Starting with our name is not enough: a module's attributes include all that it imports.
    """
    settings = [scenario.config, getattr(scenario, "arguments", {})]
    paths = [path for path in _class_paths(settings) if not _is_vehicle(path)]
    modules = {path.rpartition(".")[0] for path in paths}
    module, _, env_id = scenario.base.rpartition(":")
    if module and module not in (*_OURS, *sys.modules):
        modules.add(module)
    entry_point = getattr(gymnasium.registry.get(env_id), "entry_point", None)
    if isinstance(entry_point, str):
        module = entry_point.partition(":")[0]
        if module.partition(".")[0] not in _OURS and module not in sys.modules:
            modules.add(module)
    return sorted(modules)


def check_trust(what: object, scenario: WrittenScenario | None, trust: bool) -> None:
    """Refuse the stored scenario of `what` if it has foreign imports, unless the user trusts it."""
    if scenario and not trust and (modules := foreign_imports(scenario)):
        raise InputError(
            f"{what} would import {', '.join(modules)}, which can run any code; "
            "if you trust its author, pass --trust, or trust=True in Python"
        )


def _class_paths(value: Any, key: str = "") -> Iterator[str]:
    """Dotted text under a key that speaks of a type or a class, at any depth."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _class_paths(item, str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _class_paths(item, key)
    elif isinstance(value, str) and "." in value and ("type" in key or "class" in key):
        yield value


def _is_vehicle(path: str) -> bool:
    module, _, name = path.rpartition(".")
    if module.startswith("highway_env.vehicle.") and all(map(str.isidentifier, module.split("."))):
        with suppress(ImportError):
            import_module(module)
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name)  # a module's __getattr__ may import
    return isinstance(found, type) and issubclass(found, Vehicle)

"""Finds and reads what a scenario's name stands for, without highway-env: a mistake is answered at once."""

import re
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from drive_risk.envs.registration import preset_files
from drive_risk.envs.schema import WrittenScenario
from drive_risk.errors import InputError, unknown_name
from drive_risk.files import read_toml, validated
from drive_risk.tables import merge

Written = str | Path | Mapping[str, Any]  # a name, a file, or a dict in a file's format


def preset_names() -> list[str]:
    return list(preset_files())


def stock_ids() -> list[str]:
    return [
        key for key, spec in gymnasium.registry.items() if str(spec.entry_point).startswith("highway_env")
    ]


def find_id(name: str) -> EnvSpec | None:
    """The registration of `id`, or of `module:id` once that module is imported."""
    named = re.fullmatch(r"([A-Za-z_][\w.]*):([\w][\w./-]*)(?<!\.toml)", name)
    if re.search(r"-v\d+$", name):
        import_module("highway_env")  # registers its ids
    if not named or Path(name).is_file():
        return gymnasium.registry.get(name)
    module, env_id = named.groups()
    try:
        import_module(module)
    except ImportError as error:
        raise InputError(f"cannot import {module}, which is to register {env_id}: {error}") from error
    if env_id not in gymnasium.registry:
        raise InputError(f"{module} registers no such id: {unknown_name('id', env_id, gymnasium.registry)}")
    return gymnasium.registry[env_id]


def find_scenario(name: Written) -> WrittenScenario:
    """The scenario as it is written, before highway-env has checked and completed its `config`."""
    if isinstance(name, Mapping):
        title = Path(str(name.get("extends", name.get("base", "")))).name.removesuffix(".toml")
        tables = {"name": f"{title}-variant"} | _extended(as_written(name), Path(), [], True)
        return validated(WrittenScenario, tables, "the scenario's dict: ")
    spec = find_id(str(name))
    if spec and "scenario" in spec.kwargs:
        return find_scenario(spec.kwargs["scenario"])
    if spec:
        ours = str(name).partition(":")[0] in ("highway_env", "drive_risk")
        return WrittenScenario(name=spec.id, base=spec.id if ours else str(name), stock=True)
    path = _locate(name, Path())
    return validated(WrittenScenario, {"name": path.stem} | _read(path, []), f"{path.name}: ")


def own_tables(name: Written) -> dict[str, Any]:
    """What the user's own files or dict say of a scenario, without what they inherit from a preset."""
    if isinstance(name, Mapping):
        return _extended(as_written(name), Path(), [], False)
    return _read(_locate(name, Path()), [], presets=False)


def _locate(name: str | Path, folder: Path) -> Path:
    presets = preset_files()
    if name in presets:
        return presets[str(name)]
    path = folder / Path(name).expanduser()
    if path.suffix.lower() == ".toml" or path.is_file():
        return path
    error = unknown_name("scenario", str(name), [*presets, *stock_ids()])
    raise InputError(f"{error} (a TOML file, or a highway-env id such as merge-v0, works too)")


def _read(path: Path, descendants: list[Path], presets: bool = True) -> dict[str, Any]:
    """A file's tables, merged over those of the file that it extends; over a preset's only with `presets`."""
    if not presets and path in preset_files().values():
        return {}
    chain = [*descendants, path.resolve()]
    if chain[-1] in descendants:
        raise InputError(f"scenario files extend each other in a cycle: {' -> '.join(p.name for p in chain)}")
    return _extended(read_toml(path), path.parent, chain, presets)


def _extended(tables: dict[str, Any], folder: Path, chain: list[Path], presets: bool) -> dict[str, Any]:
    if "extends" not in tables:
        return tables
    parent = _read(_locate(str(tables.pop("extends")), folder), chain, presets)
    inherited = {key: value for key, value in parent.items() if key not in ("name", "version", "description")}
    for recipes in _subtables(inherited.get("recipes")):
        for recipe in _subtables(recipes):
            for name in tables.keys() & {"reward", "traffic", "sensing"}:  # they would hide this file's own
                recipe.pop(name, None)
    merged = merge(inherited, tables)
    for name in ("traffic", "sensing"):  # a distribution replaces the parent's whole
        if isinstance(tables.get(name), dict):
            merged[name] |= tables[name]
    return merged


def as_written(value: Any) -> Any:
    """In the types that TOML gives, from those that Python and NumPy offer."""
    if isinstance(value, Mapping):
        return {key: as_written(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_written(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _subtables(table: Any) -> list[dict[str, Any]]:
    return [value for value in table.values() if isinstance(value, dict)] if isinstance(table, dict) else []

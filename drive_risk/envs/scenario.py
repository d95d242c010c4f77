"""Finds and resolves what a `scenario` argument names.

highway-env is slow to import, so that waits until the name and the file are known to be sound.
"""

import re
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium
from pydantic import ValidationError

from drive_risk.envs.registration import preset_files
from drive_risk.envs.schema import Scenario
from drive_risk.errors import InputError, unknown_name
from drive_risk.files import first_problem, read_toml
from drive_risk.tables import merge

__all__ = ["Scenario", "ScenarioLike", "find_scenario", "load_scenario", "preset_names"]

ScenarioLike = str | Path | Scenario | type[gymnasium.Env]


def preset_names() -> list[str]:
    return list(preset_files())


def load_scenario(scenario: ScenarioLike, config: Mapping[str, Any] | None = None) -> Scenario:
    """Resolve a preset's name, a TOML file, a highway-env id, or a subclass of a highway-env environment.

    `config` is merged deeply over the scenario's own highway-env configuration. A file is refused if a
    setting in it does nothing or its road is too short; a `Scenario`, as runs and results store it, is not.
    """
    if isinstance(scenario, type):
        scenario = _register(scenario)
    if not isinstance(config, Mapping | None):
        raise InputError(f"config must be a dict of highway-env settings, not {config!r}")
    found = scenario if isinstance(scenario, Scenario) else find_scenario(scenario)
    from drive_risk.sim.config import resolve_config

    if found.base not in gymnasium.registry:
        raise unknown_name("highway-env id", found.base, _stock_ids())
    found = found.model_copy(update={"config": resolve_config(found.base, merge(found.config, config or {}))})
    _check_fit(found)
    _check_written(scenario, found, config or {})
    return found


def _register(env_class: Any) -> str:
    env_id = f"custom/{env_class.__name__}"
    gymnasium.registry.pop(env_id, None)
    gymnasium.register(env_id, env_class)
    return env_id


def _stock_ids() -> list[str]:
    return [
        key for key, spec in gymnasium.registry.items() if str(spec.entry_point).startswith("highway_env")
    ]


def find_scenario(name: str | Path) -> Scenario:
    """The scenario as it is written, before highway-env has checked and completed its `config`."""
    if re.search(r"-v\d+$", str(name)):
        import_module("highway_env")  # registers its ids
    spec = gymnasium.registry.get(str(name))
    if spec and "scenario" in spec.kwargs:
        return find_scenario(spec.kwargs["scenario"])
    if spec:
        return Scenario(name=spec.id, base=spec.id, stock=True)
    path = _locate(name, Path())
    try:
        return Scenario.model_validate({"name": path.stem} | _read(path, []))
    except ValidationError as error:
        raise InputError(f"{path.name}: {first_problem(error)}") from error


def _locate(name: str | Path, folder: Path) -> Path:
    presets = preset_files()
    if name in presets:
        return presets[str(name)]
    path = folder / Path(name).expanduser()
    if path.suffix.lower() == ".toml" or path.is_file():
        return path
    error = unknown_name("scenario", str(name), [*presets, *_stock_ids()])
    raise InputError(f"{error} (a TOML file, or a highway-env id such as merge-v0, works too)")


def _read(path: Path, descendants: list[Path], presets: bool = True) -> dict[str, Any]:
    """A file's tables, merged over those of the file that it extends; over a preset's only with `presets`."""
    if not presets and path in preset_files().values():
        return {}
    chain = [*descendants, path.resolve()]
    if chain[-1] in descendants:
        raise InputError(f"scenario files extend each other in a cycle: {' -> '.join(p.name for p in chain)}")
    tables = read_toml(path)
    if "extends" not in tables:
        return tables
    parent = _read(_locate(str(tables.pop("extends")), path.parent), chain, presets)
    inherited = {key: value for key, value in parent.items() if key not in ("name", "version", "description")}
    if "reward" in tables:  # the parent's training rewards would hide this file's own
        for recipes in _subtables(inherited.get("recipes")):
            for recipe in _subtables(recipes):
                recipe.pop("reward", None)
    merged = merge(inherited, tables)
    if isinstance(tables.get("traffic"), dict):  # a distribution replaces the parent's whole
        merged["traffic"] |= tables["traffic"]
    return merged


def _subtables(table: Any) -> list[dict[str, Any]]:
    return [value for value in table.values() if isinstance(value, dict)] if isinstance(table, dict) else []


def _check_written(source: str | Path | Scenario, scenario: Scenario, config: Mapping[str, Any]) -> None:
    """Refuse what the user has just written, in files or as `config`, and nothing that was stored."""
    from drive_risk.envs.idle_settings import idle_settings
    from drive_risk.envs.road_length import road_too_short

    stored = isinstance(source, Scenario)
    is_file = not stored and str(source) not in gymnasium.registry
    if scenario.name == scenario.base and not is_file:
        return  # a stock id runs as highway-env would run it
    tables = _read(_locate(str(source), Path()), [], presets=False) if is_file else {}
    problem = next(idle_settings(scenario, merge(tables, {"config": config})), None)
    if not stored or config:
        problem = problem or road_too_short(scenario)
    if problem:
        raise InputError(f"{scenario.name}: {problem}")


def _check_fit(scenario: Scenario) -> None:
    """Refuse tables that the base would ignore."""
    from drive_risk.sim.config import find_env, resolve_config, step_limit
    from drive_risk.sim.roads.road import road_of

    config, problem = scenario.config, None
    viewed, road = scenario.viewed, road_of(find_env(scenario.base)[1])
    disturbed = {name for name, chance in scenario.disturbances if chance}
    if scenario.goal == "arrive" and not scenario.has_goal:
        problem = f"{scenario.base} has no goal to arrive at"
    elif scenario.traffic.arrival_rate and road.arrival_keys.keys().isdisjoint(config):
        problem = f"no cars arrive on {scenario.base}, so arrival_rate would do nothing"
    elif "failure_to_yield" in disturbed and not road.has_junction:
        problem = "failure_to_yield needs an intersection"
    elif "lost_command" in disturbed and config["action"]["type"] != "DiscreteMetaAction":
        problem = "lost_command needs DiscreteMetaAction"
    elif scenario.stock:
        return
    elif step_limit(scenario.base, config) is None:
        problem = f"{scenario.base} has no time limit, which a scenario file needs"
    elif viewed and config["observation"] != resolve_config(scenario.base, None)["observation"]:
        problem = "highway-env's observation is not used here; set [observation] in a scenario file instead"
    elif not viewed and config["observation"]["type"] != "Kinematics":
        problem = 'observation kind "stock" needs a Kinematics observation in [config]'
    if problem:
        raise InputError(f"{scenario.name}: {problem}")

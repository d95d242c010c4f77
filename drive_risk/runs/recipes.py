"""A recipe: everything about how an agent is trained, as plain values."""

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from drive_risk.envs.schema import WrittenScenario
from drive_risk.errors import InputError, unknown_name
from drive_risk.files import read_toml, validated
from drive_risk.limits import MAX_WIDTH, check_setting
from drive_risk.runs.catalogue import AGENTS, agent_class
from drive_risk.tables import merge

RECIPES = ("quick", "full")
FULL_FACTOR = 4  # times the steps of `quick`, where a scenario has no `full` recipe
_SET_BY_THE_RUN = {"self", "policy", "env", "seed", "device", "verbose", "defaults", "_init_setup_model"}


class Sizes(NamedTuple):
    """The defaults that suit a backend's speed."""

    steps: int
    n_envs: int
    episodes: int  # of a reported evaluation
    eval_episodes: int  # the most that score a checkpoint
    eval_freq: int  # the fewest steps between scored checkpoints


SIZES = {
    "compiled": Sizes(500_000, 32, 10_000, 2_000, 25_000),
    "hybrid": Sizes(100_000, 16, 1_000, 200, 10_000),
    "highway-env": Sizes(20_000, 8, 200, 50, 5_000),
}


class Recipe(BaseModel):
    """The keys below, and beside them any argument of the agent's constructor."""

    model_config = ConfigDict(extra="allow", frozen=True)

    steps: int
    n_envs: int
    eval_episodes: int | None = None  # to score a checkpoint
    eval_freq: int | None = None  # steps between checkpoints that are scored
    collision_weight: float | None = None  # with the next two, a checkpoint's score
    min_success: float | None = None
    min_speed: float | None = None  # m/s
    encoder: Literal["vehicles"] | None = None
    encoder_kwargs: dict[str, Any] = {}
    static_cvar: float | None = None
    collision_budget: float | None = None
    driving_state: bool = False
    # These are laid over the scenario's tables of the same names, in training only.
    reward: dict[str, Any] = {}
    traffic: dict[str, Any] = {}
    sensing: dict[str, Any] = {}

    @property
    def arguments(self) -> dict[str, Any]:
        """The keys that go to the agent's constructor."""
        return dict(self.model_extra or {})

    def plain(self) -> dict[str, Any]:
        """The keys in force, as values that TOML can hold."""
        return _without_none(self.model_dump(mode="json", exclude_defaults=True))


def resolve_recipe(
    scenario: WrittenScenario, agent: str, name: str, backend: str, overrides: Mapping[str, Any]
) -> Recipe:
    """Lay `overrides` over the scenario's recipe for `agent`, or over the default one. None removes a key.

    The agent's own defaults are written out, so that a run keeps them when a release changes one.
    """
    for key, tables in scenario.recipes.items():
        if key not in AGENTS:
            raise unknown_name(f"agent in the recipes of {scenario.name}:", key, AGENTS)
        for table in set(tables) - set(RECIPES):
            raise unknown_name(f"recipe in {scenario.name}:", table, RECIPES)
    if name not in RECIPES:
        raise unknown_name("recipe", name, RECIPES)
    own = scenario.recipes.get(agent, {})
    values = own["quick"] if "quick" in own else _default_recipe(scenario, agent, backend)
    values = {"steps": SIZES[backend].steps, "n_envs": SIZES[backend].n_envs} | values
    if name == "full":
        check_values(values)
        values = merge(values, own.get("full", {"steps": FULL_FACTOR * float(values["steps"])}))
    if not (scenario.stock or scenario.viewed or _shows_vehicles(scenario)):  # a preset with a grid
        values |= {"encoder": None, "encoder_kwargs": None}
    return check_recipe(agent, own_defaults(agent) | _without_none(merge(values, overrides)))


def check_values(values: Mapping[str, Any]) -> Recipe:
    """Refuse what is wrong in part of a recipe for any agent. Unlike `check_recipe`, this needs no torch."""
    recipe = validated(Recipe, {"steps": 1, "n_envs": 1} | _without_none(values))
    for key, value in recipe:
        sized = key in ("policy_kwargs", "encoder_kwargs")
        check_setting(key, value, (-MAX_WIDTH, MAX_WIDTH) if sized else None)
    return recipe


def check_recipe(agent: str, values: Mapping[str, Any]) -> Recipe:
    """Check every key's name, type and size, and turn 1e6 into an integer where one is needed."""
    values = _without_none(values)
    if missing := {"steps", "n_envs"} - values.keys():
        raise InputError(f"a recipe needs {min(missing)}")
    types = {name: parameter.annotation for name, parameter in _parameters(agent).items()}
    for key, value in values.items():
        if key not in Recipe.model_fields and key not in types:
            raise unknown_name(f"{agent} setting", key, [*Recipe.model_fields, *types])
        if key in types and not (key == "learning_rate" and isinstance(value, list)):
            values[key] = _converted(key, value, types[key])
    if isinstance(values.get("learning_rate"), list):
        values["learning_rate"] = _converted("learning_rate", values["learning_rate"], tuple[float, float])
    recipe = check_values(values)
    built_in = getattr(agent_class(agent), "static_cvar_arguments", None)
    if built_in and recipe.static_cvar is not None:
        return check_recipe(agent, recipe.plain() | {"static_cvar": None} | built_in(recipe.static_cvar))
    return recipe


def own_defaults(agent: str) -> dict[str, Any]:
    """This package's plain defaults for the agent."""
    return {
        parameter.name: parameter.default
        for parameter in _parameters(agent, package="drive_risk").values()
        if isinstance(parameter.default, str | int | float)
    } | getattr(agent_class(agent), "recipe_defaults", {})


def as_text(flat: Mapping[str, Any]) -> dict[str, str]:
    """Each value as it is written after `--set KEY=`."""
    return {
        key: "none" if value is None else value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in flat.items()
    }


def _parameters(agent: str, package: str = "") -> dict[str, inspect.Parameter]:
    """The arguments that a recipe may set, following `**kwargs` into the base classes within `package`."""
    found: dict[str, inspect.Parameter] = {}
    for base in agent_class(agent).__mro__:
        if "__init__" not in vars(base) or not base.__module__.startswith(package):
            continue
        parameters = inspect.signature(vars(base)["__init__"], eval_str=True).parameters.values()
        found = {p.name: p for p in parameters if p.kind is not p.VAR_KEYWORD} | found
        if all(p.kind is not p.VAR_KEYWORD for p in parameters):
            break
    return {name: parameter for name, parameter in found.items() if name not in _SET_BY_THE_RUN}


def _default_recipe(scenario: WrittenScenario, agent: str, backend: str) -> dict[str, Any]:
    values = read_toml(Path(__file__).with_name("defaults.toml")).get(agent, {})
    on_the_engine = values.pop("compiled", {})
    if not _shows_vehicles(scenario):
        values.pop("encoder", None)
    return values | on_the_engine if backend == "compiled" else values


def _shows_vehicles(scenario: WrittenScenario) -> bool:
    if scenario.stock or scenario.observation.kind == "stock":
        seen = scenario.config["observation"]
        return seen["type"] == "Kinematics" and seen.get("vehicles_count") != 1
    return scenario.observation.cars > 0


def _without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: _without_none(v) if isinstance(v, dict) else v for k, v in values.items() if v is not None}


def _converted(key: str, value: Any, kind: Any) -> Any:
    adapter = TypeAdapter(kind, config=ConfigDict(arbitrary_types_allowed=True))
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise InputError(f"{key}: {error.errors()[0]['msg']} (got {value!r})") from error

"""Resolves what a `scenario` argument names, and refuses what its road cannot do."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from highway_env.envs.common.abstract import AbstractEnv
from pydantic import model_serializer

from drive_risk.envs.idle_settings import idle_settings
from drive_risk.envs.scenario_files import find_id, find_scenario, own_tables, stock_ids
from drive_risk.envs.schema import WrittenScenario
from drive_risk.envs.stock_config import stock_config
from drive_risk.errors import InputError, naming, unknown_name
from drive_risk.limits import check_count
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.config import resolve_config, step_limit, top_speed
from drive_risk.sim.env_ids import find_env
from drive_risk.sim.goals import has_goal
from drive_risk.sim.patches import is_shipped
from drive_risk.sim.roads.road import road_of
from drive_risk.sim.roads.spans import SHARE, ZERO
from drive_risk.tables import merge

SENSED_OBSERVATIONS = (
    *("Kinematics", "OccupancyGrid", "TimeToCollision"),
    *("LidarObservation", "GrayscaleObservation", "ExitObservation"),
)


class Scenario(WrittenScenario):
    """A resolved scenario, whose `config` is complete."""

    arguments: dict[str, Any] = {}  # noqa: RUF012  # an id's further ones for `gymnasium.make`

    @model_serializer(mode="wrap")
    def _without_empty_arguments(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value or key != "arguments"}

    @property
    def is_id(self) -> bool:
        """Whether it is a highway-env id or class as such, and not a file."""
        return is_id(self)

    def blueprint(self) -> Blueprint:
        return Blueprint(self.base, self.config, self.arguments)

    @property
    def road(self) -> str | None:
        """The name of the road, if it has one."""
        return road_of(find_env(self.base)[1]).name

    @property
    def step_limit(self) -> int | None:
        """The steps after which an episode is cut off, if any."""
        return step_limit(self.base, self.config, self.arguments.get("max_episode_steps"))

    @property
    def has_goal(self) -> bool:
        return self.goal != "survive" and has_goal(find_env(self.base)[1])

    @property
    def return_range(self) -> tuple[float, float] | None:
        """Bounds on an episode's undiscounted return; None if it has none, or is a user's class's own."""
        if self.stock:
            return _stock_return_range(self.blueprint(), bool(self.traffic.speed))
        pay = self.reward
        seconds = (self.step_limit or 0) / self.config["policy_frequency"]
        prizes = [pay.collision, pay.offroad, pay.success, pay.timeout]
        rates = [0.0, pay.step, pay.step + pay.speed]
        return min(prizes) + seconds * min(rates), max(prizes) + seconds * max(rates)


ScenarioLike = str | Path | Mapping[str, Any] | WrittenScenario | type[gymnasium.Env] | EnvSpec


def load_scenario(
    scenario: ScenarioLike, config: Mapping[str, Any] | None = None, **arguments: Any
) -> Scenario:
    """Resolve a preset's name, a TOML file or a dict like it, a highway-env id (`module:id` too) or class.

    An id or a class takes `config`, and other `arguments`, as `gymnasium.make` does. On a file, `config` is
    merged deeply, and the file is refused if a setting does nothing or its road is too short; a `Scenario`,
    as runs and results store it, is not.
    """
    if isinstance(scenario, EnvSpec) and "scenario" in scenario.kwargs:  # that of one of our envs
        own = {key: value for key, value in scenario.kwargs.items() if key not in ("backend", "render_mode")}
        return load_scenario(load_scenario(**own), config, **arguments)
    if isinstance(scenario, type | EnvSpec):
        scenario = _register(scenario)
    if arguments.get("max_episode_steps", -1) is None:
        del arguments["max_episode_steps"]
    elif arguments.get("max_episode_steps", -1) != -1:
        check_count("max_episode_steps", arguments["max_episode_steps"])
    if not isinstance(config, Mapping | None):
        raise InputError(f"config must be a dict of highway-env settings, not {config!r}")
    found = scenario if isinstance(scenario, WrittenScenario) else find_scenario(scenario)
    if not find_id(found.base):
        raise unknown_name("highway-env id", found.base, stock_ids())
    written = Scenario.model_validate(dict(found))
    as_id = is_id(scenario)
    if as_id:
        complete, arguments = stock_config(found.base, found.config, config, written.arguments | arguments)
    elif arguments:
        raise InputError(f"{found.name} takes no argument {next(iter(arguments))!r}; set it in its file")
    else:
        complete = resolve_config(found.base, merge(found.config, config or {}))
        arguments = written.arguments
    resolved = written.model_copy(update={"config": complete, "arguments": arguments})
    if _asks_for_a_grid(resolved):
        seen = resolved.observation.model_copy(update={"kind": "stock"})
        resolved = resolved.model_copy(update={"observation": seen})
    _check_fit(resolved)
    if not as_id:
        _check_written(scenario, resolved, config or {})
    return resolved


def is_id(scenario: ScenarioLike) -> bool:
    """Whether a scenario is a highway-env id or class, and not a preset or a file."""
    if isinstance(scenario, type | EnvSpec):
        return True
    if isinstance(scenario, Mapping):
        return False
    if isinstance(scenario, WrittenScenario):
        return scenario.stock and scenario.name == scenario.base.rpartition(":")[2]
    return bool(find_id(str(scenario))) and is_id(find_scenario(scenario))


def is_scenario(env: object) -> bool:
    """Whether `env` names or describes a scenario, as opposed to being or making some other env."""
    if isinstance(env, str) and (spec := find_id(env)) and "scenario" not in spec.kwargs:
        with suppress(InputError):
            return bool(find_env(env))
        return False
    if isinstance(env, type):
        return issubclass(env, AbstractEnv)
    return isinstance(env, str | os.PathLike | Mapping | WrittenScenario | EnvSpec)


def _asks_for_a_grid(scenario: Scenario) -> bool:
    """Whether `[config]` names a grid that the base lacks, and nobody has asked for the view as well."""
    named = scenario.viewed and scenario.config["observation"]["type"] == "OccupancyGrid"
    if not named or "kind" in scenario.observation.model_fields_set:
        return False
    return resolve_config(scenario.base, None)["observation"]["type"] != "OccupancyGrid"


def _register(given: Any) -> str:
    """A class gets an id of ours. A spec keeps its own, which a worker process may not have yet."""
    if isinstance(given, EnvSpec):
        gymnasium.registry.setdefault(given.id, given)
        return given.id
    env_id = f"custom/{given.__name__}"
    gymnasium.registry[env_id] = EnvSpec(env_id, given)
    return env_id


def _stock_return_range(blueprint: Blueprint, varied_speed: bool) -> tuple[float, float] | None:
    """None for a user's class or registered wrappers, which may pay anything, and where no bound is known."""
    known = is_shipped(blueprint.env_class) and not blueprint.spec.additional_wrappers
    alone = blueprint.config.get("controlled_vehicles", 1) == 1
    if known and alone and not blueprint.unusual and (steps := blueprint.road.most_steps(varied_speed)):
        with suppress(ZeroDivisionError):  # highway-env cannot normalise such a reward either
            total = (blueprint.road.step_reward(ZERO) * (steps - 1) | ZERO) + blueprint.road.step_reward(
                SHARE
            )
            if math.isfinite(total.high - total.low):
                return float(total.low), float(total.high)
    return None


def _road_too_short(scenario: Scenario) -> str | None:
    """A phrase if the ego can reach the road's end, past which highway-env's drivers see nobody."""
    config, blueprint = scenario.config, scenario.blueprint()
    if not is_shipped(blueprint.env_class):
        return None
    seconds = (blueprint.step_limit or 0) / config["policy_frequency"]
    metres, speed = max(blueprint.road.metres_ahead(scenario.has_goal, scenario.stock), 0), top_speed(config)
    if seconds * speed <= metres:
        return None
    remedy = "lower the duration" if "duration" in config else "raise the policy_frequency"
    return (
        f"the road of {scenario.base} ends after {metres // speed:.0f} s at a top speed of {speed:.3g} m/s, "
        f"but an episode lasts {seconds:g} s; {remedy}, or lower the speeds"
    )


def _check_written(source: ScenarioLike, scenario: Scenario, config: Mapping[str, Any]) -> None:
    """Refuse what the user has just written, in files or as `config`, and nothing that was stored."""
    stored = isinstance(source, WrittenScenario)
    written: Any = source if isinstance(source, Mapping) else str(source)
    tables = {} if stored or (isinstance(written, str) and find_id(written)) else own_tables(written)
    problem = next(idle_settings(scenario, merge(tables, {"config": config})), None)
    if not stored or config:
        problem = problem or _road_too_short(scenario)
    if problem:
        raise InputError(f"{scenario.name}: {problem}")
    if (
        "destination" in merge(tables.get("config", {}), config)
        and (made := scenario.blueprint()).road.lacking()
    ):
        with naming(scenario.name):
            made.road.check(made.sample)


def _what_hinders_sensing(scenario: Scenario) -> str | None:
    """highway-env's observation is computed again from the sensors' reports, but not the whole step."""
    if scenario.viewed:
        return None
    if (kind := scenario.config["observation"]["type"]) not in SENSED_OBSERVATIONS:
        return f"a {kind} observation"
    spec, env_class = find_env(scenario.base)
    if spec.additional_wrappers or not all(map(is_shipped, (env_class.step, env_class.reset))):
        return "an env that has its own step, reset or wrappers, which may change the observation"
    return None


def _check_fit(scenario: Scenario) -> None:
    """Refuse tables that the base would ignore."""
    config, problem = scenario.config, None
    viewed, road = scenario.viewed, road_of(find_env(scenario.base)[1])
    disturbed = {name for name, chance in scenario.disturbances if chance}
    if scenario.goal == "arrive" and not scenario.has_goal:
        problem = f"{scenario.base} has no goal to arrive at"
    elif scenario.traffic.arrival_rate and road.arrival_keys.keys().isdisjoint(config):
        problem = f"no cars arrive on {scenario.base}, so arrival_rate would do nothing"
    elif "failure_to_yield" in disturbed and not road.has_junction:
        problem = "failure_to_yield needs an intersection"
    elif "lost_command" in disturbed and config["action"]["type"] not in (
        "DiscreteMetaAction",
        "ContinuousAction",
    ):
        problem = "lost_command needs DiscreteMetaAction or ContinuousAction, which have a neutral action"
    elif not scenario.sensing.exact and (obstacle := _what_hinders_sensing(scenario)):
        problem = f"[sensing] does not work with {obstacle}"
    elif scenario.stock:
        return
    elif config.get("controlled_vehicles", 1) != 1 or config["action"]["type"] == "MultiAgentAction":
        problem = "several controlled cars need stock = true: a file's view and reward are those of one ego"
    elif scenario.step_limit is None:
        problem = f"{scenario.base} has no time limit, which a scenario file needs"
    elif viewed and config["observation"] != resolve_config(scenario.base, None)["observation"]:
        problem = "highway-env's observation is not used here; set [observation] in a scenario file instead"
    elif not viewed and config["observation"]["type"] not in ("Kinematics", "OccupancyGrid"):
        problem = 'observation kind "stock" needs a Kinematics or OccupancyGrid observation in [config]'
    if problem:
        raise InputError(f"{scenario.name}: {problem}")

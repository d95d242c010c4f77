"""Resolves what a `scenario` argument names, and refuses what its road cannot do."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium

from drive_risk.envs.idle_settings import idle_settings
from drive_risk.envs.scenario_files import find_scenario, own_tables, stock_ids
from drive_risk.envs.schema import WrittenScenario
from drive_risk.errors import InputError, unknown_name
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.config import find_env, is_shipped, resolve_config, step_limit, top_speed
from drive_risk.sim.goals import has_goal
from drive_risk.sim.roads.road import road_of
from drive_risk.sim.roads.spans import SHARE, ZERO
from drive_risk.tables import merge


class Scenario(WrittenScenario):
    """A resolved scenario, whose `config` is complete."""

    @property
    def road(self) -> str | None:
        """The name of the road, if it has one."""
        return road_of(find_env(self.base)[1]).name

    @property
    def has_goal(self) -> bool:
        return self.goal != "survive" and has_goal(find_env(self.base)[1])

    @property
    def return_range(self) -> tuple[float, float] | None:
        """Bounds on an episode's undiscounted return; None if it has none, or is a user's class's own."""
        if self.stock:
            return _stock_return_range(Blueprint(self.base, self.config), bool(self.traffic.speed))
        pay = self.reward
        seconds = (step_limit(self.base, self.config) or 0) / self.config["policy_frequency"]
        prizes = [pay.collision, pay.offroad, pay.success, pay.timeout]
        rates = [0.0, pay.step, pay.step + pay.speed]
        return min(prizes) + seconds * min(rates), max(prizes) + seconds * max(rates)


ScenarioLike = str | Path | WrittenScenario | type[gymnasium.Env]


def load_scenario(scenario: ScenarioLike, config: Mapping[str, Any] | None = None) -> Scenario:
    """Resolve a preset's name, a TOML file, a highway-env id, or a subclass of a highway-env environment.

    `config` is merged deeply over the scenario's own highway-env configuration. A file is refused if a
    setting in it does nothing or its road is too short; a `Scenario`, as runs and results store it, is not.
    """
    if isinstance(scenario, type):
        scenario = _register(scenario)
    if not isinstance(config, Mapping | None):
        raise InputError(f"config must be a dict of highway-env settings, not {config!r}")
    found = scenario if isinstance(scenario, WrittenScenario) else find_scenario(scenario)
    if found.base not in gymnasium.registry:
        raise unknown_name("highway-env id", found.base, stock_ids())
    complete = resolve_config(found.base, merge(found.config, config or {}))
    found = Scenario.model_validate(dict(found) | {"config": complete})
    _check_fit(found)
    _check_written(scenario, found, config or {})
    return found


def _register(env_class: Any) -> str:
    env_id = f"custom/{env_class.__name__}"
    gymnasium.registry.pop(env_id, None)
    gymnasium.register(env_id, env_class)
    return env_id


def _stock_return_range(blueprint: Blueprint, varied_speed: bool) -> tuple[float, float] | None:
    """None for a user's class or registered wrappers, which may pay anything, and where nothing bounds it."""
    known = is_shipped(blueprint.env_class) and not blueprint.spec.additional_wrappers
    if known and (steps := blueprint.road.most_steps(varied_speed)):
        with suppress(ZeroDivisionError):  # highway-env cannot normalise such a reward either
            total = (blueprint.road.step_reward(ZERO) * (steps - 1) | ZERO) + blueprint.road.step_reward(
                SHARE
            )
            if math.isfinite(total.high - total.low):
                return float(total.low), float(total.high)
    return None


def _road_too_short(scenario: Scenario) -> str | None:
    """A phrase if the ego can reach the road's end, past which highway-env's drivers see nobody."""
    config, blueprint = scenario.config, Blueprint(scenario.base, scenario.config)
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
    is_file = not stored and str(source) not in gymnasium.registry
    if scenario.name == scenario.base and not is_file:
        return  # a stock id runs as highway-env would run it
    tables = own_tables(str(source)) if is_file else {}
    problem = next(idle_settings(scenario, merge(tables, {"config": config})), None)
    if not stored or config:
        problem = problem or _road_too_short(scenario)
    if problem:
        raise InputError(f"{scenario.name}: {problem}")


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

"""Settings that a scenario file may spell rightly and that would still do nothing."""

from collections.abc import Iterator, Mapping
from typing import Any

from drive_risk.envs.schema import WrittenScenario
from drive_risk.sim.env_ids import find_env
from drive_risk.sim.patches import is_shipped
from drive_risk.sim.roads.road import road_of
from drive_risk.tables import flatten

# An option of the observation or the action -> the switch beside it that must not be off.
_SWITCHES = {
    "config.observation.features_range": "normalize",
    "config.observation.clip": "normalize",
    "config.action.acceleration_range": "longitudinal",
    "config.action.steering_range": "lateral",
}
# Beside keys that name a reward, these belong to the base's own task; ...
_STOCK_TASK = ("offroad_terminal", "terminate_off_road", "lane_centering_cost")
# ... but these say where the car park's goal is reached.
_GOAL = ("success_goal_reward", "reward_weights")


def idle_settings(scenario: WrittenScenario, written: Mapping[str, Any]) -> Iterator[str]:
    """A phrase for each key of the tables `written` that does nothing in the resolved `scenario`."""
    for path, value in flatten(written).items():
        turned_off = path.startswith("disturbances.") and not value
        key = path if path.startswith("config.") else ".".join(path.split(".")[:2])
        if not turned_off and (reason := _why_idle(scenario, key)):
            yield f"{key} would do nothing, so remove it: {reason}"


def _why_idle(scenario: WrittenScenario, key: str) -> str | None:
    table, _, name = key.partition(".")
    env_class = find_env(scenario.base)[1]
    if scenario.stock and table in ("reward", "observation"):
        return f"stock = true keeps highway-env's own {table}, which [config] sets"
    if table == "config" and not scenario.stock and _of_stock_task(name):
        return "[reward] sets what this scenario pays, and leaving the road always ends it"
    if key in road_of(env_class).ignored and is_shipped(env_class):
        return f"{scenario.base} " + ("ignores it" if table == "config" else "has no car that it applies to")
    if key in ("observation.cars", "observation.sight") and scenario.observation.kind == "stock":
        return 'kind = "stock" takes its observation from [config]'
    if key == "reward.speed_range" and not _pays_for_speed(scenario):
        return "reward.speed is 0"
    return _why_idle_option(scenario.config, ".".join(key.split(".")[:3]))


def _why_idle_option(config: Mapping[str, Any], key: str) -> str | None:
    if key in _SWITCHES and not config[key.split(".")[1]].get(_SWITCHES[key], True):
        return f"{_SWITCHES[key]} is false"
    if key == "config.action.target_speeds" and config["action"]["type"] != "DiscreteMetaAction":
        return "only DiscreteMetaAction has target speeds"
    return (
        "highway-env ignores it" if key in ("config.observation.flatten", "config.action.flatten") else None
    )


def _of_stock_task(name: str) -> bool:
    return name in _STOCK_TASK or ("reward" in name and name not in _GOAL)


def _pays_for_speed(scenario: WrittenScenario) -> bool:
    return bool(scenario.reward.speed) or any(
        key.endswith(".reward.speed") for key in flatten(scenario.recipes)
    )

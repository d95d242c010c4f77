"""Whether a scenario's road outlasts its episodes."""

from collections.abc import Callable

from highway_env.envs.exit_env import ExitEnv
from highway_env.envs.highway_env import HighwayEnv
from highway_env.envs.intersection_env import IntersectionEnv
from highway_env.envs.roundabout_env import RoundaboutEnv, RoundaboutGenericEnv
from highway_env.envs.two_way_env import TwoWayEnv
from highway_env.envs.u_turn_env import UTurnEnv
from numpy import exp, inf

from drive_risk.envs.schema import Scenario
from drive_risk.sim.config import find_env, is_shipped, step_limit, top_speed
from drive_risk.sim.roads.overtaking import OvertakingRoad


def _highway_start(scenario: Scenario) -> float:
    """The farthest that highway-env places the ego: 4.1 spacings, which shrink as lanes are added."""
    return 4.1 * 37 * scenario.config["ego_spacing"] * exp(-scenario.config["lanes_count"] / 8)


def _ends_at_goal(scenario: Scenario) -> bool:
    return scenario.has_goal and not scenario.stock


# Metres from the ego's start to the nearest end of the map that it can reach without the episode ending.
_ROAD_AHEAD: dict[type, Callable[[Scenario], float]] = {
    HighwayEnv: lambda scenario: 10_000 - _highway_start(scenario),
    ExitEnv: lambda scenario: (1000 if _ends_at_goal(scenario) else 735) - _highway_start(scenario),
    IntersectionEnv: lambda scenario: inf if scenario.has_goal or scenario.stock else 135,
    TwoWayEnv: lambda _: 770,
    OvertakingRoad: lambda _: inf,  # built as long as the duration needs
    UTurnEnv: lambda _: 319,
    RoundaboutEnv: lambda _: 220,
    RoundaboutGenericEnv: lambda _: 272,  # what its own 17 s reach, the last of them on an empty exit
}


def road_too_short(scenario: Scenario) -> str | None:
    """A phrase if the ego can reach the road's end, past which highway-env's drivers see nobody."""
    config, env_class = scenario.config, find_env(scenario.base)[1]
    ahead = next((_ROAD_AHEAD[road] for road in env_class.mro() if road in _ROAD_AHEAD), None)
    if ahead is None or not is_shipped(env_class):
        return None
    seconds = (step_limit(scenario.base, config) or 0) / config["policy_frequency"]
    metres, speed = max(ahead(scenario), 0), top_speed(config)
    if seconds * speed <= metres:
        return None
    remedy = "lower the duration" if "duration" in config else "raise the policy_frequency"
    return (
        f"the road of {scenario.base} ends after {metres // speed:.0f} s at a top speed of {speed:.3g} m/s, "
        f"but an episode lasts {seconds:g} s; {remedy}, or lower the speeds"
    )

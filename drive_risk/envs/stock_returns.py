"""Bounds on the return under highway-env's own rewards, for actions inside the action space."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from highway_env.envs.exit_env import ExitEnv
from highway_env.envs.highway_env import HighwayEnv
from highway_env.envs.intersection_env import IntersectionEnv
from highway_env.envs.merge_env import MergeEnv
from highway_env.envs.parking_env import ParkingEnv
from highway_env.envs.racetrack_env import RacetrackEnv
from highway_env.envs.random_road_env import RandomRoadEnv
from highway_env.envs.roundabout_env import RoundaboutEnv
from highway_env.envs.two_way_env import TwoWayEnv
from highway_env.envs.u_turn_env import UTurnEnv

from drive_risk.envs.schema import Scenario
from drive_risk.sim.config import find_env, is_shipped, step_limit, target_speeds, top_speed

Config = Mapping[str, Any]


@dataclass(frozen=True)
class Span:
    """An interval, with interval arithmetic. `|` gives the least one that holds both."""

    low: float
    high: float

    @staticmethod
    def of(*values: float) -> "Span":
        return Span(min(values), max(values))

    def __add__(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)

    def __mul__(self, factor: float) -> "Span":
        return Span.of(self.low * factor, self.high * factor)

    def __or__(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high))

    def rescaled(self, zero: float, one: float) -> "Span":
        return Span.of((self.low - zero) / (one - zero), (self.high - zero) / (one - zero))


ZERO, ONE, SHARE = Span(0, 0), Span(1, 1), Span(0, 1)


def stock_return_range(scenario: Scenario) -> tuple[float, float] | None:
    """None for a user's class or registered wrappers, which may pay anything, and where nothing bounds it."""
    spec, env_class = find_env(scenario.base)
    road = next((road for road in env_class.mro() if road in _STEP_REWARDS), None)
    if road is None or not is_shipped(env_class) or spec.additional_wrappers:
        return None
    steps = step_limit(scenario.base, scenario.config) or _OWN_LIMITS.get(road, lambda _: None)(scenario)
    if steps is None:
        return None
    try:
        usual, last = (_STEP_REWARDS[road](scenario.config, ending) for ending in (ZERO, SHARE))
    except ZeroDivisionError:  # highway-env cannot normalise such a reward either
        return None
    total = (usual * (steps - 1) | ZERO) + last
    return (float(total.low), float(total.high)) if math.isfinite(total.high - total.low) else None


# Each function below spans one step's reward. `ending` spans the indicator of what ends an episode, such as
# a crash, which therefore is 1 in the last step at most.


def _weighted(config: Config, **terms: Span) -> Span:
    return sum((span * config.get(f"{name}_reward", 0) for name, span in terms.items()), ZERO)


def _normalised(config: Config, reward: Span, best: float) -> Span:
    return reward.rescaled(config["collision_reward"], best) if config["normalize_reward"] else reward


def _highway(config: Config, ending: Span, lane: str = "right_lane") -> Span:
    reward = _weighted(config, collision=ending, high_speed=SHARE, on_road=ONE, **{lane: SHARE})
    return _normalised(config, reward, config["high_speed_reward"] + config[f"{lane}_reward"]) | ZERO


def _u_turn(config: Config, ending: Span) -> Span:
    return _highway(config, ending, "left_lane")


def _exit(config: Config, ending: Span) -> Span:
    lanes = Span(0, config["lanes_count"])
    reward = _weighted(config, collision=ending, goal=SHARE, high_speed=SHARE, right_lane=lanes)
    return SHARE if config["normalize_reward"] else reward


def _intersection(config: Config, ending: Span) -> Span:
    reward = _weighted(config, collision=ending, high_speed=SHARE, on_road=ONE)
    return _normalised(config, reward | _weighted(config, arrived=ending) | ZERO, config["arrived_reward"])


def _two_way(config: Config, ending: Span) -> Span:
    return _weighted(config, high_speed=SHARE, left_lane=SHARE)


def _roundabout(config: Config, ending: Span) -> Span:
    pace = Span(0, (len(target_speeds(config)) - 1) / 2)  # counted in three speeds, however many there are
    reward = _weighted(config, collision=ending, high_speed=pace, lane_change=SHARE, on_road=ONE)
    return _normalised(config, reward, config["high_speed_reward"]) | ZERO


def _racetrack(config: Config, ending: Span) -> Span:
    action = config["action"]
    axes = action.get("longitudinal", True) + action.get("lateral", True)
    norms = {"ContinuousAction": math.sqrt(axes), "DiscreteAction": action.get("actions_per_axis", 3) ** axes}
    effort = Span(0, norms.get(action["type"], 4))  # the norm of a discrete action is its number
    centred = SHARE if config["lane_centering_cost"] >= 0 else Span(-math.inf, math.inf)
    reward = _weighted(config, collision=ending, lane_centering=centred, action=effort, on_road=ONE)
    return reward.rescaled(config["collision_reward"], 1) | ZERO


def _merge(config: Config, ending: Span) -> Span:
    slowest = 0 if ending.high else min(*target_speeds(config), _MERGE_SPEED)
    speed = Span(slowest, max(top_speed(config), _MERGE_SPEED))
    reward = _weighted(
        config,
        collision=ending,
        right_lane=Span(0, config.get("lanes_count", 2)),
        high_speed=speed.rescaled(*config["reward_speed_range"]),
        lane_change=SHARE,
        merging_speed=Span(-40, 40).rescaled(_MERGE_SPEED, 0),  # what the car on the ramp lacks of its speed
    )
    worst = config["collision_reward"] + config["merging_speed_reward"]
    return reward.rescaled(worst, config["high_speed_reward"] + config["right_lane_reward"])


def _parking(config: Config, ending: Span) -> Span:
    speed = top_speed(config)
    reach = 70 if config["add_walls"] else 30 + speed * (config["duration"] + 1 / config["policy_frequency"])
    errors = (reach / 100, reach / 100, speed / 5, speed / 5, 2, 2)  # in the units of the goal observation
    cost = sum(abs(weight) * error for weight, error in zip(config["reward_weights"], errors, strict=False))
    return Span(-math.sqrt(cost), 0) + _weighted(config, collision=ending)


def _random_road(config: Config, ending: Span) -> Span:
    following = Span(-1, 1) * (top_speed(config) * config["route_following_reward_scalar"])
    reward = _weighted(config, timestep=ONE) + following
    crash = _weighted(config, curb_collision=ending) | _weighted(config, car_collision=ending)
    unused_time = ending * min((config["max_timesteps"] + 1) * config["timestep_reward"], 0)
    return reward | (crash + unused_time) | _weighted(config, parking=ending)


def _steps_to_pass_the_merge(scenario: Scenario) -> int | None:
    """The merge has no time limit, so only a car that cannot stop or turn has a bounded return."""
    config = scenario.config
    slowest = min(*target_speeds(config), _MERGE_SPEED)
    steered = config["action"]["type"] == "DiscreteMetaAction" and config["simulation_frequency"] >= 5
    if not steered or slowest <= 0 or scenario.traffic.speed:
        return None
    length = sum(value for key, value in config.items() if key.endswith("_merge_length")) or 460
    return math.ceil((length - 120) / (slowest / 2) * config["policy_frequency"])  # at up to 60° to the road


def _steps_of_the_random_road(scenario: Scenario) -> int:
    return math.floor(scenario.config["max_timesteps"] * scenario.config["policy_frequency"]) + 2


_MERGE_SPEED = 30.0  # m/s: the ego's at the start, and the one that the car on the ramp wants
_OWN_LIMITS: dict[type, Callable[[Scenario], int | None]] = {
    MergeEnv: _steps_to_pass_the_merge,
    RandomRoadEnv: _steps_of_the_random_road,
}
_STEP_REWARDS: dict[type, Callable[[Config, Span], Span]] = {
    HighwayEnv: _highway,
    ExitEnv: _exit,
    IntersectionEnv: _intersection,
    TwoWayEnv: _two_way,
    UTurnEnv: _u_turn,
    RoundaboutEnv: _roundabout,
    RacetrackEnv: _racetrack,
    MergeEnv: _merge,
    ParkingEnv: _parking,
    RandomRoadEnv: _random_road,
}

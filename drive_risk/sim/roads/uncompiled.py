"""highway-env's other roads: what is known of them without kernels."""

import math

from highway_env.envs.exit_env import ExitEnv
from highway_env.envs.lane_keeping_env import LaneKeepingEnv
from highway_env.envs.merge_env import MergeEnv, MergeGenericEnv
from highway_env.envs.parking_env import ParkingEnv
from highway_env.envs.random_road_env import RandomRoadEnv
from highway_env.envs.roundabout_env import RoundaboutEnv, RoundaboutGenericEnv
from highway_env.envs.u_turn_env import UTurnEnv

from drive_risk.sim.config import target_speeds, top_speed
from drive_risk.sim.roads.highway import Highway
from drive_risk.sim.roads.road import FIXED_DRIVERS, ON_ROAD, ONCOMING, POLITENESS, Road
from drive_risk.sim.roads.spans import ONE, SHARE, ZERO, Span

_OFFROAD_ENDS = "config.offroad_terminal"
_NO_DRIVERS = (*FIXED_DRIVERS, "disturbances.hard_braking", ON_ROAD)
_MERGE_SPEED = 30.0  # m/s: the ego's at the start, and the one that the car on the ramp wants


class Exit(Highway):
    env_classes, digest = (ExitEnv,), None
    ignored = (
        "config.lane_change_reward",
        "config.initial_lane_id",
        _OFFROAD_ENDS,
        ON_ROAD,
        ONCOMING,
        POLITENESS,
    )

    def metres_ahead(self, has_goal: bool, stock: bool, length: float = 735) -> float:
        return super().metres_ahead(has_goal, stock, 1000 if has_goal and not stock else length)

    def step_reward(self, ending: Span) -> Span:
        lanes = Span(0, self.config["lanes_count"])
        reward = self.weighted(collision=ending, goal=SHARE, high_speed=SHARE, right_lane=lanes)
        return SHARE if self.config["normalize_reward"] else reward


class UTurn(Road):
    env_classes, ignored = (UTurnEnv,), (_OFFROAD_ENDS, ONCOMING)

    def metres_ahead(self, has_goal: bool, stock: bool) -> float:
        return 319

    def step_reward(self, ending: Span) -> Span:
        reward = self.weighted(collision=ending, high_speed=SHARE, on_road=ONE, left_lane=SHARE)
        return (
            self.normalised(reward, self.config["high_speed_reward"] + self.config["left_lane_reward"]) | ZERO
        )


class Roundabout(Road):
    env_classes, ignored = (RoundaboutEnv,), ("config.right_lane_reward",)

    def metres_ahead(self, has_goal: bool, stock: bool) -> float:
        """The generic one has what its own 17 s reach, the last of them on an empty exit."""
        return 272 if issubclass(self.blueprint.env_class, RoundaboutGenericEnv) else 220

    def step_reward(self, ending: Span) -> Span:
        # The pace is counted in three speeds, however many there are.
        pace = Span(0, (len(target_speeds(self.config)) - 1) / 2)
        reward = self.weighted(collision=ending, high_speed=pace, lane_change=SHARE, on_road=ONE)
        return self.normalised(reward, self.config["high_speed_reward"]) | ZERO


class Merge(Road):
    env_classes, ignored = (MergeEnv,), (ON_ROAD, ONCOMING)
    finish_lines = (MergeEnv._is_terminated, MergeGenericEnv._is_terminated)

    def most_steps(self, varied_speed: bool) -> int | None:
        """There is no time limit, so only a car that cannot stop or turn has a bounded return."""
        config, limit = self.config, self.blueprint.step_limit
        slowest = min(*target_speeds(config), _MERGE_SPEED)
        steered = config["action"]["type"] == "DiscreteMetaAction" and config["simulation_frequency"] >= 5
        if limit or not steered or slowest <= 0 or varied_speed:
            return limit
        length = sum(value for key, value in config.items() if key.endswith("_merge_length")) or 460
        return math.ceil((length - 120) / (slowest / 2) * config["policy_frequency"])  # at up to 60° across

    def step_reward(self, ending: Span) -> Span:
        slowest = 0 if ending.high else min(*target_speeds(self.config), _MERGE_SPEED)
        speed = Span(slowest, max(top_speed(self.config), _MERGE_SPEED))
        reward = self.weighted(
            collision=ending,
            right_lane=Span(0, self.config.get("lanes_count", 2)),
            high_speed=speed.rescaled(*self.config["reward_speed_range"]),
            lane_change=SHARE,
            merging_speed=Span(-40, 40).rescaled(_MERGE_SPEED, 0),  # what the ramp's car lacks of its speed
        )
        worst = self.config["collision_reward"] + self.config["merging_speed_reward"]
        return reward.rescaled(worst, self.config["high_speed_reward"] + self.config["right_lane_reward"])


class Parking(Road):
    env_classes, ignored, walled = (ParkingEnv,), ("config.steering_range", *_NO_DRIVERS), True

    def step_reward(self, ending: Span) -> Span:
        config, speed = self.config, top_speed(self.config)
        reach = (
            70 if config["add_walls"] else 30 + speed * (config["duration"] + 1 / config["policy_frequency"])
        )
        errors = (reach / 100, reach / 100, speed / 5, speed / 5, 2, 2)  # in the goal observation's units
        cost = sum(
            abs(weight) * error for weight, error in zip(config["reward_weights"], errors, strict=False)
        )
        return Span(-math.sqrt(cost), 0) + self.weighted(collision=ending)


class LaneKeeping(Road):
    env_classes, ignored = (LaneKeepingEnv,), _NO_DRIVERS


class RandomRoad(Road):
    env_classes, ignored, walled = (RandomRoadEnv,), _NO_DRIVERS, True

    def most_steps(self, varied_speed: bool) -> int | None:
        own = math.floor(self.config["max_timesteps"] * self.config["policy_frequency"]) + 2
        return self.blueprint.step_limit or own

    def step_reward(self, ending: Span) -> Span:
        following = Span(-1, 1) * (top_speed(self.config) * self.config["route_following_reward_scalar"])
        reward = self.weighted(timestep=ONE) + following
        crash = self.weighted(curb_collision=ending) | self.weighted(car_collision=ending)
        unused_time = ending * min((self.config["max_timesteps"] + 1) * self.config["timestep_reward"], 0)
        return reward | (crash + unused_time) | self.weighted(parking=ending)

"""highway-env's other roads: what is known of them without kernels."""

import math

from highway_env.envs.exit_env import ExitEnv
from highway_env.envs.lane_keeping_env import LaneKeepingEnv
from highway_env.envs.parking_env import ParkingEnv
from highway_env.envs.random_road_env import RandomRoadEnv
from highway_env.envs.u_turn_env import UTurnEnv

from drive_risk.sim.config import top_speed
from drive_risk.sim.roads.highway import Highway
from drive_risk.sim.roads.road import FIXED_DRIVERS, ON_ROAD, ONCOMING, POLITENESS, Road
from drive_risk.sim.roads.spans import ONE, SHARE, ZERO, Span

_OFFROAD_ENDS = "config.offroad_terminal"
_NO_DRIVERS = (*FIXED_DRIVERS, "disturbances.hard_braking", ON_ROAD)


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


class Parking(Road):
    env_classes, ignored, walled = (ParkingEnv,), ("config.steering_range", *_NO_DRIVERS), True
    has_drivers = False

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
    env_classes, ignored, has_drivers = (LaneKeepingEnv,), _NO_DRIVERS, False


class RandomRoad(Road):
    env_classes, ignored, walled, has_drivers = (RandomRoadEnv,), _NO_DRIVERS, True, False

    def most_steps(self, varied_speed: bool) -> int | None:
        own = math.floor(self.config["max_timesteps"] * self.config["policy_frequency"]) + 2
        return self.blueprint.step_limit or own

    def step_reward(self, ending: Span) -> Span:
        following = Span(-1, 1) * (top_speed(self.config) * self.config["route_following_reward_scalar"])
        reward = self.weighted(timestep=ONE) + following
        crash = self.weighted(curb_collision=ending) | self.weighted(car_collision=ending)
        unused_time = ending * min((self.config["max_timesteps"] + 1) * self.config["timestep_reward"], 0)
        return reward | (crash + unused_time) | self.weighted(parking=ending)

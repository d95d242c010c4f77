"""A closed track of arcs and straights, around which the ego steers."""

import math

from highway_env.envs.racetrack_env import RacetrackEnv, RacetrackEnvLarge

from drive_risk.sim.roads.road import FIXED_DRIVERS, Road
from drive_risk.sim.roads.spans import ONE, SHARE, ZERO, Span


class Racetrack(Road):
    env_classes = (RacetrackEnv,)
    ignored: tuple[str, ...] = ("config.speed_limit", *FIXED_DRIVERS)

    def step_reward(self, ending: Span) -> Span:
        action = self.config["action"]
        axes = action.get("longitudinal", True) + action.get("lateral", True)
        norms = {
            "ContinuousAction": math.sqrt(axes),
            "DiscreteAction": action.get("actions_per_axis", 3) ** axes,
        }
        effort = Span(0, norms.get(action["type"], 4))  # the norm of a discrete action is its number
        centred = SHARE if self.config["lane_centering_cost"] >= 0 else Span(-math.inf, math.inf)
        reward = self.weighted(collision=ending, lane_centering=centred, action=effort, on_road=ONE)
        return reward.rescaled(self.config["collision_reward"], 1) | ZERO


class LargeRacetrack(Racetrack):
    env_classes, ignored = (RacetrackEnvLarge,), FIXED_DRIVERS

"""The overtaking road as a highway-env environment. It defines what the compiled layout computes."""

from typing import Any

from highway_env.envs.two_way_env import TwoWayEnv
from highway_env.utils import class_from_path

from drive_risk.sim.kernels import overtaking_plan as plan

OWN, ONCOMING = ("a", "b", 1), ("b", "a", 0)


class OvertakingRoad(TwoWayEnv):
    """Slow cars ahead, and an endless stream of oncoming ones.

    Beside highway-env's usual keys, the config has `slow_vehicles`, and `oncoming_gap`: the mean of the
    exponential part of the distance between oncoming cars, in metres.
    """

    road: Any
    action_type: Any

    @classmethod
    def default_config(cls) -> dict[str, Any]:
        return super().default_config() | {
            "observation": {"type": "Kinematics"},
            "action": {"type": "DiscreteMetaAction", "target_speeds": [4, 10, 16, 22, 28]},
            "duration": 30,
            "slow_vehicles": 2,
            "oncoming_gap": 120,
            "screen_width": 900,
            "scaling": 4.5,
        }

    def step(self, action: Any) -> Any:
        result = super().step(action)
        passed = self.vehicle.position[0] - plan.FORGET_BEHIND
        cars, first = self.road.vehicles, 1 + self.config["slow_vehicles"]
        cars[first:-1] = [car for car in cars[first:-1] if car.position[0] >= passed]
        self._extend_oncoming(cars[-1].position[0])
        return result

    def has_arrived(self, vehicle: Any) -> bool:
        """Whether the ego is back in its lane, ahead of every slow car."""
        _, offset = self.road.network.get_lane(OWN).local_coordinates(vehicle.position)
        slow = self.road.vehicles[1 : 1 + self.config["slow_vehicles"]]
        ahead = all(vehicle.position[0] > car.position[0] + plan.GOAL_LEAD for car in slow)
        return ahead and vehicle.target_lane_index == OWN and abs(offset) < plan.GOAL_OFFSET

    def _is_terminated(self) -> bool:
        return self.vehicle.crashed or self.has_arrived(self.vehicle)

    def _is_truncated(self) -> bool:
        return self.time >= self.config["duration"]

    def _reset(self) -> None:
        farthest = 50 * self.config["duration"] + plan.SLOW_GAP[1] * self.config["slow_vehicles"]
        self._make_road(length=farthest + 2 * plan.MAX_EXTRA_GAP)
        s = plan.EGO_START
        start = self.road.network.get_lane(OWN).position(s, 0)
        self.vehicle = self.action_type.vehicle_class(self.road, start, speed=plan.EGO_SPEED)
        self.road.vehicles.append(self.vehicle)
        speed = self.np_random.uniform(*plan.SLOW_SPEED)
        for _ in range(self.config["slow_vehicles"]):
            s += self.np_random.uniform(*plan.SLOW_GAP)
            self._add_driver(OWN, s, speed)
        self._extend_oncoming(plan.EGO_START)

    def _extend_oncoming(self, x: float) -> None:
        while x < self.vehicle.position[0] + plan.STREAM_AHEAD:
            extra = self.np_random.exponential(self.config["oncoming_gap"])
            x += plan.MIN_ONCOMING_GAP + min(extra, plan.MAX_EXTRA_GAP)
            s = self.road.network.get_lane(ONCOMING).length - x
            self._add_driver(ONCOMING, s, self.np_random.uniform(*plan.ONCOMING_SPEED))

    def _add_driver(self, lane: tuple[str, str, int], s: float, speed: float) -> None:
        driver = class_from_path(self.config["other_vehicles_type"]).make_on_lane(self.road, lane, s, speed)
        driver.enable_lane_change = False
        self.road.vehicles.append(driver)

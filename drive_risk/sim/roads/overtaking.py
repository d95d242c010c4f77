"""A two-way road with slow cars ahead, and an endless stream of oncoming ones.

`OvertakingRoad` defines it as a highway-env environment, and the kernels compute the same.
"""

import math
from typing import Any, ClassVar

import numpy as np
from highway_env.envs.two_way_env import TwoWayEnv
from highway_env.utils import class_from_path

from drive_risk.sim.kernels.draws import exponential, uniform
from drive_risk.sim.kernels.geometry import beside
from drive_risk.sim.kernels.jit import kernel, per_slot
from drive_risk.sim.kernels.population import add_car, add_ego, remove_car
from drive_risk.sim.records import Record, record
from drive_risk.sim.roads.road import ramp
from drive_risk.sim.roads.two_way import ONCOMING_LANE, OWN_LANE, TwoWay

OWN, ONCOMING = ("a", "b", 1), ("b", "a", 0)
SETTINGS = record(slow_vehicles="i8", oncoming_gap="f8")

# Metres and m/s; a pair is a uniform range.
EGO_START, EGO_SPEED = 200.0, 16.0
SLOW_SPEED, SLOW_GAP = (11.0, 14.0), (50.0, 80.0)
ONCOMING_SPEED = (17.0, 20.0)
MIN_ONCOMING_GAP = 50.0  # an exponential draw is added to it, ...
MAX_EXTRA_GAP = 1500.0  # ... cut off here so that the car still fits on the road
STREAM_AHEAD, FORGET_BEHIND = 400.0, 60.0
FULL_PACE = 28.0  # at which a steered car earns all of `high_speed_reward`
GOAL_LEAD = 10.0  # ahead of every slow car
GOAL_OFFSET = 1.0  # from the own lane's centre line


class OvertakingRoad(TwoWayEnv):
    """Beside highway-env's usual keys, the config has `slow_vehicles`, and `oncoming_gap`: the mean of the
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
        passed = self.vehicle.position[0] - FORGET_BEHIND
        cars, first = self.road.vehicles, 1 + self.config["slow_vehicles"]
        cars[first:-1] = [car for car in cars[first:-1] if car.position[0] >= passed]
        self._extend_oncoming(cars[-1].position[0])
        return result

    def has_arrived(self, vehicle: Any) -> bool:
        """Whether the ego is back in its lane, ahead of every slow car."""
        _, offset = self.road.network.get_lane(OWN).local_coordinates(vehicle.position)
        slow = self.road.vehicles[1 : 1 + self.config["slow_vehicles"]]
        ahead = all(vehicle.position[0] > car.position[0] + GOAL_LEAD for car in slow)
        return ahead and _aim(vehicle) == OWN and abs(offset) < GOAL_OFFSET

    def _rewards(self, action: Any) -> dict[str, float]:
        """A steered car has no targets, so it is paid for its speed and for the lane that it is on."""
        if hasattr(self.vehicle, "speed_index"):
            return super()._rewards(action)
        pace = min(max(self.vehicle.speed / FULL_PACE, 0.0), 1.0)
        return {"high_speed_reward": pace, "left_lane_reward": 1.0 - self.vehicle.lane_index[2]}

    def _is_terminated(self) -> bool:
        return self.vehicle.crashed or self.has_arrived(self.vehicle)

    def _is_truncated(self) -> bool:
        return self.time >= self.config["duration"]

    def _reset(self) -> None:
        farthest = 50 * self.config["duration"] + SLOW_GAP[1] * self.config["slow_vehicles"]
        self._make_road(length=farthest + 2 * MAX_EXTRA_GAP)
        s = EGO_START
        start = self.road.network.get_lane(OWN).position(s, 0)
        self.vehicle = self.action_type.vehicle_class(self.road, start, speed=EGO_SPEED)
        self.road.vehicles.append(self.vehicle)
        speed = self.np_random.uniform(*SLOW_SPEED)
        for _ in range(self.config["slow_vehicles"]):
            s += self.np_random.uniform(*SLOW_GAP)
            self._add_driver(OWN, s, speed)
        self._extend_oncoming(EGO_START)

    def _extend_oncoming(self, x: float) -> None:
        while x < self.vehicle.position[0] + STREAM_AHEAD:
            extra = self.np_random.exponential(self.config["oncoming_gap"])
            x += MIN_ONCOMING_GAP + min(extra, MAX_EXTRA_GAP)
            s = self.road.network.get_lane(ONCOMING).length - x
            self._add_driver(ONCOMING, s, self.np_random.uniform(*ONCOMING_SPEED))

    def _add_driver(self, lane: tuple[str, str, int], s: float, speed: float) -> None:
        driver = class_from_path(self.config["other_vehicles_type"]).make_on_lane(self.road, lane, s, speed)
        driver.enable_lane_change = False
        self.road.vehicles.append(driver)


def _aim(vehicle: Any) -> tuple[str, str, int]:
    return getattr(vehicle, "target_lane_index", vehicle.lane_index)


@kernel
def _add_oncoming(scene: Record, slot: Record, row: Record, road: Record, x: float) -> None:
    """Continue the stream, whose last car is at `x`, by one car and then to well beyond the ego's sight."""
    mean_gap = road.oncoming_gap / slot.traffic.arrival_rate
    while True:
        x += MIN_ONCOMING_GAP + min(mean_gap * exponential(slot.stream), MAX_EXTRA_GAP)
        speed = uniform(slot.stream, *ONCOMING_SPEED)
        add_car(scene, slot, row, ONCOMING_LANE, scene.lanes[ONCOMING_LANE].length - x, speed)
        if x >= row[slot.ego].x + STREAM_AHEAD:
            return


@per_slot
def _start(scene: Record, slot: Record, row: Record, road: Record) -> None:
    add_ego(scene, slot, row, OWN_LANE, EGO_START, EGO_SPEED)
    s, speed = EGO_START, uniform(slot.stream, *SLOW_SPEED)
    for _ in range(road.slow_vehicles):
        s += uniform(slot.stream, *SLOW_GAP)
        add_car(scene, slot, row, OWN_LANE, s, speed)
    _add_oncoming(scene, slot, row, road, EGO_START)


@per_slot
def _redraw(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    """A slow car that is not seen is further ahead, unless the time and place say that it was passed."""
    ego, speed = row[0], uniform(slot.stream, *SLOW_SPEED)
    slow_x, oncoming_x, missing = (
        ego.x + sight - SLOW_GAP[0],
        ego.x + sight - MIN_ONCOMING_GAP,
        road.slow_vehicles,
    )
    for car in row[1 : slot.count]:
        if car.lane == ONCOMING_LANE:
            car.target_speed = max(car.target_speed, uniform(slot.stream, *ONCOMING_SPEED))
            oncoming_x = max(oncoming_x, car.x)
        else:
            car.target_speed, slow_x, missing = max(car.target_speed, speed), max(slow_x, car.x), missing - 1
    start_x = EGO_START + speed * slot.traffic.speed * slot.steps * scene.step_seconds
    for _ in range(missing - max(int((ego.x - sight - start_x) / (sum(SLOW_GAP) / 2)), 0)):
        slow_x += uniform(slot.stream, *SLOW_GAP)
        add_car(scene, slot, row, OWN_LANE, slow_x, speed)
    _add_oncoming(scene, slot, row, road, oncoming_x)


@per_slot
def _turn_over(scene: Record, slot: Record, row: Record, road: Record) -> None:
    ego = row[slot.ego]
    arrived = ego.target_lane == OWN_LANE and abs(beside(scene, OWN_LANE, ego)) < GOAL_OFFSET
    for index in range(slot.count - 2, 0, -1):
        if row[index].target_lane != ONCOMING_LANE:
            arrived &= ego.x > row[index].x + GOAL_LEAD
        elif row[index].x < ego.x - FORGET_BEHIND:
            remove_car(slot, row, index)
    slot.facts.arrived = arrived
    if row[slot.count - 1].x < ego.x + STREAM_AHEAD:
        _add_oncoming(scene, slot, row, road, row[slot.count - 1].x)


class Overtaking(TwoWay):
    env_classes = (OvertakingRoad,)
    arrival_keys: ClassVar = {"oncoming_gap": -1}
    start, turn_over, redraw = staticmethod(_start), staticmethod(_turn_over), staticmethod(_redraw)

    def prepare(self) -> None:
        self.settings = np.array([(self.config["slow_vehicles"], self.config["oncoming_gap"])], SETTINGS)[0]
        self.arrivals = math.ceil((STREAM_AHEAD + 100 / self.config["policy_frequency"]) / MIN_ONCOMING_GAP)
        self.capacity = 1 + self.config["slow_vehicles"] + self.arrivals

    def _pace(self, facts: np.ndarray) -> np.ndarray:
        steered = self.config["action"]["type"] != "DiscreteMetaAction"
        return ramp(facts["speed"], [0, FULL_PACE]) if steered else super()._pace(facts)

    def metres_ahead(self, has_goal: bool, stock: bool) -> float:
        return math.inf  # the road is built as long as the duration needs

"""The merge from the ramp, into two lanes that are fed as many cars as they can take.

`OnRampRoad` defines it as a highway-env environment, and the kernels compute the same.
"""

from typing import Any

import numpy as np
from highway_env.envs.merge_env import ConnectedLaneMergeEnv
from highway_env.utils import class_from_path, lmap

from drive_risk.sim.kernels.draws import uniform
from drive_risk.sim.kernels.jit import kernel, per_slot
from drive_risk.sim.kernels.population import (
    add_car,
    add_ego,
    guess_lane_change,
    randomise,
    remove_car,
)
from drive_risk.sim.kernels.vehicle import IDM
from drive_risk.sim.records import Record, record
from drive_risk.sim.roads.cockpit import LANE_WIDTH
from drive_risk.sim.roads.merge import FINISH, MAIN_LANES, RAMP, Merge, close_ramp
from drive_risk.sim.roads.road import ON_ROAD, ONCOMING

SETTINGS = record(density="f8")

# Metres and m/s; a pair is a uniform range.
EGO_START, EGO_SPEED = 140.0, 20.0
ENTRANCE, ROAD_END = 60.0, 460.0  # cars arrive before the first
LEAST_GAP, EXTRA_GAP = 24.0, 16.0  # between centres; up to the second, over the density, is added
REACH = 3.9  # to either side, within which a car may be moving into a lane
START_SPEED, DESIRED_SPEED = 12.0, (14.0, 20.0)


class OnRampRoad(ConnectedLaneMergeEnv):
    """Beside merge-v1's keys, the config has `duration` and `vehicles_density`."""

    road: Any
    action_type: Any

    @classmethod
    def default_config(cls) -> dict[str, Any]:
        return super().default_config() | {
            "action": {"type": "DiscreteMetaAction", "target_speeds": [0, 5, 10, 15, 20, 25]},
            "reward_speed_range": [0, 25],
            "duration": 30,
            "vehicles_density": 1.0,
            "screen_width": 900,
        }

    def step(self, action: Any) -> Any:
        result, cars = super().step(action), self.road.vehicles
        cars[1:] = [car for car in cars[1:] if car.position[0] <= ROAD_END]
        for lane in range(MAIN_LANES):
            on_lane = [
                car.position[0] for car in cars[1:] if abs(car.position[1] - lane * LANE_WIDTH) < REACH
            ]
            self._add_column(lane, min([ENTRANCE, *on_lane]))
        return result

    def _rewards(self, action: Any) -> dict[str, float]:
        pace = lmap(self.vehicle.speed, self.config["reward_speed_range"], [0, 1])
        return {"collision_reward": self.vehicle.crashed, "high_speed_reward": pace}

    def _is_truncated(self) -> bool:
        return self.time >= self.config["duration"]

    def _make_vehicles(self) -> None:
        start = self.road.network.get_lane(("j", "k", 0)).position(EGO_START, 0)
        self.vehicle = self.action_type.vehicle_class(self.road, start, speed=EGO_SPEED)
        self.road.vehicles.append(self.vehicle)
        for lane in range(MAIN_LANES):
            self._add_column(lane, ROAD_END)

    def _add_column(self, lane: int, x: float) -> None:
        drivers, draw = class_from_path(self.config["other_vehicles_type"]), self.np_random.uniform
        while (x := x - (LEAST_GAP + draw(0, EXTRA_GAP) / self.config["vehicles_density"])) >= 0:
            driver = drivers.make_on_lane(self.road, ("a", "b", lane), x, START_SPEED)
            driver.target_speed = draw(*DESIRED_SPEED)
            driver.randomize_behavior()
            self.road.vehicles.append(driver)


@kernel
def _add_column(
    scene: Record, slot: Record, row: Record, road: Record, lane: int, x: float, sight: float
) -> None:
    """Fill a lane from behind `x` back to the road's start; with a `sight`, only beyond it."""
    density = road.density * slot.traffic.arrival_rate
    while True:
        x -= LEAST_GAP + uniform(slot.stream, 0.0, EXTRA_GAP) / density
        if x < 0:
            return
        if sight == 0 or (abs(x - row[0].x) > sight and _has_room(slot, row, lane, x)):
            car = add_car(scene, slot, row, lane, x, START_SPEED)
            car.changes_lanes, car.target_speed = True, uniform(slot.stream, *DESIRED_SPEED)
            randomise(scene, slot, car)


@kernel
def _has_room(slot: Record, row: Record, lane: int, x: float) -> bool:
    room = True
    for car in row[: slot.count]:
        room &= abs(car.y - lane * LANE_WIDTH) >= REACH or abs(car.x - x) > 2 / 3 * LEAST_GAP
    return room


@kernel
def _fill_road(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    for lane in range(MAIN_LANES):
        _add_column(scene, slot, row, road, lane, ROAD_END, sight)
    close_ramp(scene, slot, row)


@per_slot
def _start(scene: Record, slot: Record, row: Record, road: Record) -> None:
    add_ego(scene, slot, row, RAMP, EGO_START, EGO_SPEED)
    _fill_road(scene, slot, row, road, 0.0)


@per_slot
def _redraw(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    for car in row[1 : slot.count]:
        if car.kind == IDM:
            least = max(car.target_speed, DESIRED_SPEED[0])
            car.target_speed = uniform(slot.stream, least, max(least, DESIRED_SPEED[1]))
            guess_lane_change(scene, slot, car)
            randomise(scene, slot, car)
    _fill_road(scene, slot, row, road, sight)


@per_slot
def _turn_over(scene: Record, slot: Record, row: Record, road: Record) -> None:
    for index in range(slot.count - 1, 0, -1):
        if row[index].x > ROAD_END:
            remove_car(slot, row, index)
    for lane in range(MAIN_LANES):
        last = ENTRANCE
        for car in row[1 : slot.count]:
            if abs(car.y - lane * LANE_WIDTH) < REACH:
                last = min(last, car.x)
        _add_column(scene, slot, row, road, lane, last, 0.0)
    slot.facts.arrived = row[0].x > FINISH and not row[0].crashed


class OnRamp(Merge):
    env_classes, digest = (OnRampRoad,), "6333dd289c01a0b2"
    ignored = (ON_ROAD, ONCOMING, "config.lane_change_reward")
    capacity, arrivals = 2 + MAIN_LANES * int(ROAD_END / LEAST_GAP), MAIN_LANES * int(ENTRANCE / LEAST_GAP)
    start, turn_over, redraw = staticmethod(_start), staticmethod(_turn_over), staticmethod(_redraw)

    def prepare(self) -> None:
        self.settings = np.array([(self.config["vehicles_density"],)], SETTINGS)[0]

    def metres_ahead(self, has_goal: bool, stock: bool) -> float:
        return np.inf if has_goal or stock else ROAD_END - EGO_START

    def terms(self, facts: np.ndarray, actions: Any) -> dict[str, np.ndarray]:
        terms = super().terms(facts, actions)
        return {name: terms[name] for name in ("collision_reward", "high_speed_reward")}

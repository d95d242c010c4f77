"""One lane each way. The ego passes on lane 0 of its own road, which lies on the oncoming lane."""

from typing import Any, ClassVar

import numpy as np
from highway_env.envs.two_way_env import TwoWayEnv

from drive_risk.sim.kernels.draws import normal
from drive_risk.sim.kernels.jit import kernel, per_slot
from drive_risk.sim.kernels.population import add_car, add_ego, is_free
from drive_risk.sim.records import CAR_LENGTH, Record
from drive_risk.sim.roads.cockpit import LANE_WIDTH, Cockpit
from drive_risk.sim.roads.road import (
    ON_ROAD,
    POLITENESS,
    Columns,
    Road,
    Score,
    least,
)
from drive_risk.sim.roads.spans import SHARE, Span

PASSING_LANE, OWN_LANE, ONCOMING_LANE = range(3)
# For each direction: the lane, its cars, the first one's s, their spacing, and their speed's mean and sd.
COLUMNS = ((OWN_LANE, 3, 70.0, 40.0, 24.0, 2.0), (ONCOMING_LANE, 2, 200.0, 100.0, 20.0, 5.0))
CLEAR = 12.0  # m behind the ego at which `measure` counts a car as passed

# Of the scripted drivers:
CLEARED = 8.0  # m behind the ego at which a car no longer matters
DISTANCE = 7.0  # m at which the rule-based driver follows
REACTION = 1.0  # s
PULL_OUT = 32.0  # m behind the slow car
PASSING_SPEED = 22.0  # m/s while another slow car waits ahead
LEAD = 1.5  # m ahead of the slow car at which it steers back
SPARE_TIME = 1.5  # s that a pass must leave before the oncoming car arrives, ...
LEAST_SPARE_TIME = 1.0  # ... and below which it is given up
CUT_IN = 3.0  # s of closing speed that it leaves when it returns behind a car


@per_slot
def _start(scene: Record, slot: Record, row: Record, road: Record) -> None:
    add_ego(scene, slot, row, OWN_LANE, 30.0, 30.0)
    _add_columns(scene, slot, row, 0.0)


@per_slot
def _redraw(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    _add_columns(scene, slot, row, sight)


@kernel
def _add_columns(scene: Record, slot: Record, row: Record, sight: float) -> None:
    """With a `sight`, the cars have moved on at the speed limit, and are added only beyond it."""
    for lane, count, first, spacing, mean, sd in COLUMNS:
        moved = scene.lanes[lane].speed_limit * slot.traffic.speed * slot.steps * scene.step_seconds
        for car in row[1 : slot.count]:
            if (car.lane == ONCOMING_LANE) == (lane == ONCOMING_LANE):
                count, car.target_speed = count - 1, max(car.target_speed, mean + sd * normal(slot.stream))
        for place in range(COLUMNS[lane - OWN_LANE][1]):
            s = first + spacing * place + 10.0 * normal(slot.stream) + moved
            speed = mean + sd * normal(slot.stream)
            if sight == 0 or (count > 0 and is_free(scene, slot, row, lane, s, 10.0, sight)):
                add_car(scene, slot, row, lane, s, speed)
                count -= 1


def follow(cockpit: Cockpit) -> np.ndarray:
    """Stay well behind."""
    return cockpit.stay_below(cockpit.following_speed(OWN_LANE, 25.0, 3.0))


def pass_blindly(cockpit: Cockpit) -> np.ndarray:
    """Pull out at once, and return when no slow car is left ahead."""
    cars, action = cockpit.cars, cockpit.action
    unpassed = (cockpit.present & (cars["cos_h"] > 0) & (cars["x"] > -CLEARED)).any(1)
    passing = cockpit.lane == PASSING_LANE
    turns = [action["LANE_LEFT"], action["LANE_RIGHT"]]
    return np.select([unpassed & ~passing, ~unpassed & passing], turns, action["FASTER"])


def accept_gaps(cockpit: Cockpit) -> np.ndarray:
    """Pass one car at a time, if the pass would end before an oncoming car arrives; else drop back."""
    cars, action = cockpit.cars, cockpit.action
    unpassed = cockpit.present & (cars["cos_h"] > 0) & (cars["x"] > -LEAD)
    distance, slow_speed = cockpit.nearest(unpassed, cars["x"])
    oncoming, oncoming_vx = cockpit.nearest((cars["cos_h"] < 0) & (cars["x"] > -CLEARED), cars["x"])
    top = np.where(unpassed.sum(1) > 1, PASSING_SPEED, cockpit.speeds[-1])
    mean_speed = (cockpit.speed + top) / 2
    time_needed = (np.minimum(distance, 1e3) + LEAD) / np.maximum(mean_speed - slow_speed, 1.0)
    spare = oncoming / np.maximum(mean_speed - oncoming_vx, 1.0) - time_needed

    passing = cockpit.lane == PASSING_LANE
    pull_out = ~passing & (distance < PULL_OUT) & (spare > SPARE_TIME * cockpit.gap)
    give_up = (spare < LEAST_SPARE_TIME) & (distance > 0)
    room = distance > 6.0 + CUT_IN * np.maximum(cockpit.speed - slow_speed, 0)
    pull_in = passing & room & (give_up | (distance > PULL_OUT + 5))
    following = np.minimum(cockpit.following_speed(OWN_LANE, DISTANCE, REACTION), top)
    limit = np.where(passing, np.where(give_up, 0.0, top), following)
    turns = [action["LANE_LEFT"], action["LANE_RIGHT"]]
    return np.select([pull_out, pull_in], turns, cockpit.stay_below(limit))


class TwoWay(Road):
    name, digest = "two-way", "26b182c438ba7b37"
    env_classes: ClassVar[tuple[type, ...]] = (TwoWayEnv,)
    ignored = ("config.collision_reward", "config.left_lane_constraint", ON_ROAD, POLITENESS)
    straight, capacity = True, 6
    drivers = (follow, pass_blindly, accept_gaps)
    edges: ClassVar = {
        "passing": (0.5,),
        "slow_car_ahead": (-6, 3, 12, 20, 30, 45, 65),  # m to the nearest that the ego is not yet clear of
        "cars_to_pass": (1.5,),
        "oncoming_in": (1.2, 2, 2.8, 3.6, 8),  # s
    }
    start, redraw = staticmethod(_start), staticmethod(_redraw)

    def metres_ahead(self, has_goal: bool, stock: bool) -> float:
        return 770

    def step_reward(self, ending: Span) -> Span:
        return self.weighted(high_speed=SHARE, left_lane=SHARE)

    def _pace(self, facts: np.ndarray) -> np.ndarray:
        return facts["speed_index"] / (len(self.speeds) - 1)

    def judge(self, facts: np.ndarray, actions: Any) -> Score:
        pace, leftness = self._pace(facts), 1.0 - facts["target_lane"]
        reward = self.config["high_speed_reward"] * pace + self.config["left_lane_reward"] * leftness
        terms = {"high_speed_reward": pace, "left_lane_reward": leftness}
        return Score(reward, facts["crashed"] | facts["arrived"], terms)

    def shows_traffic(self, cars: Columns) -> np.ndarray:
        return cars["cos_h"] < 0  # the ego decides how long the cars that it passes stay in sight

    def measure(self, ego: Columns, cars: Columns) -> Columns:
        """Which lane the ego wants, how much there is left to pass, and how soon oncoming traffic arrives."""
        own_lane = self.blueprint.sample.vehicle.position[1]
        to_pass = (cars["cos_h"] > 0) & (cars["x"] > -CLEAR)
        oncoming = (cars["cos_h"] < 0) & (cars["x"] > -CAR_LENGTH)
        return {
            "passing": np.abs(ego["y"] + ego["target_offset"] - own_lane)[:, 0] > LANE_WIDTH / 2,
            "slow_car_ahead": least(cars["x"], to_pass),
            "cars_to_pass": to_pass.sum(-1),
            "oncoming_in": least(cars["x"] / (ego["vx"] - cars["vx"]).clip(min=1), oncoming),
        }

"""Two lanes and a ramp that ends beside them. In highway-env's task, another car is on the ramp."""

import math
from typing import Any, ClassVar

import numpy as np
from highway_env.envs.merge_env import ConnectedLaneMergeEnv, MergeEnv, MergeGenericEnv

from drive_risk.sim.config import target_speeds, top_speed
from drive_risk.sim.kernels.draws import below, uniform
from drive_risk.sim.kernels.jit import kernel, per_slot
from drive_risk.sim.kernels.population import add_car, add_ego, add_obstacle, guess_lane_change, is_free
from drive_risk.sim.kernels.sensors import VIEW_FEATURES
from drive_risk.sim.kernels.vehicle import IDM, MDP, OBSTACLE
from drive_risk.sim.records import CAR_LENGTH, Record
from drive_risk.sim.roads.cockpit import LANE_WIDTH, Cockpit
from drive_risk.sim.roads.highway import Highway
from drive_risk.sim.roads.road import (
    ON_ROAD,
    ONCOMING,
    Columns,
    Road,
    Score,
    least,
    turns,
)
from drive_risk.sim.roads.spans import SHARE, Span

MAIN_LANES = 2  # the first lanes of the network, on which s is x
MERGING_LANE, RAMP = 4, 7  # the ramp's last part and its first
MERGING_FROM, RAMP_END, FINISH = 230.0, 310.0, 370.0  # m along x
MAIN_CARS = ((90.0, 29.0), (70.0, 31.0), (5.0, 31.5))  # their mean places and speeds
MERGE_SPEED = 30.0  # m/s: the ego's at the start, and the one that the car on the ramp wants

# Of the scripted drivers:
SPEED_LIMIT = 20.0  # m/s, to which faster cars ahead will brake
DISTANCE, REACTION = 9.0, 1.5  # m and s behind the next car
RUN_UP = 15.0  # m before the ramp's end at which to wait
APPROACH_TIME = 3.0  # s; it comes up to the place of merging no faster than this allows
MIDDLE, CATCH_UP = 12.0, 2.0  # m from the nearest car that it aims for, and s in which to get there
ROOM = 8.0  # m ahead and behind on the lane to change into, until the change is over, ...
CHANGE_TIME, CHANGE_LENGTH = 1.0, 4.0  # ... which takes so many seconds, and then metres


@per_slot
def _start(scene: Record, slot: Record, row: Record, road: Record) -> None:
    add_ego(scene, slot, row, MAIN_LANES - 1, 30.0, MERGE_SPEED)
    _add_traffic(scene, slot, row, 0.0)


@per_slot
def _redraw(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    for car in row[1 : slot.count]:
        if car.kind == IDM:
            car.target_speed = MERGE_SPEED
            guess_lane_change(scene, slot, car)
    _add_traffic(scene, slot, row, sight)


@kernel
def _add_traffic(scene: Record, slot: Record, row: Record, sight: float) -> None:
    """With a `sight`, the cars have moved on at the speed limit, and are added only beyond it."""
    close_ramp(scene, slot, row)
    moved = scene.lanes[RAMP].speed_limit * slot.traffic.speed * slot.steps * scene.step_seconds
    for x, speed in MAIN_CARS:
        lane, x = below(slot.stream, MAIN_LANES), x + uniform(slot.stream, -5.0, 5.0) + moved
        speed += uniform(slot.stream, -1.0, 1.0)
        if _is_missing(scene, slot, row, lane, x, sight):
            add_car(scene, slot, row, lane, x, speed).changes_lanes = True
    lane = RAMP if 110.0 + moved < scene.lanes[RAMP].length else MAIN_LANES - 1
    if _is_missing(scene, slot, row, lane, 110.0 + moved, sight):
        car = add_car(scene, slot, row, lane, 110.0 + moved, 20.0)
        car.changes_lanes, car.target_speed = True, MERGE_SPEED
    slot.facts.road_term = 0.0


@kernel
def _is_missing(scene: Record, slot: Record, row: Record, lane: int, s: float, sight: float) -> bool:
    return sight == 0 or (slot.count < len(MAIN_CARS) + 3 and is_free(scene, slot, row, lane, s, 10.0, sight))


@kernel
def close_ramp(scene: Record, slot: Record, row: Record) -> None:
    """Put the obstacle at the ramp's end, unless it is there."""
    for car in row[: slot.count]:
        if car.kind == OBSTACLE:
            return
    add_obstacle(scene, slot, row, MERGING_LANE, RAMP_END - MERGING_FROM)


@per_slot
def _turn_over(scene: Record, slot: Record, row: Record, road: Record) -> None:
    """The road's term is the share of their desired speeds that the merging cars lack."""
    ego, lag = row[slot.ego], 0.0
    for car in row[: slot.count]:
        if car.lane == MERGING_LANE and car.kind <= MDP:
            lag += (car.target_speed - car.speed) / car.target_speed
    slot.facts.road_term, slot.facts.arrived = lag, ego.x > FINISH and not ego.crashed


def _ahead_of(ego: Columns, cars: Columns) -> Columns:
    return cars | {"x": cars["x"] - np.reshape(ego["x"], (-1, 1))}


def merge_blindly(cockpit: Cockpit) -> np.ndarray:
    """Leave the ramp as soon as it allows, at top speed."""
    merging = (cockpit.lane > cockpit.road.right_lane) & (cockpit.ego["x"] > MERGING_FROM)
    return np.where(merging, cockpit.action["LANE_LEFT"], cockpit.fastest())


def accept_gaps(cockpit: Cockpit) -> np.ndarray:
    """On the ramp, draw level with the middle of a gap and turn into it. Then follow the car ahead."""
    x, cockpit.cars = cockpit.ego["x"], _ahead_of(cockpit.ego, cockpit.cars)
    cars, room, on_ramp = cockpit.cars, ROOM * cockpit.gap, cockpit.lane > cockpit.road.right_lane
    beside = cockpit.present & cockpit.on_lane(cockpit.road.right_lane)
    seconds = CHANGE_TIME + CHANGE_LENGTH / np.maximum(cockpit.speed, 2)
    turning = on_ramp & (x > MERGING_FROM) & ~(beside & cockpit.alongside(room, seconds[:, None])).any(1)

    distance, pace = cockpit.nearest(beside, np.abs(cars["x"]))
    behind = distance == cockpit.nearest(beside & (cars["x"] < 0), -cars["x"])[0]
    pace += np.where(behind, 1, -1) * np.maximum(MIDDLE - distance, 0) / CATCH_UP
    level = np.where(distance < 3 * MIDDLE, pace + np.diff(cockpit.speeds).mean() / 2, np.inf)
    stopping = np.sqrt(2 * cockpit.braking * np.maximum(RAMP_END - RUN_UP - x - cockpit.speed, 0))
    approach = np.minimum(np.maximum((MERGING_FROM - x) / APPROACH_TIME, level), stopping)
    following = cockpit.following_speed(cockpit.lane, DISTANCE * cockpit.gap, REACTION)
    actions = cockpit.stay_below(np.where(on_ramp, approach, np.minimum(following, SPEED_LIMIT)))
    return np.where(turning, cockpit.action["LANE_LEFT"], actions)


class Merge(Road):
    name, digest = "merge", "6333dd289c01a0b2"
    env_classes: ClassVar[tuple[type, ...]] = (MergeEnv, ConnectedLaneMergeEnv)
    ignored: tuple[str, ...] = (ON_ROAD, ONCOMING)
    finish_lines = (MergeEnv._is_terminated, MergeGenericEnv._is_terminated)
    capacity = len(MAIN_CARS) + 3
    drivers = (Cockpit.slowest, merge_blindly, accept_gaps)
    edges: ClassVar = {
        "ramp_left": (0, 25, 50, 80, 110),  # m; none once the ego has turned off it
        "room_ahead": (0, 4, 10, 20),  # m on the lane that it is in or must enter
        "room_behind": (0, 4),
    }
    start, turn_over, redraw = staticmethod(_start), staticmethod(_turn_over), staticmethod(_redraw)

    def most_steps(self, varied_speed: bool) -> int | None:
        """There is no time limit, so only a car that cannot stop or turn has a bounded return."""
        config, limit = self.config, self.blueprint.step_limit
        slowest = min(*target_speeds(config), MERGE_SPEED)
        steered = config["action"]["type"] == "DiscreteMetaAction" and config["simulation_frequency"] >= 5
        if limit or not steered or slowest <= 0 or varied_speed:
            return limit
        length = sum(value for key, value in config.items() if key.endswith("_merge_length")) or 460
        return math.ceil((length - 120) / (slowest / 2) * config["policy_frequency"])  # at up to 60° across

    def step_reward(self, ending: Span) -> Span:
        slowest = 0 if ending.high else min(*target_speeds(self.config), MERGE_SPEED)
        speed = Span(slowest, max(top_speed(self.config), MERGE_SPEED))
        reward = self.weighted(
            collision=ending,
            right_lane=Span(0, self.config.get("lanes_count", 2)),
            high_speed=speed.rescaled(*self.config["reward_speed_range"]),
            lane_change=SHARE,
            merging_speed=Span(-40, 40).rescaled(MERGE_SPEED, 0),  # what the ramp's car lacks of its speed
        )
        return reward.rescaled(*self._extremes)

    @property
    def _extremes(self) -> tuple[float, float]:
        """The rewards that highway-env makes 0 and 1."""
        config = self.config
        worst = config["collision_reward"] + config["merging_speed_reward"]
        return worst, config["high_speed_reward"] + config["right_lane_reward"]

    def terms(self, facts: np.ndarray, actions: Any) -> dict[str, np.ndarray]:
        low, high = self.config["reward_speed_range"]
        return {
            "collision_reward": facts["crashed"],
            "right_lane_reward": facts["lane"],
            "high_speed_reward": (facts["speed"] - low) / (high - low),
            "lane_change_reward": turns(actions),
            "merging_speed_reward": facts["road_term"],
        }

    def judge(self, facts: np.ndarray, actions: Any) -> Score:
        (worst, best), terms = self._extremes, self.terms(facts, actions)
        return Score((self.weigh(terms) - worst) / (best - worst), facts["crashed"] | facts["arrived"], terms)

    @property
    def right_lane(self) -> int:
        """The lane beside the ramp, counted from the left."""
        return self.config.get("lanes_count", MAIN_LANES) - 1

    @classmethod
    def view_scale(cls) -> np.ndarray:
        """As on a straight road, but for x, which also tells how much of the ramp is left."""
        scale = Highway.view_scale()
        scale[VIEW_FEATURES.index("x")] = 100.0
        return scale

    def measure(self, ego: Columns, cars: Columns) -> Columns:
        """How much of the ramp is left, and the gaps that will be left soon on the lane that matters."""
        wanted, x = ego["y"] + ego["target_offset"], _ahead_of(ego, cars)["x"]
        centre = np.minimum(wanted, self.right_lane * LANE_WIDTH)
        offset = np.minimum(np.abs(cars["y"] - centre), np.abs(cars["y"] + cars["vy"] - centre))
        in_lane = (cars["presence"] > 0) & (offset < LANE_WIDTH / 2)
        gaps = np.abs(x) - CAR_LENGTH + np.minimum(np.sign(x) * CHANGE_TIME * (cars["vx"] - ego["vx"]), 0)
        return {
            "ramp_left": np.where(wanted - centre > LANE_WIDTH / 2, RAMP_END - ego["x"], 0)[:, 0],
            "room_ahead": least(gaps, in_lane & (x >= 0)),
            "room_behind": least(gaps, in_lane & (x < 0)),
        }

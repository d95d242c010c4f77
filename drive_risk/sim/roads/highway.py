"""Parallel lanes, on which drivers change lanes."""

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from highway_env.envs.highway_env import HighwayEnv, HighwayEnvFast

from drive_risk.sim.kernels.draws import below, uniform
from drive_risk.sim.kernels.jit import kernel, per_slot
from drive_risk.sim.kernels.population import add_car, add_ego, guess_lane_change, randomise
from drive_risk.sim.records import CAR_LENGTH, NOBODY, Record, record
from drive_risk.sim.roads.cockpit import BRAKING, LANE_WIDTH, Cockpit
from drive_risk.sim.roads.road import ONCOMING, Columns, Road, Score, least, ramp
from drive_risk.sim.roads.spans import ONE, SHARE, ZERO, Span

SETTINGS = record(vehicles="i8", ego_lane="i8", ego_spacing="f8", density="f8", crowding="f8")
EGO_SPEED = 25.0  # m/s
LOOK_AHEAD = 2.0  # s; the room that `measure` gives is the gap that will be left then, in m

# Of the rule-based driver:
DISTANCE = 10.0  # m behind the next car
REACTION = 2.0  # s
SIDE_ROOM = 5.5  # m ahead and behind, on a lane to change into
CHANGE_TIME = 1.5  # s
MIN_GAIN = 0.5  # m/s that a lane change must bring
MAX_EXCESS = 3.0  # m/s above the following speed at which it brakes before it swerves, if it can


@per_slot
def _start(scene: Record, slot: Record, row: Record, road: Record) -> None:
    lane = below(slot.stream, scene.lane_count) if road.ego_lane == NOBODY else road.ego_lane
    gap = road.ego_spacing * (12 + EGO_SPEED) * road.crowding
    ego = add_ego(scene, slot, row, lane, 3 * gap + gap * uniform(slot.stream, 0.9, 1.1), EGO_SPEED)
    _add_column(scene, slot, row, road, ego.x, 0.0, 0.0)


@per_slot
def _redraw(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    """Out of sight, the column of a new episode has moved on at its mean speed."""
    limit = scene.lanes[0].speed_limit
    for car in row[1 : slot.count]:
        car.target_speed = max(car.target_speed, limit * uniform(slot.stream, 0.7, 0.8))
        guess_lane_change(scene, slot, car)
        randomise(scene, slot, car)
    start = 4 * road.ego_spacing * (12 + EGO_SPEED) * road.crowding
    moved = 0.75 * limit * slot.traffic.speed * slot.steps * scene.step_seconds
    _add_column(scene, slot, row, road, start + moved, row[0].x, sight + CAR_LENGTH)


@kernel
def _add_column(
    scene: Record, slot: Record, row: Record, road: Record, s: float, x: float, sight: float
) -> None:
    """Each car is ahead of the one before, by a gap that grows with its speed; none is in `sight` of x."""
    spacing = 1 / (road.density * slot.traffic.arrival_rate)
    for _ in range(road.vehicles):
        lane = below(slot.stream, scene.lane_count)
        limit = scene.lanes[lane].speed_limit
        speed = uniform(slot.stream, 0.7 * limit, 0.8 * limit)
        s += spacing * (12 + speed) * road.crowding * uniform(slot.stream, 0.9, 1.1)
        if abs(s - x) >= sight and slot.count <= road.vehicles:
            car = add_car(scene, slot, row, lane, s, speed)
            car.changes_lanes = True
            randomise(scene, slot, car)


def accept_gaps(cockpit: Cockpit) -> np.ndarray:
    """Drive as fast as the car ahead allows, and change to a faster lane when it has room."""
    lane, top = cockpit.lane, cockpit.speeds[-1]
    own = cockpit.following_speed(lane, DISTANCE * cockpit.gap, REACTION)
    settled = np.abs(cockpit.ego["target_offset"]) < 1.5
    alongside = cockpit.alongside(SIDE_ROOM * cockpit.gap, CHANGE_TIME)
    may_swerve = (own > cockpit.speed - MAX_EXCESS) | (cockpit.speed < cockpit.speeds[0] + 2)
    may_swerve |= cockpit.braking < BRAKING  # weak brakes are no way out
    actions, best = cockpit.stay_below(own), np.where(own < top + 10, own + MIN_GAIN, np.inf)
    for name, side in (("LANE_LEFT", lane - 1), ("LANE_RIGHT", lane + 1)):
        speed = cockpit.following_speed(side, DISTANCE * cockpit.gap, REACTION)
        free = ~(cockpit.present & cockpit.on_lane(side) & alongside).any(1)
        better = (side >= 0) & (side < cockpit.road.config["lanes_count"]) & settled & free & (speed > best)
        better &= may_swerve
        actions, best = np.where(better, cockpit.action[name], actions), np.where(better, speed, best)
    return actions


class Highway(Road):
    env_classes: ClassVar[tuple[type, ...]] = (HighwayEnv, HighwayEnvFast)
    name = "highway"
    digest: ClassVar[str | None] = "c85231e026420203"
    emptying: ClassVar = {"vehicles_count": 0}
    ignored: tuple[str, ...] = (
        "config.lane_change_reward",
        "config.neighbour_vehicles_connected_lanes",
        ONCOMING,
    )
    straight = True
    drivers = (Cockpit.slowest, Cockpit.fastest, accept_gaps)
    edges: ClassVar = {"room_ahead": (0, 10, 20, 35, 55), "room_left": (5, 20, 45), "room_right": (5, 20, 45)}
    start, redraw = staticmethod(_start), staticmethod(_redraw)

    def prepare(self) -> None:
        config = self.config
        lane = NOBODY if config["initial_lane_id"] is None else config["initial_lane_id"]
        spacing = config["ego_spacing"], config["vehicles_density"], math.exp(-5 / 40 * config["lanes_count"])
        self.settings = np.array([(config["vehicles_count"], lane, *spacing)], SETTINGS)[0]
        self.capacity = config["vehicles_count"] + 1
        self.ego_collisions_only = self.blueprint.env_class is HighwayEnvFast
        self.worst, self.span = self.reward_range(config["high_speed_reward"] + config["right_lane_reward"])

    def metres_ahead(self, has_goal: bool, stock: bool, length: float = 10_000) -> float:
        """highway-env places the ego at up to 4.1 spacings, which shrink as lanes are added."""
        return length - 4.1 * 37 * self.config["ego_spacing"] * math.exp(-self.config["lanes_count"] / 8)

    def step_reward(self, ending: Span) -> Span:
        reward = self.weighted(collision=ending, high_speed=SHARE, on_road=ONE, right_lane=SHARE)
        return (
            self.normalised(reward, self.config["high_speed_reward"] + self.config["right_lane_reward"])
            | ZERO
        )

    def judge(self, facts: np.ndarray, actions: Any) -> Score:
        config, crashed, on_road = self.config, facts["crashed"], facts["on_road"]
        rightness = facts["target_lane"] / max(config["lanes_count"] - 1, 1)
        pace = ramp(facts["speed"] * np.cos(facts["heading"]), config["reward_speed_range"])
        reward = config["right_lane_reward"] * rightness + config["high_speed_reward"] * pace
        reward += float(config["collision_reward"]) * crashed + (config.get("on_road_reward", 0) - self.worst)
        terms = {
            "collision_reward": crashed,
            "right_lane_reward": rightness,
            "high_speed_reward": pace,
            "on_road_reward": on_road,
        }
        terminated = crashed | ~on_road if config["offroad_terminal"] else crashed.copy()
        return Score(reward / self.span * on_road, terminated, terms)

    @cached_property
    def centres(self) -> np.ndarray:
        return np.array([line[0, 1] for line, _ in self.blueprint.lanes()])

    def measure(self, ego: Columns, cars: Columns) -> Columns:
        """The room ahead in the ego's lane and in those beside it. A blocked or missing lane has none."""
        gaps = cars["x"] - CAR_LENGTH + LOOK_AHEAD * (cars["vx"] - ego["vx"]).clip(max=0)
        near = (cars["presence"] > 0) & (cars["x"] > -2 * CAR_LENGTH)

        def room(lanes_right: int) -> np.ndarray:
            centre = ego["y"] + ego["target_offset"] + LANE_WIDTH * lanes_right
            offset = np.minimum(np.abs(cars["y"] - centre), np.abs(cars["y"] + cars["vy"] - centre))
            in_lane = offset < LANE_WIDTH / 2
            exists = np.abs(self.centres - centre).min(-1) < LANE_WIDTH / 2
            return np.where(exists, least(gaps, near & in_lane & ((cars["x"] > 0) | (lanes_right != 0))), 0)

        return {"room_ahead": room(0), "room_left": room(-1), "room_right": room(1)}

"""A closed track of arcs and straights, around which the ego steers."""

import math
from typing import Any, ClassVar

import numpy as np
from highway_env.envs.racetrack_env import (
    ConnectedLaneRacetrackEnv,
    ConnectedLaneRacetrackEnvLarge,
    RacetrackEnv,
    RacetrackEnvLarge,
)

from drive_risk.errors import InputError
from drive_risk.sim.kernels.draws import below, uniform, unit
from drive_risk.sim.kernels.jit import kernel, per_slot
from drive_risk.sim.kernels.population import add_car, add_ego, is_free
from drive_risk.sim.records import Record, record
from drive_risk.sim.roads.road import FIXED_DRIVERS, Road, Score
from drive_risk.sim.roads.spans import ONE, SHARE, ZERO, Span

SETTINGS = record(others="i8")
START_LANES, START = 2, (20.0, 50.0)  # the ego's: how many it draws from, and m along them
SPACING = 20.0  # m that a car needs around it, but for the one in the first bend


@per_slot
def _start(scene: Record, slot: Record, row: Record, road: Record) -> None:
    """The ego on the first straight, a car in its lane in the first bend, and others anywhere."""
    lane = below(slot.stream, START_LANES)
    add_ego(scene, slot, row, lane, uniform(slot.stream, *START), scene.lanes[lane].speed_limit)
    if road.others:
        bend = scene.lanes[0].abreast
        s = uniform(slot.stream, 0.0, scene.lanes[bend].length)
        add_car(scene, slot, row, bend + lane, s, _draw_speed(slot)).changes_lanes = True
        _scatter(scene, slot, row, below(slot.stream, road.others), 0.0)


@per_slot
def _redraw(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    for car in row[1 : slot.count]:
        car.target_speed = max(car.target_speed, _draw_speed(slot))
        car.changes_lanes, car.timer = True, unit(slot.stream)
    if road.others:
        _scatter(scene, slot, row, 2 + below(slot.stream, road.others) - slot.count, sight)


@kernel
def _draw_speed(slot: Record) -> float:
    return 6.0 + uniform(slot.stream, 0.0, 3.0)


@kernel
def _scatter(scene: Record, slot: Record, row: Record, count: int, sight: float) -> None:
    """Try `count` places. Every section of the track has as many lanes as the first."""
    abreast = scene.lanes[0].abreast
    for _ in range(count):
        lane = abreast * below(slot.stream, scene.lane_count // abreast)
        lane += below(slot.stream, abreast)
        s, speed = uniform(slot.stream, 0.0, scene.lanes[lane].length), _draw_speed(slot)
        if is_free(scene, slot, row, lane, s, SPACING, sight):
            add_car(scene, slot, row, lane, s, speed).changes_lanes = True


class Racetrack(Road):
    env_classes: ClassVar[tuple[type, ...]] = (RacetrackEnv, ConnectedLaneRacetrackEnv)
    digest = "254643286aaab79a"
    emptying: ClassVar = {"other_vehicles": 0}
    start, redraw = staticmethod(_start), staticmethod(_redraw)
    ignored: tuple[str, ...] = ("config.speed_limit", *FIXED_DRIVERS)

    def prepare(self) -> None:
        others = self.config["other_vehicles"]
        if self.config["collision_reward"] == 1:
            raise InputError(
                "the racetrack scales its reward from collision_reward to 1, so they must differ"
            )
        self.settings, self.capacity = np.array([(others,)], SETTINGS)[0], 1 + others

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

    def judge(self, facts: np.ndarray, actions: Any) -> Score:
        config, crashed, on_road = self.config, facts["crashed"], facts["on_road"]
        centred = 1 / (1 + config["lane_centering_cost"] * facts["target_offset"] ** 2)
        squares, worst = np.square(actions, dtype=float), float(config["collision_reward"])
        effort = np.sqrt(squares.sum(1) if squares.ndim > 1 else squares)
        reward = config["lane_centering_reward"] * centred + config["action_reward"] * effort
        reward += worst * crashed + (config.get("on_road_reward", 0) - worst)
        terms = {
            "lane_centering_reward": centred,
            "action_reward": effort,
            "collision_reward": crashed,
            "on_road_reward": on_road,
        }
        terminated = crashed | ~on_road & bool(config["terminate_off_road"])
        return Score(reward / (1 - worst) * on_road, terminated, terms)


class LargeRacetrack(Racetrack):
    env_classes = (RacetrackEnvLarge, ConnectedLaneRacetrackEnvLarge)
    digest, ignored = "254643286aaab79a", FIXED_DRIVERS

"""highway-env's Kinematics and TimeToCollision observations. Each fills a zeroed row of `out` per slot."""

import math
from typing import Any

import numpy as np

from drive_risk.sim.kernels.draws import random_interval
from drive_risk.sim.kernels.geometry import along, away_from_zero, clip, heading_at, pose_at, wrap
from drive_risk.sim.kernels.jit import entry, inlined, kernel
from drive_risk.sim.kernels.neighbours import pick
from drive_risk.sim.kernels.scene import PICK
from drive_risk.sim.records import CAR_LENGTH, Record

PERCEPTION_RANGE = 200.0  # m
GRID_SIDE = 3  # target speeds, and lanes, around the ego's
GRID_DEPTH = 3  # roads ahead whose cars the grid shows


@entry
def kinematics(scenes: Record, slots: Record, rows: Record, chosen: Record, out: Record) -> None:
    nearest = np.empty(out.shape[1] - 1, PICK)
    for k, index in enumerate(chosen):
        _kinematics(scenes[0], slots[index], rows[index, : slots[index].count], nearest, out[k])


@entry
def ttc_grid(scenes: Record, slots: Record, rows: Record, chosen: Record, out: Record) -> None:
    for k, index in enumerate(chosen):
        _ttc_grid(scenes[0], slots[index], rows[index, : slots[index].count], out[k])


@inlined
def _kinematics(scene: Record, slot: Record, cars: Record, nearest: Record, rows: Record) -> None:
    """The ego, then the cars nearest to it along its lane."""
    options, ego = scene.kinematics, cars[slot.ego]
    count = 0
    for index in range(len(cars)):
        car = cars[index]
        if (car.x - ego.x) ** 2 + (car.y - ego.y) ** 2 < PERCEPTION_RANGE**2 and index != slot.ego:
            ahead = along(scene, ego.lane, car) - ego.s
            if options.see_behind or ahead > -2 * CAR_LENGTH:
                count = pick(nearest, count, index, abs(ahead) if options.sorted else 0.0)
    for row in range(count + 1):
        _describe(scene, cars[nearest[row - 1].car] if row else ego, ego, rows[row])
    if options.shuffled:
        for row in range(len(rows) - 1, 1, -1):
            partner = 1 + np.int64(random_interval(slot.stream, row - 1))
            for column in range(rows.shape[1]):
                rows[row, column], rows[partner, column] = rows[partner, column], rows[row, column]


@inlined
def _describe(scene: Record, car: Record, ego: Record, row: Record) -> None:
    options = scene.kinematics
    x, y, vx, vy = car.x, car.y, car.speed * car.cos, car.speed * car.sin
    if not (options.absolute or car.is_ego):
        x, y, vx, vy = x - ego.x, y - ego.y, vx - ego.speed * ego.cos, vy - ego.speed * ego.sin
    cos_d = sin_d = lane_angle = 0.0
    if options.details:
        lane_angle = wrap(car.heading - heading_at(scene.lanes[car.lane], car.s))
        if options.intentions or car.is_ego:
            cos_d, sin_d = _destination_direction(scene, car)
    pose = (1.0, x, y, vx, vy, car.heading, car.cos, car.sin)
    features = (*pose, cos_d, sin_d, car.s, car.lateral, lane_angle)
    for index in range(len(row)):
        column = options.columns[index]
        value = features[column.feature]
        if column.scaled:
            value = (value - column.low) * column.scale - 1
            if options.clip:
                value = clip(value, -1.0, 1.0)
        row[index] = value


@kernel
def _destination_direction(scene: Record, car: Record) -> tuple[float, float]:
    if car.route_leg == car.route_length:
        return 0.0, 0.0
    last = scene.lanes[car.route[car.route_length - 1]]
    x, y, _, _ = pose_at(last, last.length)
    dx, dy = x - car.x, y - car.y
    distance = math.hypot(dx, dy)
    return dx / distance, dy / distance


@inlined
def _ttc_grid(scene: Record, slot: Record, cars: Record, grid: Record) -> None:
    """grid[speed, lane, time]: 1 where the ego would meet a car's centre, 0.5 where one of its ends."""
    ego = cars[slot.ego]
    lane = scene.lanes[ego.lane]
    connected = _on_the_way(scene, ego, np.int64(ego.lane), np.int64(ego.route_leg), np.int64(GRID_DEPTH))
    for index in range(len(cars)):
        car = cars[index]
        if index == slot.ego or not connected >> car.lane & 1:
            continue
        first, last = 0, GRID_SIDE - 1  # a car on a road of another width shows in every lane
        if scene.lanes[car.lane].abreast == lane.abreast:
            first = last = scene.lanes[car.lane].position - lane.position + 1
            if not 0 <= first < GRID_SIDE:
                continue
        distance = along(scene, ego.lane, car) - ego.s
        car_speed = car.speed * (car.cos * ego.cos + car.sin * ego.sin)
        for row in range(GRID_SIDE):
            speed = scene.target_speeds[min(max(slot.speed_index + row - 1, 0), scene.speed_count - 1)]
            if speed != car.speed:
                _mark(grid[row, first : last + 1], distance, away_from_zero(speed - car_speed), scene)
    for side in range(GRID_SIDE):
        if not 0 <= lane.position + side - 1 < lane.abreast:
            for row in range(GRID_SIDE):
                for cell in range(grid.shape[2]):
                    grid[row, side, cell] = 1.0


@kernel
def _on_the_way(scene: Record, ego: Record, index: Any, leg: Any, depth: Any) -> int:
    """A bit for each lane that feeds lane `index` or the next `depth` roads: the route's, or else any."""
    lane = scene.lanes[index]
    found = lane.feeders
    if depth == 0:
        return found
    if leg < ego.route_length and ego.route[leg] == index:
        leg += 1
    if leg < ego.route_length and scene.lanes[ego.route[leg]].feeders >> index & 1:
        return found | _on_the_way(scene, ego, np.int64(ego.route[leg]), leg + 1, depth - 1)
    for choice in range(lane.successor_count):
        found |= _on_the_way(scene, ego, np.int64(lane.successors[choice]), leg, depth - 1)
    return found


@inlined
def _mark(lanes: Record, distance: float, closing: float, scene: Record) -> None:
    for end in range(-1, 2):
        steps = (distance + end * CAR_LENGTH) / closing / scene.step_seconds
        if 0 <= steps < lanes.shape[1]:
            cost = 0.5 if end else 1.0
            for cell in range(int(steps), min(math.ceil(steps) + 1, lanes.shape[1])):
                for lane in range(len(lanes)):
                    lanes[lane, cell] = max(lanes[lane, cell], cost)

"""highway-env's TimeToCollision observation."""

import math

import numpy as np

from drive_risk.sim.kernels.geometry import along, away_from_zero
from drive_risk.sim.kernels.jit import entry, inlined
from drive_risk.sim.kernels.routes import on_the_way
from drive_risk.sim.kernels.vehicle import OBSTACLE
from drive_risk.sim.records import Record

GRID_SIDE = 3  # target speeds, and lanes, around the ego's
GRID_DEPTH = 3  # roads ahead whose cars the grid shows


@entry
def ttc_grid(scenes: Record, slots: Record, rows: Record, chosen: Record, options: None, out: Record) -> None:
    for k, index in enumerate(chosen):
        _ttc_grid(scenes[0], slots[index], rows[index, : slots[index].count], out[k])


@inlined
def _ttc_grid(scene: Record, slot: Record, cars: Record, grid: Record) -> None:
    """grid[speed, lane, time]: 1 where the ego would meet a car's centre, 0.5 where one of its ends."""
    ego, controls = cars[slot.ego], scene.controls
    lane = scene.lanes[ego.lane]
    connected = on_the_way(scene, ego, np.int64(ego.lane), np.int64(ego.route_leg), np.int64(GRID_DEPTH))
    for index in range(len(cars)):
        car = cars[index]
        if index == slot.ego or car.kind == OBSTACLE or not connected >> car.lane & 1:
            continue
        first, last = 0, GRID_SIDE - 1  # a car on a road of another width shows in every lane
        if scene.lanes[car.lane].abreast == lane.abreast:
            first = last = scene.lanes[car.lane].position - lane.position + 1
            if not 0 <= first < GRID_SIDE:
                continue
        distance = along(scene, ego.lane, car) - ego.s
        car_speed = car.speed * (car.cos * ego.cos + car.sin * ego.sin)
        margin = float(car.half_length) + float(ego.half_length)
        for row in range(GRID_SIDE):
            speed = controls.target_speeds[min(max(ego.speed_index + row - 1, 0), controls.speed_count - 1)]
            if speed != car.speed:
                _mark(grid[row, first : last + 1], distance, margin, away_from_zero(speed - car_speed), scene)
    for side in range(GRID_SIDE):
        if not 0 <= lane.position + side - 1 < lane.abreast:
            for row in range(GRID_SIDE):
                for cell in range(grid.shape[2]):
                    grid[row, side, cell] = 1.0


@inlined
def _mark(lanes: Record, distance: float, margin: float, closing: float, scene: Record) -> None:
    for end in range(-1, 2):
        steps = (distance + end * margin) / closing / scene.step_seconds
        if 0 <= steps < lanes.shape[1]:
            cost = 0.5 if end else 1.0
            for cell in range(int(steps), min(math.ceil(steps) + 1, lanes.shape[1])):
                for lane in range(len(lanes)):
                    lanes[lane, cell] = max(lanes[lane, cell], cost)

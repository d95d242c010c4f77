"""What an action does to a car. An order is a command and 0, or an acceleration and a steering angle."""

import math

import numpy as np

from drive_risk.sim.kernels.geometry import clip
from drive_risk.sim.kernels.jit import entry, inlined, kernel
from drive_risk.sim.kernels.routes import can_reach, follow_road
from drive_risk.sim.kernels.vehicle import MDP
from drive_risk.sim.records import Record

COMMANDS = ("LANE_LEFT", "IDLE", "LANE_RIGHT", "FASTER", "SLOWER")
LANE_LEFT, IDLE, LANE_RIGHT, FASTER, SLOWER = range(5)
NO_ORDERS = np.zeros((0, 2))


@inlined
def obey(scene: Record, car: Record, order: Record) -> None:
    if car.kind == MDP:
        _retarget(scene, car, int(order[0]))
    else:
        car.acceleration, car.steering = order[0], order[1]
        car.slip = math.sin(math.atan(math.tan(car.steering) / 2))


@kernel
def choose_speed(controls: Record, car: Record, change: int) -> None:
    """Aim for the target speed that lies `change` notches from the one nearest to the car's speed."""
    speeds, top = controls.target_speeds, controls.speed_count - 1
    nearest = int(clip(np.rint((car.speed - speeds[0]) / (speeds[top] - speeds[0]) * top), 0.0, float(top)))
    car.speed_index = min(max(nearest + change, 0), top)
    car.target_speed = speeds[car.speed_index]


@kernel
def _retarget(scene: Record, car: Record, command: int) -> None:
    """Turn a meta-action into a target speed or a target lane."""
    follow_road(scene, car)
    if command in (FASTER, SLOWER):
        choose_speed(scene.controls, car, 1 if command == FASTER else -1)
    elif command != IDLE:
        shift = 1 if command == LANE_RIGHT else -1
        if _can_shift(scene, car, car.target_lane, shift):
            car.target_lane += shift


@inlined
def _can_shift(scene: Record, car: Record, index: int, shift: int) -> bool:
    lane = scene.lanes[index]
    return 0 <= lane.position + shift < lane.abreast and can_reach(scene, index + shift, car)


@entry
def available_commands(scenes: Record, slots: Record, rows: Record, chosen: Record, out: Record) -> None:
    """`out[k, command]` becomes whether highway-env lists it as available to the ego of slot `chosen[k]`."""
    for k, index in enumerate(chosen):
        ego, top = rows[index, slots[index].ego], scenes[0].controls.speed_count - 1
        out[k, IDLE], out[k, FASTER], out[k, SLOWER] = True, ego.speed_index < top, ego.speed_index > 0
        out[k, LANE_LEFT] = _can_shift(scenes[0], ego, ego.lane, -1)
        out[k, LANE_RIGHT] = _can_shift(scenes[0], ego, ego.lane, 1)

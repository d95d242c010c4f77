"""Adding and removing cars, for the roads' own kernels. `row` is a slot's cars and its spare places."""

import math

from drive_risk.sim.kernels.actions import choose_speed
from drive_risk.sim.kernels.drivers import LANE_CHANGE_INTERVAL
from drive_risk.sim.kernels.geometry import heading_at, pose_at
from drive_risk.sim.kernels.jit import kernel
from drive_risk.sim.kernels.locating import locate
from drive_risk.sim.kernels.vehicle import IDM, MDP, TOP_SPEED
from drive_risk.sim.records import CAR_LENGTH, CAR_WIDTH, Record


@kernel
def add_car(scene: Record, slot: Record, row: Record, lane: int, s: float, speed: float) -> Record:
    """Append a car on a lane's centre line, whose driver wants `speed` in stock traffic."""
    if slot.count == len(row):
        raise IndexError("the engine has no room for another car")
    car = row[slot.count]
    slot.count, slot.ranked = slot.count + 1, False
    car.x, car.y, _, _ = pose_at(scene.lanes[lane], s)
    car.heading, car.speed = heading_at(scene.lanes[lane], s), speed * slot.traffic.speed
    car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)
    car.half_length, car.half_width = CAR_LENGTH / 2, CAR_WIDTH / 2
    car.is_ego = car.crashed = car.wreck = car.doomed = False
    car.lane, car.kind = lane, IDM
    locate(scene, car)
    seat_driver(car, speed)
    return car


@kernel
def seat_driver(car: Record, target_speed: float) -> None:
    """Give the car highway-env's default driver, who has no route and keeps the lane."""
    car.target_speed, car.target_lane, car.exponent = target_speed, car.lane, 4.0
    car.route_length = car.route_leg = car.forced_frames = car.speed_index = 0
    car.yielding = car.changes_lanes = False
    car.slip = car.acceleration = car.steering = car.lateral_speed = car.yaw_rate = 0.0
    car.min_speed, car.max_speed = -TOP_SPEED, TOP_SPEED
    car.cache.anchor = car.cache.anchor_power = 1.0
    phase = (car.x + car.y) * math.pi / LANE_CHANGE_INTERVAL
    car.timer = (phase - math.floor(phase)) * LANE_CHANGE_INTERVAL


@kernel
def add_ego(scene: Record, slot: Record, row: Record, lane: int, s: float, speed: float) -> Record:
    """Append a car of the kind that the action type controls. Others take a steered one to want no speed."""
    slot.ego, controls = slot.count, scene.controls
    ego = add_car(scene, slot, row, lane, s, speed)
    ego.is_ego, ego.kind, ego.speed, ego.target_speed = True, controls.kind, speed, 0.0
    ego.min_speed, ego.max_speed = controls.min_speed, controls.max_speed
    if ego.kind == MDP:
        choose_speed(controls, ego, 0)
    return ego


@kernel
def remove_car(slot: Record, row: Record, index: int) -> None:
    slot.count, slot.ranked = slot.count - 1, False
    for later in range(index, slot.count):
        row[later] = row[later + 1]
    if slot.ego > index:
        slot.ego -= 1


@kernel
def is_free(scene: Record, slot: Record, row: Record, lane: int, s: float, gap: float, sight: float) -> bool:
    """Whether a place is `gap` from every car and, with a `sight` above 0, further than that from the ego."""
    x, y, _, _ = pose_at(scene.lanes[lane], s)
    if sight > 0 and (row[slot.ego].x - x) ** 2 + (row[slot.ego].y - y) ** 2 <= sight**2:
        return False
    index = 0
    while index < slot.count and (row[index].x - x) ** 2 + (row[index].y - y) ** 2 >= gap**2:
        index += 1
    return index == slot.count

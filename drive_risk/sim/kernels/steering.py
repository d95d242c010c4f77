"""Following a route, and tracking a lane and a speed."""

import math
from typing import Any

import numpy as np

from drive_risk.sim.kernels.geometry import (
    along,
    arcsine,
    away_from_zero,
    beside,
    clip,
    distance_from,
    heading_at,
    lateral_on,
    pose_at,
    s_on,
    wrap,
)
from drive_risk.sim.kernels.jit import inlined, kernel
from drive_risk.sim.kernels.scene import LANE_OVERHANG
from drive_risk.sim.records import CAR_LENGTH, Record

SPEED_GAIN = 1 / 0.6  # 1/s
LATERAL_GAIN = 1 / 0.6  # 1/s
HEADING_GAIN = 1 / 0.2  # 1/s
LOOK_AHEAD = 0.1  # s
MAX_APPROACH_SINE = math.sin(math.pi / 4)  # of the angle at which a car heads for its lane
MAX_SLIP_SINE = math.sin(math.atan(math.tan(math.pi / 3) / 2))  # with the wheels turned by 60 degrees


@inlined
def follow_road(scene: Record, car: Record) -> float:
    """Take the next lane as the target once the present one ends. Returns the car's s on its target."""
    s = along(scene, car.target_lane, car)
    if s > scene.lanes[car.target_lane].length - CAR_LENGTH / 2:
        car.target_lane = _next_lane(scene, car, s)
        return along(scene, car.target_lane, car)
    return s


@kernel
def _next_lane(scene: Record, car: Record, s: float) -> int:
    """The route's next lane, or else the nearest one that continues the road."""
    car.route_leg = min(car.route_leg + 1, car.route_length)
    if car.route_leg < car.route_length:
        return car.route[car.route_leg]
    lane = scene.lanes[car.target_lane]
    x, y, _, _ = pose_at(lane, s)
    nearest, least = car.target_lane, math.inf
    for choice in range(lane.successor_count):
        successor = scene.lanes[lane.successors[choice]]
        distance = distance_from(successor, s_on(successor, x, y), lateral_on(successor, x, y))
        if distance < least:
            nearest, least = lane.successors[choice], distance
    return nearest


@inlined
def can_reach(scene: Record, lane: int, car: Record) -> bool:
    """Whether the car is close enough to `lane` to change into it."""
    within_length = 0 <= along(scene, lane, car) < scene.lanes[lane].length + LANE_OVERHANG
    return within_length and abs(beside(scene, lane, car)) <= 4 * scene.lanes[lane].half_width


@inlined
def steer(scene: Record, car: Record, s: float) -> None:
    """Two proportional loops: the lateral error sets a heading, and the heading error a slip angle."""
    lane = scene.lanes[car.target_lane]
    lateral = beside(scene, car.target_lane, car)
    lane_heading = heading_at(lane, s + car.speed * LOOK_AHEAD)
    if lateral == 0 and lane_heading == car.heading:
        car.slip = 0.0
        return
    pace = 1 / away_from_zero(car.speed)
    approach = arcsine(clip(-LATERAL_GAIN * lateral * pace, -MAX_APPROACH_SINE, MAX_APPROACH_SINE))
    yaw_rate = HEADING_GAIN * wrap(lane_heading + approach - car.heading)
    car.slip = clip(CAR_LENGTH / 2 * pace * yaw_rate, -MAX_SLIP_SINE, MAX_SLIP_SINE)


@kernel
def destination_direction(scene: Record, car: Record) -> tuple[float, float]:
    if car.route_leg == car.route_length:
        return 0.0, 0.0
    last = scene.lanes[car.route[car.route_length - 1]]
    x, y, _, _ = pose_at(last, last.length)
    dx, dy = x - car.x, y - car.y
    distance = math.hypot(dx, dy)
    return dx / distance, dy / distance


@kernel
def on_the_way(scene: Record, ego: Record, index: Any, leg: Any, depth: Any) -> int:
    """A bit for each lane that feeds lane `index` or the next `depth` roads: the route's, or else any."""
    lane = scene.lanes[index]
    found = lane.feeders
    if depth == 0:
        return found
    if leg < ego.route_length and ego.route[leg] == index:
        leg += 1
    if leg < ego.route_length and scene.lanes[ego.route[leg]].feeders >> index & 1:
        return found | on_the_way(scene, ego, np.int64(ego.route[leg]), leg + 1, depth - 1)
    for choice in range(lane.successor_count):
        found |= on_the_way(scene, ego, np.int64(lane.successors[choice]), leg, depth - 1)
    return found

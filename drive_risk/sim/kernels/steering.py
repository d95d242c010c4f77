"""Following a route, tracking a lane and a speed, and the bicycle model that moves a car."""

import math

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
    turn_to,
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
TOP_SPEED = 40.0  # m/s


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


@inlined
def move(car: Record, dt: float) -> None:
    """One Euler step. A crashed car rolls straight on and loses its speed within about a second."""
    speed, slip, acceleration = car.speed, car.slip, car.acceleration
    if car.forced_frames > 0:
        car.forced_frames -= 1
        acceleration = clip((car.forced_speed - speed) / dt, -car.forced_rate, car.forced_rate)
    if car.crashed:
        slip, acceleration = 0.0, -speed
    if speed > TOP_SPEED:
        acceleration = min(acceleration, TOP_SPEED - speed)
    elif speed < -TOP_SPEED:
        acceleration = max(acceleration, -TOP_SPEED - speed)
    if slip == 0:
        car.x += speed * car.cos * dt
        car.y += speed * car.sin * dt
    else:
        slip_cos = math.sqrt(1 - slip * slip)
        car.x += speed * (car.cos * slip_cos - car.sin * slip) * dt
        car.y += speed * (car.sin * slip_cos + car.cos * slip) * dt
        turn_to(car, car.heading + speed * slip * (2 / CAR_LENGTH) * dt)
    car.speed = speed + acceleration * dt
    if car.doomed:
        car.x += car.push_x
        car.y += car.push_y
        car.crashed, car.doomed = True, False
    car.wreck = car.crashed

"""The rule of a regulated road: of two cars whose paths will meet, the one without priority stops."""

import math

from drive_risk.sim.kernels.geometry import pose_at
from drive_risk.sim.kernels.jit import inlined, kernel
from drive_risk.sim.kernels.motion import move
from drive_risk.sim.kernels.routes import lane_of_leg
from drive_risk.sim.kernels.scene import PATH_INTERVAL, PATH_POINTS
from drive_risk.sim.kernels.vehicle import MDP, OBSTACLE
from drive_risk.sim.records import CAR_LENGTH, CAR_WIDTH, Record

# The footprint that a driver wants to keep clear.
HALF_LENGTH = 1.5 * CAR_LENGTH / 2
HALF_WIDTH = 0.9 * CAR_WIDTH / 2


@kernel
def enforce_priorities(scene: Record, cars: Record, paths: Record) -> None:
    for index in range(len(cars)):
        car = cars[index]
        if car.yielding:
            car.yielding, car.target_speed = False, scene.lanes[car.lane].speed_limit
        if car.kind <= MDP:
            _predict(scene, car, paths[index])
        else:
            _extrapolate(car, paths[index])
    for first in range(len(cars) - 1):
        for second in range(first + 1, len(cars)):
            if _boxes_near(paths[first], paths[second]):
                car = _who_yields(scene, cars[first], cars[second])
                heeded = car.kind < MDP and max(cars[first].kind, cars[second].kind) < OBSTACLE
                if heeded and not car.yielding and _conflict(paths[first], paths[second]):
                    car.yielding, car.target_speed = True, 0.0


@inlined
def _predict(scene: Record, car: Record, path: Record) -> None:
    """Constant speed along the route. As in highway-env, s on the closest lane is taken for the route's."""
    x_min, x_max, y_min, y_max = math.inf, -math.inf, math.inf, -math.inf
    first = (
        lane_of_leg(scene, car, car.route_leg) if car.route_leg < car.route_length else scene.lanes[car.lane]
    )
    lane, leg, behind = first, car.route_leg, 0.0
    for point in range(PATH_POINTS):
        s = car.s + car.speed * (PATH_INTERVAL * (point + 1))
        if car.speed < 0:  # rolling backwards, it may return to an earlier leg
            lane, leg, behind = first, car.route_leg, 0.0
        while s - behind > lane.length and leg + 1 < car.route_length:
            behind += lane.length
            leg += 1
            lane = lane_of_leg(scene, car, leg)
        x, y, path.cos[point], path.sin[point] = pose_at(lane, s - behind)
        path.x[point], path.y[point] = x, y
        x_min, x_max, y_min, y_max = min(x_min, x), max(x_max, x), min(y_min, y), max(y_max, y)
    path.x_min, path.x_max, path.y_min, path.y_max = x_min, x_max, y_min, y_max


@kernel
def _extrapolate(car: Record, path: Record) -> None:
    """A steered car is expected to hold its steering, and not to accelerate."""
    path.ghost[0] = car
    ghost = path.ghost[0]
    ghost.acceleration, ghost.forced_frames = 0.0, 0
    path.x_min, path.x_max, path.y_min, path.y_max = math.inf, -math.inf, math.inf, -math.inf
    for point in range(PATH_POINTS):
        move(ghost, PATH_INTERVAL)
        path.x[point], path.y[point], path.cos[point], path.sin[point] = (
            ghost.x,
            ghost.y,
            ghost.cos,
            ghost.sin,
        )
        path.x_min, path.x_max = min(path.x_min, ghost.x), max(path.x_max, ghost.x)
        path.y_min, path.y_max = min(path.y_min, ghost.y), max(path.y_max, ghost.y)


@inlined
def _boxes_near(a: Record, b: Record) -> bool:
    gap = max(max(a.x_min - b.x_max, b.x_min - a.x_max), max(a.y_min - b.y_max, b.y_min - a.y_max))
    return gap <= CAR_LENGTH


@inlined
def _who_yields(scene: Record, a: Record, b: Record) -> Record:
    """The car on the lane of lower priority; between equals, the one further behind."""
    priority_a, priority_b = scene.lanes[a.lane].priority, scene.lanes[b.lane].priority
    if priority_a != priority_b:
        return a if priority_a < priority_b else b
    dx, dy = b.x - a.x, b.y - a.y
    return a if a.cos * dx + a.sin * dy > -(b.cos * dx + b.sin * dy) else b


@inlined
def _conflict(a: Record, b: Record) -> bool:
    for point in range(PATH_POINTS):
        close = (a.x[point] - b.x[point]) ** 2 + (a.y[point] - b.y[point]) ** 2 <= CAR_LENGTH**2
        if close and (_pokes_into(a, b, point) or _pokes_into(b, a, point)):
            return True
    return False


@kernel
def _pokes_into(a: Record, b: Record, point: int) -> bool:
    """Whether a corner, edge midpoint or the centre of a's footprint lies in b's.

    highway-env turns the point by b's heading rather than against it, and so does this.
    """
    inside = False
    for lengthwise in range(-1, 2):
        for crosswise in range(-1, 2):
            forward, right = lengthwise * HALF_LENGTH, crosswise * HALF_WIDTH
            dx = a.cos[point] * forward - a.sin[point] * right + a.x[point] - b.x[point]
            dy = a.sin[point] * forward + a.cos[point] * right + a.y[point] - b.y[point]
            inside |= (abs(b.cos[point] * dx - b.sin[point] * dy) <= HALF_LENGTH) & (
                abs(b.sin[point] * dx + b.cos[point] * dy) <= HALF_WIDTH
            )
    return inside

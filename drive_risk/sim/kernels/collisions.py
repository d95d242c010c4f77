"""Finding the cars that touch, or will within a frame, by separating axes."""

import math

import numpy as np

from drive_risk.sim.kernels.jit import inlined, kernel, seldom
from drive_risk.sim.kernels.vehicle import OBSTACLE
from drive_risk.sim.records import NOBODY, Record


@inlined
def collide(scene: Record, slot: Record, cars: Record, top_speed: float) -> None:
    """Sweep along x, so that only cars within reach of each other are compared."""
    reach = slot.diagonal + top_speed * scene.dt
    if scene.ego_collisions_only:
        ego = cars[slot.ego]
        first = np.int64(ego.cache.rank)
        while first > 0 and ego.x - cars[cars[first - 1].cache.ranked].x <= reach:
            first -= 1
        for rank in range(first, len(cars)):
            other = cars[rank].cache.ranked
            if cars[other].x - ego.x > reach:
                break
            if other != slot.ego:
                _compare(cars, slot.ego, other, scene.dt)
        return
    for rank in range(len(cars) - 1):
        index = cars[rank].cache.ranked
        for later in range(rank + 1, len(cars)):
            other = cars[later].cache.ranked
            if cars[other].x - cars[index].x > reach:
                break
            if abs(cars[other].y - cars[index].y) <= reach:
                _compare(cars, index, other, scene.dt)


@inlined
def extent(car: Record, axis_x: float, axis_y: float) -> float:
    """Half the length of the car's shadow on a unit axis."""
    lengthwise, crosswise = car.cos * axis_x + car.sin * axis_y, car.cos * axis_y - car.sin * axis_x
    return car.half_length * abs(lengthwise) + car.half_width * abs(crosswise)


@inlined
def _compare(cars: Record, one: int, another: int, dt: float) -> None:
    first, second = min(one, another), max(one, another)
    if cars[first].kind == OBSTACLE:
        first, second = second, first
    a, b = cars[first], cars[second]
    reach = (a.diagonal + b.diagonal) / 2 + a.speed * dt
    if reach < 0 or (a.x - b.x) ** 2 + (a.y - b.y) ** 2 > reach * reach:
        return
    side_by_side = _gaps(a, b, -a.sin, a.cos, dt)[1] > 0
    if seldom(not side_by_side):
        _resolve(cars, first, second, dt)


@inlined
def _gaps(a: Record, b: Record, axis_x: float, axis_y: float, dt: float) -> tuple[float, float]:
    """The gap between two shadows now, and with a's stretched by its motion relative to b.

    An impact leaves two cars exactly touching, where rounding decides what the ego observes. So the shadows'
    ends are rounded as highway-env rounds them: as absolute positions.
    """
    centre_a, half_a = a.x * axis_x + a.y * axis_y, extent(a, axis_x, axis_y)
    centre_b, half_b = b.x * axis_x + b.y * axis_y, extent(b, axis_x, axis_y)
    drift_x = a.speed * a.cos * dt - b.speed * b.cos * dt
    drift_y = a.speed * a.sin * dt - b.speed * b.sin * dt
    drift = drift_x * axis_x + drift_y * axis_y
    low_a, high_a = centre_a - half_a + min(drift, 0.0), centre_a + half_a + max(drift, 0.0)
    low_b, high_b = centre_b - half_b, centre_b + half_b
    return abs(centre_a - centre_b) - half_a - half_b, (low_b - high_a if low_a < low_b else low_a - high_b)


@kernel
def _resolve(cars: Record, first: int, second: int, dt: float) -> None:
    """Cars about to overlap are pushed apart along the axis of least overlap during the next frame."""
    a, b = cars[first], cars[second]
    if a.kind == OBSTACLE or (a.unchecked and b.unchecked) or a.intangible or b.intangible:
        return
    touching = True
    least, push_x, push_y = math.inf, 0.0, 0.0
    for car in (a, b):
        axis_x, axis_y = -car.cos, -car.sin
        for _ in range(4):
            gap, coming_gap = _gaps(a, b, axis_x, axis_y, dt)
            if coming_gap > 0:
                return
            touching &= gap <= 0
            if -coming_gap < least:
                least = -coming_gap
                half = least / 2 if (a.x - b.x) * axis_x + (a.y - b.y) * axis_y > 0 else -least / 2
                push_x, push_y = half * axis_x, half * axis_y
            axis_x, axis_y = axis_y, -axis_x
    if b.kind == OBSTACLE:
        _doom(a, len(cars) + second, 2 * push_x, 2 * push_y)
    else:
        _doom(a, second, push_x, push_y)
        _doom(b, first, -push_x, -push_y)
    if touching:
        a.crashed = b.crashed = True


@inlined
def _doom(car: Record, other: int, push_x: float, push_y: float) -> None:
    """Of several impacts in one frame, that with the latest car counts; obstacles come last."""
    if other > (car.cache.hit_by if car.doomed else NOBODY):
        car.doomed, car.cache.hit_by, car.push_x, car.push_y = True, other, push_x, push_y

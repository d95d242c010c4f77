"""Angles and lane coordinates."""

import math

import numpy as np

from drive_risk.sim.kernels.jit import inlined, kernel, seldom
from drive_risk.sim.kernels.scene import LANE_OVERHANG
from drive_risk.sim.records import Record

SMALL_ANGLE = 0.03  # below it, the series here are exact to rounding


@inlined
def clip(value: float, low: float, high: float) -> float:
    """NaN becomes `low`, so that a clipped value is always safe as an index."""
    return min(value if value > low else low, high)


@inlined
def away_from_zero(value: float) -> float:
    """A safe divisor: at least 0.01 in size."""
    return max(value, 0.01) if value >= 0 else min(value, -0.01)


@inlined
def wrap(angle: float) -> float:
    """The same direction, within [-pi, pi)."""
    shifted = angle + math.pi
    return shifted - math.tau * np.floor(shifted * (1 / math.tau)) - math.pi


@inlined
def arcsine(x: float) -> float:
    if seldom(abs(x) > SMALL_ANGLE):
        return math.asin(x)
    x2 = x * x
    return x + x * x2 * (1 / 6 + x2 * (3 / 40 + x2 * (15 / 336 + x2 * (105 / 3456))))


@inlined
def turn_to(car: Record, heading: float) -> None:
    """Set the heading, with its cosine and sine."""
    change = heading - car.heading
    car.heading = heading
    if seldom(abs(change) > SMALL_ANGLE):
        car.cos, car.sin = math.cos(heading), math.sin(heading)
        return
    c2 = change * change
    sine = change - change * c2 * (1 / 6 - c2 * (1 / 120 - c2 * (1 / 5040)))
    versine = c2 * (1 / 2 - c2 * (1 / 24 - c2 * (1 / 720)))
    car.cos, car.sin = (
        car.cos - (car.sin * sine + car.cos * versine),
        car.sin + (car.cos * sine - car.sin * versine),
    )


@inlined
def sway(lane: Record, s: float) -> float:
    """How far a sine lane's centre line lies to the right of its axis."""
    return lane.amplitude * math.sin(lane.pulsation * s + lane.phase)


@inlined
def _slope(lane: Record, s: float) -> float:
    return lane.amplitude * lane.pulsation * math.cos(lane.pulsation * s + lane.phase)


@inlined
def lateral_on(lane: Record, x: float, y: float) -> float:
    dx, dy = x - lane.x, y - lane.y
    if not seldom(lane.curved):
        return dy * lane.cos - dx * lane.sin
    if lane.radius == 0:
        return dy * lane.cos - dx * lane.sin - sway(lane, dx * lane.cos + dy * lane.sin)
    return lane.turn * (lane.radius - math.sqrt(dx * dx + dy * dy))


@inlined
def s_on(lane: Record, x: float, y: float) -> float:
    dx, dy = x - lane.x, y - lane.y
    if not seldom(lane.radius != 0):
        return dx * lane.cos + dy * lane.sin
    return lane.turn * wrap(math.atan2(dy, dx) - lane.phase) * lane.radius


@inlined
def along(scene: Record, lane: int, car: Record) -> float:
    """How far along any lane the car is."""
    if car.lane == lane:
        return car.s
    if seldom(car.cache.asked_lane != lane):
        car.cache.asked_lane, car.cache.asked_s = lane, s_on(scene.lanes[lane], car.x, car.y)
    return car.cache.asked_s


@inlined
def beside(scene: Record, lane: int, car: Record) -> float:
    """How far to the right of any lane's centre line the car is."""
    return car.lateral if car.lane == lane else lateral_on(scene.lanes[lane], car.x, car.y)


@inlined
def heading_at(lane: Record, s: float) -> float:
    if seldom(lane.amplitude != 0):
        return lane.heading + math.atan(_slope(lane, s))
    return lane.heading + s * lane.curvature


@inlined
def pose_at(lane: Record, s: float) -> tuple[float, float, float, float]:
    """x, y, and the cosine and sine of the heading, on the centre line."""
    if lane.curved:
        return _pose_on_curve(lane, s)
    return lane.x + s * lane.cos, lane.y + s * lane.sin, lane.cos, lane.sin


@kernel
def _pose_on_curve(lane: Record, s: float) -> tuple[float, float, float, float]:
    if lane.radius == 0:
        right, heading = sway(lane, s), heading_at(lane, s)
        x, y = lane.x + s * lane.cos - right * lane.sin, lane.y + s * lane.sin + right * lane.cos
        return x, y, math.cos(heading), math.sin(heading)
    phase = lane.phase + s * lane.curvature
    cos, sin = math.cos(phase), math.sin(phase)
    return lane.x + lane.radius * cos, lane.y + lane.radius * sin, -lane.turn * sin, lane.turn * cos


@inlined
def overlaps(lane: Record, s: float, lateral: float, margin: float) -> bool:
    within_length = (s >= -LANE_OVERHANG) & (s < lane.length + LANE_OVERHANG)
    return within_length & (abs(lateral) <= lane.half_width + margin)


@inlined
def distance_from(lane: Record, s: float, lateral: float) -> float:
    return abs(lateral) + max(s - lane.length, 0.0) + max(-s, 0.0)

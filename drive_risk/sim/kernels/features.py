"""The features by which highway-env's observations describe a car."""

import math
from typing import Any

from drive_risk.sim.kernels.geometry import heading_at, wrap
from drive_risk.sim.kernels.jit import inlined
from drive_risk.sim.kernels.routes import destination_direction
from drive_risk.sim.kernels.vehicle import OBSTACLE
from drive_risk.sim.records import Record

FEATURES = (
    *("presence", "x", "y", "vx", "vy", "heading", "cos_h", "sin_h"),
    *("cos_d", "sin_d", "long_off", "lat_off", "ang_off"),
)
DETAILS = {"cos_d", "sin_d", "ang_off"}  # these take time to compute


@inlined
def features_of(scene: Record, car: Record, ego: Record, relative: bool, details: bool, intent: bool) -> Any:
    """FEATURES, as a tuple. Those that an obstacle lacks are NaN, as in highway-env."""
    fixed = car.kind == OBSTACLE
    speed = 0.0 if fixed else car.speed
    x, y, vx, vy = car.x, car.y, speed * car.cos, speed * car.sin
    if relative:
        x, y, vx, vy = x - ego.x, y - ego.y, vx - ego.speed * ego.cos, vy - ego.speed * ego.sin
    if fixed:
        return 1.0, x, y, vx, vy, math.nan, car.cos, car.sin, 0.0, 0.0, math.nan, math.nan, math.nan
    cos_d = sin_d = lane_angle = 0.0
    if details:
        lane_angle = wrap(car.heading - heading_at(scene.lanes[car.lane], car.s))
        if intent:
            cos_d, sin_d = destination_direction(scene, car)
    return 1.0, x, y, vx, vy, car.heading, car.cos, car.sin, cos_d, sin_d, car.s, car.lateral, lane_angle

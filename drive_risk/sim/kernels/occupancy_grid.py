"""highway-env's OccupancyGrid observation.

Cars and lanes often lie exactly on a cell's edge, so positions are rounded as highway-env rounds them.
"""

import math

import numpy as np

from drive_risk.sim.kernels.features import FEATURES, features_of
from drive_risk.sim.kernels.geometry import clip, lateral_on, pose_at, s_on
from drive_risk.sim.kernels.jit import entry, inlined
from drive_risk.sim.kernels.vehicle import OBSTACLE
from drive_risk.sim.records import NOBODY, Record, record

LANE_SIGHT = 100.0  # m along each lane, either way
X, Y, COS, SIN = map(FEATURES.index, ("x", "y", "cos_h", "sin_h"))

AXIS = record(start="f8", step="f8")
OCCUPANCY_GRID = record(
    features=(record(layer="i8", low="f8", span="f8"), len(FEATURES)),  # a span of 0 leaves it unscaled
    x=AXIS,
    y=AXIS,
    reach="f8",  # m from the ego to the furthest corner
    road_layer="i8",  # any layer may be NOBODY
    aligned="?",
    clip="?",
    image="?",
    details="?",
)

Axes = tuple[float, float]  # the cosine and sine of the grid's heading


@entry
def occupancy_grid(
    scenes: Record, slots: Record, rows: Record, chosen: Record, all_options: Record, out: Record
) -> None:
    scene, options = scenes[0], all_options[0]
    for k, index in enumerate(chosen):
        cars, grid = rows[index, : slots[index].count], out[k]
        ego = cars[slots[index].ego]
        axes = (math.cos(ego.heading), math.sin(ego.heading)) if options.aligned else (1.0, 0.0)
        for car in range(len(cars) - 1, -1, -1):  # of the cars in a cell, the first shows
            _draw_car(scene, cars[car], ego, options, axes, grid)
        for lane in range(scene.lane_count if options.road_layer != NOBODY else 0):
            _draw_lane(scene.lanes[lane], ego, options, axes, grid)


@inlined
def _cell(options: Record, axes: Axes, x: float, y: float, grid: Record) -> tuple[bool, int, int]:
    """Whether a position relative to the ego is on the grid, and where."""
    cos, sin = axes
    row = np.floor((cos * x + sin * y - options.x.start) / options.x.step)
    column = np.floor((cos * y - sin * x - options.y.start) / options.y.step)
    return 0 <= row < grid.shape[1] and 0 <= column < grid.shape[2], int(row), int(column)


@inlined
def _scaled(feature: Record, value: float) -> float:
    return (value - feature.low) * 2 / feature.span - 1 if feature.span else value


@inlined
def _rounded(feature: Record, value: float) -> float:
    """Scaled, and back."""
    return feature.low + (_scaled(feature, value) + 1) * feature.span / 2 if feature.span else value


@inlined
def _draw_car(scene: Record, car: Record, ego: Record, options: Record, axes: Axes, grid: Record) -> None:
    x, y = car.x - ego.x, car.y - ego.y
    if max(abs(x), abs(y)) > options.reach or car.kind == OBSTACLE:
        return
    x, y = _rounded(options.features[X], x), _rounded(options.features[Y], y)
    inside, row, column = _cell(options, axes, x, y, grid)
    if not inside:
        return
    values = features_of(scene, car, ego, True, options.details, True)
    for index in range(len(values)):
        feature, value = options.features[index], values[index]
        if feature.layer == NOBODY:
            continue
        if options.image and index in (COS, SIN):  # a shade is rounded down, so the last digit matters
            value = math.cos(car.heading) if index == COS else math.sin(car.heading)
        value = _scaled(feature, value)
        if options.clip or options.image:
            value = clip(value, -1.0, 1.0)
        grid[feature.layer, row, column] = (value + 1) / 2 * 255 if options.image else value


@inlined
def _draw_lane(lane: Record, ego: Record, options: Record, axes: Axes, grid: Record) -> None:
    """Mark the cells of evenly spaced points on the centre line. Points beyond an end move onto it."""
    if lane.radius and abs(lateral_on(lane, ego.x, ego.y)) > options.reach:
        return
    own, spacing = s_on(lane, ego.x, ego.y), min(options.x.step, options.y.step)
    start = own - LANE_SIGHT
    last, stride = np.ceil((own + LANE_SIGHT - start) / spacing) - 1, start + spacing - start
    near, far = 0.0, lane.length
    if not lane.radius:
        near, far = max(near, own - options.reach), min(far, own + options.reach)
    first = int(clip((near - start) / spacing - 1, 0.0, last))
    for point in range(first, int(clip((far - start) / spacing + 2, 0.0, last)) + 1):
        x, y, _, _ = pose_at(lane, clip(start + point * stride, 0.0, lane.length))
        inside, row, column = _cell(options, axes, x - ego.x, y - ego.y, grid)
        if inside:
            grid[options.road_layer, row, column] = 255 if options.image else 1

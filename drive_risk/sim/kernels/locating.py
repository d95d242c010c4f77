"""Which lanes a car overlaps, and which of them is its own."""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from drive_risk.sim.kernels.geometry import clip, distance_from, heading_at, lateral_on, overlaps, s_on, wrap
from drive_risk.sim.kernels.jit import inlined, kernel
from drive_risk.sim.kernels.scene import GRID_CELLS, LANE_MARGIN
from drive_risk.sim.records import NOBODY, Record

ROUNDING = 1e-9  # allowance that keeps a bound from ruling out a tie


@inlined
def lowest_lane(bits: int) -> Any:
    return np.uint16(trailing_zeros(bits))


@inlined
def locate(scene: Record, car: Record) -> None:
    """After a move, find the lanes that the car overlaps, the closest lane, and its coordinates there.

    The closest lane has the least misfit, the sum of distance and heading error; the first wins a tie.
    """
    candidates = _lanes_near(scene.grid_x, car.x) & _lanes_near(scene.grid_y, car.y)
    present, car.cache.asked_lane = car.lane, NOBODY
    lane = scene.lanes[present]
    car.s, car.lateral = s_on(lane, car.x, car.y), lateral_on(lane, car.x, car.y)
    car.on_lanes = overlaps(lane, car.s, car.lateral, LANE_MARGIN) << present
    candidates &= ~(1 << present)
    # Lanes that the car does not overlap misfit by over 3 m; its own here by under 1 + pi / 2.
    facing = (lane.radius == 0) & (car.cos * lane.cos + car.sin * lane.sin > 0)
    if (candidates == 0) & facing & (distance_from(lane, car.s, car.lateral) < 1):
        return
    least = _misfit(lane, car, car.s, car.lateral)
    while candidates:
        index = lowest_lane(candidates)
        candidates &= candidates - 1
        overlapping, lateral, alignment = _glance(scene.lanes[index], car)
        car.on_lanes |= overlapping << index
        # The heading error is at least the chord between the two directions.
        allowance = least - abs(lateral) + ROUNDING
        if (allowance > 0) & (2 - 2 * alignment < allowance * allowance + ROUNDING):
            least = _challenge(scene, car, index, least)
    if least > lane.half_width + LANE_MARGIN:  # so far off that a lane outside the candidates may be closer
        for other in range(scene.lane_count):
            least = _challenge(scene, car, other, least)


@inlined
def _lanes_near(axis: Record, position: float) -> int:
    return axis.cells[np.uint32(clip((position - axis.start) * axis.scale, 0.0, GRID_CELLS - 1.0))]


@inlined
def _misfit(lane: Record, car: Record, s: float, lateral: float) -> float:
    return distance_from(lane, s, lateral) + abs(wrap(car.heading - heading_at(lane, s)))


@inlined
def _glance(lane: Record, car: Record) -> tuple[bool, float, float]:
    """Without trigonometry: whether the car overlaps the lane, its offset, and cos(heading error)."""
    if lane.radius == 0:
        lateral = lateral_on(lane, car.x, car.y)
        overlapping = overlaps(lane, s_on(lane, car.x, car.y), lateral, LANE_MARGIN)
        return overlapping, lateral, car.cos * lane.cos + car.sin * lane.sin
    dx, dy = car.x - lane.x, car.y - lane.y
    reach = math.sqrt(dx * dx + dy * dy)
    lateral = lane.turn * (lane.radius - reach)
    in_sector = dx * lane.middle_cos + dy * lane.middle_sin >= reach * lane.sector_cos
    overlapping = in_sector & (abs(lateral) <= lane.half_width + LANE_MARGIN)
    return overlapping, lateral, lane.turn * (car.sin * dx - car.cos * dy) / reach


@kernel
def _challenge(scene: Record, car: Record, index: int, least: float) -> float:
    """Make the lane the car's own if it fits better than `least`. Returns the lesser misfit."""
    lane = scene.lanes[index]
    s, lateral = s_on(lane, car.x, car.y), lateral_on(lane, car.x, car.y)
    misfit = _misfit(lane, car, s, lateral)
    if misfit < least or (misfit == least and index < car.lane):
        car.lane, car.s, car.lateral = index, s, lateral
    return min(misfit, least)

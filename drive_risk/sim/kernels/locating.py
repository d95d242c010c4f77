"""Which lanes a car overlaps, which of them is its own, and whether it is on the road."""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from drive_risk.sim.kernels.geometry import (
    along,
    beside,
    clip,
    distance_from,
    heading_at,
    lateral_on,
    overlaps,
    s_on,
    sway,
    wrap,
)
from drive_risk.sim.kernels.jit import inlined, kernel, seldom
from drive_risk.sim.kernels.scene import GRID_CELLS, LANE_MARGIN
from drive_risk.sim.records import NOBODY, Record

ROUNDING = 1e-9  # allowance that keeps a bound from ruling out a tie
CORNER_ANGLE = math.radians(15)  # the least between two lanes that form a corner


@inlined
def lowest_lane(bits: int) -> Any:
    return np.uint16(trailing_zeros(bits))


@inlined
def locate(scene: Record, car: Record) -> None:
    """After a move, find the lanes that the car overlaps, the closest lane, and its coordinates there.

    The closest lane has the least misfit, the sum of distance and heading error; the first wins a tie.
    """
    candidates = _lanes_near(scene.grid_y, car.y)
    if not scene.parallel:  # otherwise every lane starts at the same x, and that axis rules out next to none
        candidates &= _lanes_near(scene.grid_x, car.x)
    present, car.cache.asked_lane = car.lane, NOBODY
    lane = scene.lanes[present]
    car.s, car.lateral = s_on(lane, car.x, car.y), lateral_on(lane, car.x, car.y)
    car.on_lanes = overlaps(lane, car.s, car.lateral, LANE_MARGIN) << present
    candidates &= ~(1 << present)
    if (not lane.curved) & (car.cos * lane.cos + car.sin * lane.sin > 0):  # pi / 2 sines exceed such an angle
        sine = abs(car.sin * lane.cos - car.cos * lane.sin)
        most = distance_from(lane, car.s, car.lateral) + math.pi / 2 * sine
    else:
        most = _misfit(lane, car, car.s, car.lateral)
    rivals = 0
    while candidates:
        index = lowest_lane(candidates)
        candidates &= candidates - 1
        overlapping, lateral, alignment = _glance(scene.lanes[index], car)
        car.on_lanes |= overlapping << index
        # The heading error is at least the chord between the two directions.
        allowance = most - abs(lateral) + ROUNDING
        fits = (allowance > 0) & (2 - 2 * alignment < allowance * allowance + ROUNDING)
        rivals |= (overlapping & fits) << index
    if seldom(most >= scene.clearance):  # so far off that a lane that it does not overlap may be closer
        rivals = (1 << scene.lane_count) - 1
    if seldom(rivals != 0):
        _choose_among(scene, car, rivals)


@inlined
def _lanes_near(axis: Record, position: float) -> int:
    return axis.cells[np.uint32(clip((position - axis.start) * axis.scale, 0.0, GRID_CELLS - 1.0))]


@inlined
def _misfit(lane: Record, car: Record, s: float, lateral: float) -> float:
    return distance_from(lane, s, lateral) + abs(wrap(car.heading - heading_at(lane, s)))


@inlined
def _glance(lane: Record, car: Record) -> tuple[bool, float, float]:
    """Whether the car overlaps the lane; if so, its offset and at least cos(heading error)."""
    dx, dy = car.x - lane.x, car.y - lane.y
    if lane.radius == 0:
        s, lateral = dx * lane.cos + dy * lane.sin, dy * lane.cos - dx * lane.sin
        if not lane.curved:
            return overlaps(lane, s, lateral, LANE_MARGIN), lateral, car.cos * lane.cos + car.sin * lane.sin
        if not overlaps(lane, s, lateral, LANE_MARGIN + abs(lane.amplitude)):
            return False, lateral, 1.0
        lateral -= sway(lane, s)
        return abs(lateral) <= lane.half_width + LANE_MARGIN, lateral, 1.0
    reach = math.sqrt(dx * dx + dy * dy)
    lateral = lane.turn * (lane.radius - reach)
    in_sector = dx * lane.middle_cos + dy * lane.middle_sin >= reach * lane.sector_cos
    overlapping = in_sector & (abs(lateral) <= lane.half_width + LANE_MARGIN)
    return overlapping, lateral, lane.turn * (car.sin * dx - car.cos * dy) / reach


@kernel
def _choose_among(scene: Record, car: Record, rivals: int) -> None:
    """Make the closest of these lanes the car's own, if it is closer than the present one."""
    least = _misfit(scene.lanes[car.lane], car, car.s, car.lateral)
    while rivals:
        index = lowest_lane(rivals)
        rivals &= rivals - 1
        lane = scene.lanes[index]
        s, lateral = s_on(lane, car.x, car.y), lateral_on(lane, car.x, car.y)
        misfit = _misfit(lane, car, s, lateral)
        if misfit < least or (misfit == least and index < car.lane):
            least, car.lane, car.s, car.lateral = misfit, index, s, lateral


@inlined
def on_road(scene: Record, car: Record) -> bool:
    return on_own_lane(scene, car) or _is_paved(scene, car)


@inlined
def on_own_lane(scene: Record, car: Record) -> bool:
    """A lane that leads nowhere goes on past its end, where only the map stops."""
    lane = scene.lanes[car.lane]
    s = car.s if lane.successors else min(car.s, lane.length)
    return overlaps(lane, s, car.lateral, 0.0)


@kernel
def _is_paved(scene: Record, car: Record) -> bool:
    """On any lane, or in the corner between two that meet at an angle, which highway-env's drivers cut."""
    near = car.on_lanes
    while near:
        index = lowest_lane(near)
        near &= near - 1
        s = along(scene, index, car)
        if abs(beside(scene, index, car)) <= scene.lanes[index].half_width:
            return True
        heading, others = heading_at(scene.lanes[index], s), near
        while others:
            other = lowest_lane(others)
            others &= others - 1
            angle = heading_at(scene.lanes[other], along(scene, other, car)) - heading
            if abs(math.sin(angle)) > math.sin(CORNER_ANGLE):
                return True
    return False

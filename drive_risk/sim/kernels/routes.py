"""Which lane a car takes next. A road is the lanes side by side between two nodes, named by its first."""

import math
from typing import Any

import numpy as np

from drive_risk.sim.kernels.geometry import along, beside, distance_from, lateral_on, pose_at, s_on
from drive_risk.sim.kernels.jit import inlined, kernel, seldom
from drive_risk.sim.kernels.locating import lowest_lane
from drive_risk.sim.kernels.scene import LANE_OVERHANG
from drive_risk.sim.records import NOBODY, Record


@inlined
def follow_road(scene: Record, car: Record) -> float:
    """Take the next lane as the target once the present one ends. Returns the car's s on its target."""
    s = along(scene, car.target_lane, car)
    if seldom(s > scene.lanes[car.target_lane].length - LANE_OVERHANG / 2):
        car.target_lane = _next_lane(scene, car, s)
        return along(scene, car.target_lane, car)
    return s


@inlined
def named_lane(car: Record) -> Any:
    """The lane that the route's present leg asks for; NOBODY if any will do."""
    named = car.route_leg < car.route_length and not car.any_lane >> car.route_leg & 1
    return np.int64(car.route[car.route_leg]) if named else NOBODY


@kernel
def _next_lane(scene: Record, car: Record, s: float) -> Any:
    """The nearest lane that continues the road: on the route, if that goes on from here."""
    lane = scene.lanes[car.target_lane]
    if car.route_leg < car.route_length and scene.lanes[car.route[car.route_leg]].road == lane.road:
        car.route_leg += 1
    choices = lane.successors
    if car.route_leg < car.route_length:
        leg = scene.lanes[car.route[car.route_leg]]
        if leg.origin == lane.end:
            if leg.abreast == lane.abreast and named_lane(car) != NOBODY:
                return named_lane(car)
            choices &= ((1 << leg.abreast) - 1) << leg.road
    if choices & (choices - 1) == 0:
        return np.int64(lowest_lane(choices) if choices else car.target_lane)
    x, y, _, _ = pose_at(lane, s)
    nearest, least = car.target_lane, math.inf
    while choices:
        successor = scene.lanes[lowest_lane(choices)]
        distance = distance_from(successor, s_on(successor, x, y), lateral_on(successor, x, y))
        if distance < least:
            nearest, least = lowest_lane(choices), distance
        choices &= choices - 1
    return np.int64(nearest)


@inlined
def can_reach(scene: Record, lane: int, car: Record) -> bool:
    """Whether the car may change into `lane`, and is close enough to."""
    if scene.lanes[lane].forbidden:
        return False
    within_length = 0 <= along(scene, lane, car) < scene.lanes[lane].length + LANE_OVERHANG
    return within_length and abs(beside(scene, lane, car)) <= 4 * scene.lanes[lane].half_width


@kernel
def on_the_way(scene: Record, car: Record, index: Any, leg: Any, depth: Any) -> int:
    """A bit for each lane that feeds lane `index` or the next `depth` roads: the route's, or else any."""
    lane = scene.lanes[index]
    found = lane.feeders
    if depth == 0:
        return found
    while leg < car.route_length and scene.lanes[car.route[leg]].road == lane.road:
        leg += 1
    if leg < car.route_length and scene.lanes[car.route[leg]].origin == lane.end:
        return found | on_the_way(scene, car, np.int64(car.route[leg]), leg + 1, depth - 1)
    choices = lane.successors
    while choices:
        found |= on_the_way(scene, car, np.int64(lowest_lane(choices)), leg, depth - 1)
        choices &= choices - 1
    return found


@kernel
def destination_direction(scene: Record, car: Record) -> tuple[float, float]:
    if car.route_leg == car.route_length:
        return 0.0, 0.0
    last = scene.lanes[car.route[car.route_length - 1]]
    x, y, _, _ = pose_at(last, last.length)
    dx, dy = x - car.x, y - car.y
    distance = math.hypot(dx, dy)
    return dx / distance, dy / distance


@inlined
def lane_of_leg(scene: Record, car: Record, leg: int) -> Record:
    """Where any lane will do, the car is expected to keep its place among them."""
    first = scene.lanes[car.route[leg]]
    if not car.any_lane >> leg & 1:
        return first
    return scene.lanes[first.road + min(scene.lanes[car.lane].position, first.abreast - 1)]


@kernel
def plan_route(car: Record, route: Record) -> None:
    """Give the car a ROUTE."""
    car.route_length, car.route_leg, car.any_lane = route.route_length, 0, route.any_lane
    for leg in range(route.route_length):
        car.route[leg] = route.route[leg]

"""Who drives ahead of or behind a car, and which cars are nearest to the ego."""

import math

import numpy as np

from drive_risk.sim.kernels.geometry import along
from drive_risk.sim.kernels.jit import inlined, kernel
from drive_risk.sim.kernels.locating import lowest_lane
from drive_risk.sim.kernels.scene import LANE_OVERHANG
from drive_risk.sim.kernels.vehicle import IDM
from drive_risk.sim.records import NOBODY, Record

AHEAD, BEHIND = 1, -1


@inlined
def sort_by_x(cars: Record) -> None:
    """Repair the order by x. Few cars trade places in a frame, so insertion takes linear time."""
    for rank in range(1, len(cars)):
        index = cars[rank].cache.ranked
        place = rank
        while place > 0 and cars[cars[place - 1].cache.ranked].x > cars[index].x:
            displaced = cars[place - 1].cache.ranked
            cars[place].cache.ranked, cars[displaced].cache.rank = displaced, place
            place -= 1
        if place != rank:
            cars[place].cache.ranked, cars[index].cache.rank = index, place


@kernel
def rank_afresh(slot: Record, cars: Record) -> None:
    """Rebuild the order by x after cars have come or gone."""
    slot.ranked, slot.diagonal = True, 0.0
    for index in range(len(cars)):
        slot.diagonal = max(slot.diagonal, cars[index].diagonal)
        cars[index].cache.rank = cars[index].cache.ranked = index
    sort_by_x(cars)


@inlined
def find_leaders(scene: Record, cars: Record, lane_leaders: Record) -> None:
    """Give each car its `leader`. On parallel lanes, one sweep from the front does it."""
    if not scene.parallel:
        occupied = shared = 0  # lanes with a car, and with several
        for index in range(len(cars)):
            shared |= occupied & cars[index].on_lanes
            occupied |= cars[index].on_lanes
        for index in range(len(cars)):
            car = cars[index]
            company = (shared | occupied & ~car.on_lanes) & scene.lanes[car.lane].searched
            driven = car.kind == IDM and not car.crashed
            car.cache.leader = _scan_ahead(scene, cars, index, car.lane) if company and driven else NOBODY
        return
    for lane in range(scene.lane_count):
        lane_leaders[lane] = NOBODY
    for rank in range(len(cars) - 1, -1, -1):
        index = cars[rank].cache.ranked
        cars[index].cache.leader = lane_leaders[cars[index].lane]
        bits = cars[index].on_lanes
        while bits:
            lane_leaders[lowest_lane(bits)] = index
            bits &= bits - 1


@kernel
def neighbour(scene: Record, cars: Record, index: int, lane: int, side: int) -> int:
    """The next car on `lane` AHEAD of car `index` or BEHIND it, or NOBODY."""
    if not scene.parallel:
        return (
            _scan_ahead(scene, cars, index, lane) if side == AHEAD else _scan_behind(scene, cars, index, lane)
        )
    rank, x = np.int64(cars[index].cache.rank), cars[index].x
    while rank > 0 and cars[cars[rank - 1].cache.ranked].x == x:  # a car that is exactly level is ahead
        rank -= 1
    rank -= side == BEHIND
    while 0 <= rank < len(cars):
        other = cars[cars[rank].cache.ranked]
        if other.on_lanes >> lane & 1 and cars[rank].cache.ranked != index:
            return cars[rank].cache.ranked
        if side == AHEAD and other.x > scene.lanes[lane].length + LANE_OVERHANG:
            break
        rank += side
    return NOBODY


@inlined
def _scan_ahead(scene: Record, cars: Record, index: int, lane_index: int) -> int:
    """A car that is exactly level counts as ahead. Of several level ones, the last leads."""
    lane, own_s, bit = scene.lanes[lane_index], along(scene, lane_index, cars[index]), 1 << lane_index
    found, found_s = NOBODY, math.inf
    for other in range(len(cars)):
        if cars[other].on_lanes & bit and other != index:
            s = along(scene, lane_index, cars[other])
            if own_s <= s <= found_s:
                found, found_s = other, s
    linked = lane.searched & ~bit
    if linked == 0 or (own_s >= LANE_OVERHANG and found_s < lane.length - LANE_OVERHANG):
        return found  # no car on a linked lane can be in between
    for other in range(len(cars)):
        if cars[other].on_lanes & linked and not cars[other].on_lanes & bit and other != index:
            s = _linked_s(scene, lane, cars[other])
            if own_s <= s < found_s or (s == found_s and other > found):
                found, found_s = other, s
    return found


@kernel
def _scan_behind(scene: Record, cars: Record, index: int, lane_index: int) -> int:
    lane, own_s = scene.lanes[lane_index], along(scene, lane_index, cars[index])
    found, found_s = NOBODY, -math.inf
    for other in range(len(cars)):
        if cars[other].on_lanes & lane.searched and other != index:
            s = _linked_s(scene, lane, cars[other])
            if found_s < s < own_s:
                found, found_s = other, s
    return found


@inlined
def _linked_s(scene: Record, lane: Record, car: Record) -> float:
    """The car's position along `lane`, measured on the first of its links that the car overlaps."""
    link = 0
    while not car.on_lanes >> lane.links[link] & 1:
        link += 1
    return along(scene, lane.links[link], car) + lane.link_offsets[link]


@inlined
def pick(nearest: Record, count: int, car: int, nearness: float) -> int:
    """Offer a car to the `count` nearest so far, as many as `nearest` holds. Returns the new count."""
    place = count
    while place > 0 and nearest[place - 1].nearness > nearness:
        if place < len(nearest):
            nearest[place] = nearest[place - 1]
        place -= 1
    if place < len(nearest):
        nearest[place].car, nearest[place].nearness = car, nearness
    return min(count + 1, len(nearest))

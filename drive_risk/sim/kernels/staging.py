"""Sets what an ego senses in any env onto the engine's lanes, so that futures can be imagined from it."""

import math

import numpy as np

from drive_risk.sim.kernels.geometry import lateral_on, s_on
from drive_risk.sim.kernels.jit import entry, kernel
from drive_risk.sim.kernels.locating import locate
from drive_risk.sim.kernels.perception import copy_car, place_report
from drive_risk.sim.kernels.scene import LANE_OVERHANG, PICK
from drive_risk.sim.kernels.sensors import pick_in_sight
from drive_risk.sim.records import Record

OFF_ROUTE = 1.0  # m of misfit that count against a lane that is not on the ego's route


@entry
def stage(
    scenes: Record,
    slots: Record,
    staged: Record,
    rows: Record,
    sources: Record,
    sight: float,
    pattern: Record,
) -> None:
    """Fill `staged[k]` with the ego of the CARs `rows[sources[k]]`, then the cars in `sight`, nearest first.

    `slots[k]` has that source's count, ego and facts. The ego is the VEHICLE `pattern[0]`, moved to its
    place. The traffic's speed becomes the least factor of at least 1 that lets the cars drive as they do.
    """
    scene, nearest = scenes[0], np.empty(rows.shape[1], PICK)
    for k, source in enumerate(sources):
        slot = slots[k]
        cars = rows[source, : slot.count]
        count = pick_in_sight(cars, slot.ego, sight, nearest)
        staged[k, 0] = pattern[0]
        copy_car(cars[slot.ego], staged[k, 0], 0.0)
        _take_targets(scene, staged[k, 0], slot.facts)
        slot.traffic.speed = 1.0
        for place in range(count):
            car = staged[k, place + 1]
            copy_car(cars[nearest[place].car], car, 0.0)
            place_report(scene, car)
            slot.traffic.speed = max(
                slot.traffic.speed, car.speed / max(scene.lanes[car.lane].speed_limit, 1)
            )
        slot.count, slot.ego, slot.ranked = count + 1, 0, False


@kernel
def _take_targets(scene: Record, ego: Record, facts: Record) -> None:
    """The facts tell the target lane's place among its neighbours, and how far aside its centre lies."""
    ego.target_speed, ego.speed_index = facts.target_speed, facts.speed_index
    least = math.inf
    for index in range(scene.lane_count):
        lane, leg = scene.lanes[index], 0
        while leg < ego.route_length and scene.lanes[ego.route[leg]].road != lane.road:
            leg += 1
        s = s_on(lane, ego.x, ego.y)
        misfit = abs(lateral_on(lane, ego.x, ego.y) + facts.target_offset) + OFF_ROUTE * (
            leg == ego.route_length
        )
        misfit += max(s - lane.length, 0.0) + max(-s - LANE_OVERHANG, 0.0)
        if lane.position == facts.target_lane and misfit < least:
            ego.target_lane, ego.route_leg, least = index, leg, misfit
    locate(scene, ego)

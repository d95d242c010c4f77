"""The passes over a batch's chosen slots that are the same on every road."""

import math

import numpy as np

from drive_risk.sim.kernels.actions import obey
from drive_risk.sim.kernels.frame import advance
from drive_risk.sim.kernels.geometry import beside, heading_at, overlaps
from drive_risk.sim.kernels.jit import entry, inlined, per_slot, seldom
from drive_risk.sim.kernels.locating import on_own_lane, on_road
from drive_risk.sim.kernels.neighbours import rank_afresh
from drive_risk.sim.kernels.perception import remember
from drive_risk.sim.kernels.population import seat_driver
from drive_risk.sim.kernels.safety import note_frame, note_road, note_step, start_facts
from drive_risk.sim.kernels.scene import MAX_LANES, PATH, PICK
from drive_risk.sim.kernels.sensors import pick_in_sight
from drive_risk.sim.kernels.vehicle import IDM, MDP, OBSTACLE, VEHICLE
from drive_risk.sim.records import DEFAULT_LIMIT, NOBODY, Record

NO_FILM = np.zeros((0, 0, 0), VEHICLE)


@per_slot
def clear(scene: Record, slot: Record, row: Record) -> None:
    slot.count, slot.ego, slot.frame, slot.steps = 0, NOBODY, 0, 0


@entry
def drive(
    scenes: Record,
    slots: Record,
    rows: Record,
    chosen: Record,
    orders: Record,
    frames: int,
    film: Record,
    past: Record,
) -> None:
    """Advance by `frames` frames. Unless `orders` is empty, slot `chosen[k]` begins a step with `orders[k]`.

    `film[k, frame]` receives the cars after each frame, and `past` what sensors will report, unless empty.
    """
    scene, paths, lane_leaders = scenes[0], np.empty(rows.shape[1], PATH), np.empty(MAX_LANES, np.int16)
    for k, index in enumerate(chosen):
        slot = slots[index]
        cars = rows[index, : slot.count]
        if not slot.ranked:
            rank_afresh(slot, cars)
        if len(orders):
            obey(scene, cars[slot.ego], orders[k])
            slot.steps, slot.facts.braking = slot.steps + 1, 0.0
        for frame in range(frames):
            advance(scene, slot, cars, paths, lane_leaders)
            if slot.ego != NOBODY:
                _note_frame(scene, slot.facts, cars, cars[slot.ego])
            for car in range(len(cars) if len(film) else 0):
                film[k, frame, car] = cars[car]
            if seldom(len(past) > 0) and frames - 1 - frame == slot.sensing.frames_late:
                remember(slot, cars, past[index], slot.steps, slot.sensing.lead)


@inlined
def _note_frame(scene: Record, facts: Record, cars: Record, ego: Record) -> None:
    note_frame(facts, cars, ego, scene.dt)
    lane = scene.lanes[ego.lane]
    alignment = ego.cos * lane.cos + ego.sin * lane.sin
    if lane.curved:
        alignment = math.cos(ego.heading - heading_at(lane, ego.s))
    limit = min(
        lane.speed_limit if 0 < lane.speed_limit < math.inf else DEFAULT_LIMIT, scene.controls.top_speed
    )
    note_road(facts, facts.left_road or on_road(scene, ego), alignment, limit, scene.dt)


@per_slot
def measure(scene: Record, slot: Record, row: Record) -> None:
    """Complete the facts after a reset or step, but for the goal, which is the road's to judge."""
    ego, facts = row[slot.ego], slot.facts
    lane = scene.lanes[ego.lane]
    if slot.steps == 0:
        start_facts(facts, ego)
    note_step(facts, row[: slot.count], ego)
    facts.on_road = overlaps(lane, ego.s, ego.lateral, 0.0)
    if scene.strict and not facts.contact:
        facts.left_road |= not on_own_lane(scene, ego)
    facts.lane = lane.position
    facts.lanes, facts.target_lane = lane.abreast, scene.lanes[ego.target_lane].position
    facts.speed_index = ego.speed_index
    facts.target_speed = ego.target_speed if ego.kind <= MDP else ego.speed
    facts.target_offset = -beside(scene, ego.target_lane, ego)


@entry
def glimpse(scenes: Record, slots: Record, seen: Record, rows: Record, sources: Record, sight: float) -> None:
    """Fill `seen[k]` with the ego of `rows[sources[k]]`, then the cars in `sight`, nearest first.

    `slots[k]` is a copy of that source's. The drivers are new, and want the speed that they have.
    """
    nearest = np.empty(rows.shape[1], PICK)
    for k, source in enumerate(sources):
        slot = slots[k]
        cars = rows[source, : slot.count]
        count = pick_in_sight(cars, slot.ego, sight, nearest)
        seen[k, 0] = cars[slot.ego]
        for place in range(count):
            seen[k, place + 1] = cars[nearest[place].car]
            car = seen[k, place + 1]
            car.kind = OBSTACLE if car.kind == OBSTACLE else IDM  # a sensor's report has no driver yet
            seat_driver(scenes[0], slot, car, car.speed / slot.traffic.speed)
        slot.count, slot.ego, slot.ranked, slot.facts.other_crashes = count + 1, 0, False, 0
        slot.frame = max(scenes[0].rule_period - 1, 0)  # who gives way is settled in the first frame

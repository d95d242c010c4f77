"""The ego's safety facts, from a table of cars. All backends measure with this code."""

import math

from drive_risk.sim.kernels.collisions import extent
from drive_risk.sim.kernels.jit import entry, inlined, kernel
from drive_risk.sim.records import Record

RAN_INTO_CAR, HIT_FROM_BEHIND, CROSSING, HEAD_ON, SIDE_SWIPE, HIT_WRECK = range(1, 7)
PARALLEL = math.cos(math.radians(30))  # headings closer than this count as the same direction
UNHURT = 1e6  # m; a body that shows no impact is the partner only if none does, as with an obstacle
WAY_LENGTH, WAY_HALF_WIDTH = 60.0, 3.0  # m, of the strip ahead in which a car holds the ego up


@inlined
def start_facts(facts: Record, ego: Record) -> None:
    facts.speed, facts.distance, facts.braking, facts.other_crashes = ego.speed, 0.0, 0.0, 0
    _forget_contact(facts)
    facts.progress, facts.open_distance, facts.left_road = 0.0, 0.0, False
    facts.at_exit = facts.arrived = False
    facts.earlier_progress = 0.0


@inlined
def _forget_contact(facts: Record) -> None:
    facts.contact = 0
    facts.impact_speed = facts.crash_x = facts.crash_y = math.nan


@inlined
def note_frame(facts: Record, cars: Record, ego: Record, dt: float) -> None:
    facts.distance += abs(facts.speed) * dt
    escaped = ego.wreck and not ego.crashed  # a dynamic car takes no impact, and crashes only by overlapping
    if escaped:
        _forget_contact(facts)
    if not facts.contact:
        facts.braking = max(facts.braking, (facts.speed - ego.speed) / dt)
        if ego.crashed or (ego.doomed and not escaped):
            _note_contact(facts, cars, ego)
    facts.speed = ego.speed


@inlined
def note_road(facts: Record, on_road: bool, alignment: float, limit: float, dt: float) -> None:
    """After `note_frame`, with the cosine of the ego's angle to its lane and the top speed open to it."""
    facts.left_road |= not (on_road or facts.contact)
    facts.progress += facts.speed * alignment * dt
    if alignment > PARALLEL:  # only then is the car that the ego faces ahead on the road
        limit = min(limit, facts.lead_speed)
    facts.open_distance += max(limit, 0.0) * dt


@kernel
def _note_contact(facts: Record, cars: Record, ego: Record) -> None:
    partner, least, wrecks = ego, math.inf, 0
    for index in range(len(cars)):
        car = cars[index]
        if car.is_ego:
            continue
        wrecks += car.wreck
        distance = math.hypot(car.x - ego.x, car.y - ego.y)
        if not (car.crashed or car.doomed):
            distance += UNHURT
        if distance < least:
            partner, least = car, distance
    facts.other_crashes = max(facts.other_crashes, wrecks)
    facts.contact = _collision_kind(ego, partner)
    facts.crash_x, facts.crash_y = ego.x, ego.y
    facts.impact_speed = math.hypot(
        partner.speed * partner.cos - ego.speed * ego.cos, partner.speed * partner.sin - ego.speed * ego.sin
    )


@inlined
def _collision_kind(ego: Record, car: Record) -> int:
    if car.wreck:
        return HIT_WRECK
    alignment = ego.cos * car.cos + ego.sin * car.sin
    if alignment < PARALLEL:
        return HEAD_ON if alignment < -PARALLEL else CROSSING
    ahead = (car.x - ego.x) * ego.cos + (car.y - ego.y) * ego.sin
    if abs(ahead) < 0.8 * (ego.half_length + car.half_length):
        return SIDE_SWIPE
    return RAN_INTO_CAR if ahead > 0 else HIT_FROM_BEHIND


@kernel
def note_step(facts: Record, cars: Record, ego: Record) -> None:
    facts.x, facts.y, facts.heading, facts.speed = ego.x, ego.y, ego.heading, ego.speed
    facts.step_progress, facts.earlier_progress = facts.progress - facts.earlier_progress, facts.progress
    facts.crashed = ego.crashed
    facts.collision_kind = facts.contact if ego.crashed else 0
    ttc, lead_speed, crashed = 0.0 if ego.crashed else math.inf, math.inf, 0
    for index in range(len(cars)):
        if not cars[index].is_ego:
            ttc = _sooner_contact(ego, cars[index], ttc)
            lead_speed = min(lead_speed, _speed_in_the_way(ego, cars[index]))
            crashed += cars[index].crashed
    facts.ttc, facts.lead_speed = ttc, lead_speed
    if not facts.contact:
        facts.other_crashes = max(facts.other_crashes, crashed)


@inlined
def _speed_in_the_way(ego: Record, car: Record) -> float:
    dx, dy = car.x - ego.x, car.y - ego.y
    ahead, aside = dx * ego.cos + dy * ego.sin, dy * ego.cos - dx * ego.sin
    in_the_way = (ahead > 0) & (ahead < WAY_LENGTH) & (abs(aside) < WAY_HALF_WIDTH)
    return car.speed * (car.cos * ego.cos + car.sin * ego.sin) if in_the_way else math.inf


@inlined
def _sooner_contact(ego: Record, car: Record, soonest: float) -> float:
    """When two rectangles at constant velocity first touch, if before `soonest`; otherwise `soonest`."""
    dx, dy = car.x - ego.x, car.y - ego.y
    vx, vy = car.speed * car.cos - ego.speed * ego.cos, car.speed * car.sin - ego.speed * ego.sin
    begin, end = 0.0, soonest
    for axis_x, axis_y in ((-ego.sin, ego.cos), (ego.cos, ego.sin), (car.cos, car.sin), (-car.sin, car.cos)):
        reach = extent(ego, axis_x, axis_y) + extent(car, axis_x, axis_y)
        offset, rate = dx * axis_x + dy * axis_y, vx * axis_x + vy * axis_y
        if abs(rate) < 1e-6:
            if abs(offset) > reach:
                return soonest
            continue
        middle, half = -offset / rate, reach / abs(rate)
        begin, end = max(begin, middle - half), min(end, middle + half)
        if begin > end:
            return soonest
    return begin


@entry
def measure_start(facts: Record, cars: Record, ego: int) -> None:
    start_facts(facts[0], cars[ego])


@entry
def measure_frame(
    facts: Record, cars: Record, ego: int, on_road: bool, lane_heading_error: float, limit: float, dt: float
) -> None:
    note_frame(facts[0], cars, cars[ego], dt)
    note_road(facts[0], on_road, math.cos(lane_heading_error), limit, dt)


@entry
def measure_step(facts: Record, cars: Record, ego: int) -> None:
    note_step(facts[0], cars, cars[ego])

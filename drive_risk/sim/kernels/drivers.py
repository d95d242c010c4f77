"""What drivers decide: IDM's acceleration or a linear one, and MOBIL's lane changes.

A driver judges other cars by its own `habits`.
"""

import math

from drive_risk.sim.kernels.geometry import along, away_from_zero, clip
from drive_risk.sim.kernels.jit import inlined, kernel, seldom
from drive_risk.sim.kernels.neighbours import AHEAD, BEHIND, neighbour
from drive_risk.sim.kernels.routes import can_reach, follow_road, named_lane
from drive_risk.sim.kernels.steering import steer
from drive_risk.sim.kernels.vehicle import MDP, OBSTACLE
from drive_risk.sim.records import NOBODY, Record

LANE_CHANGE_MIN_SPEED = 1.0  # m/s
FULL_BRAKING_RATIO = 10.0  # this far above its desired speed, a driver brakes fully whatever its exponent
SERIES_RANGE, SERIES_EXPONENT = 0.025, 0.5  # within which `own_power` uses its series


@inlined
def track(scene: Record, car: Record) -> None:
    """Set the slip and acceleration of a car that only tracks its target lane and speed."""
    car.acceleration = car.habits.speed_gain * (car.target_speed - car.speed)
    steer(scene, car, follow_road(scene, car))


@inlined
def decide(scene: Record, slot: Record, cars: Record, index: int) -> None:
    """Set an IDM car's slip and acceleration for this frame. Later cars see its new target lane."""
    car = cars[index]
    if car.crashed:
        return
    habits = car.habits
    if seldom(habits.linear):
        wish = habits.speed_gain * (car.target_speed - car.speed)
    else:
        wish = habits.acceleration * (1 - own_power(car, speed_ratio(scene, slot, car)))
    s = follow_road(scene, car)
    squeeze = pressure(scene, habits, cars, index, car.cache.leader)
    if car.changes_lanes:
        if seldom(car.lane != car.target_lane):
            give_way_to_mergers(scene, cars, car)
        elif seldom(car.timer > habits.interval):
            choose_lane(scene, slot, cars, index, squeeze)
        s = along(scene, car.target_lane, car)
    car.timer += scene.dt
    if seldom(car.lane != car.target_lane):
        squeeze = max(squeeze, pressure_on_lane(scene, cars, index, car.target_lane))
    car.acceleration = clip(wish - squeeze, -habits.max_acceleration, habits.max_acceleration)
    steer(scene, car, s)


@inlined
def speed_ratio(scene: Record, slot: Record, car: Record) -> float:
    """v / v0, of IDM's acceleration on an empty road: a (1 - (v / v0) ** exponent)."""
    limit = scene.lanes[car.lane].speed_limit
    desired = min(car.target_speed, limit) if limit < math.inf else abs(car.target_speed)
    return max(car.speed, 0.0) / max(slot.traffic.speed * desired, 0.01)


@kernel
def unhindered(scene: Record, slot: Record, driver: Record, car: Record) -> float:
    """The acceleration that `driver` expects of another car on an empty road."""
    if driver.habits.linear:
        return driver.habits.speed_gain * (car.target_speed - car.speed) if car.kind <= MDP else 0.0
    if car.kind == OBSTACLE:
        return 0.0
    return driver.habits.acceleration * (1 - speed_ratio(scene, slot, car) ** driver.exponent)


@inlined
def own_power(car: Record, ratio: float) -> float:
    """`ratio ** car.exponent`, which `pow` would make the dearest part of a frame.

    The ratio drifts slowly, so series around a remembered value give its odd part, exact to rounding.
    """
    fourth, odd = (ratio * ratio) * (ratio * ratio), car.exponent - 4.0
    if odd == 0 or ratio == 0:
        return fourth
    if seldom(abs(odd) > SERIES_EXPONENT):
        return ratio**car.exponent
    if seldom(ratio > FULL_BRAKING_RATIO):
        return fourth
    z = (ratio - car.cache.anchor) / (ratio + car.cache.anchor)
    if seldom(abs(z) > SERIES_RANGE):
        car.cache.anchor, car.cache.anchor_power = ratio, ratio**odd
        return fourth * car.cache.anchor_power
    z2 = z * z
    u = odd * z * (2 + z2 * (2 / 3) + z2 * z2 * (2 / 5 + z2 * (2 / 7)))  # odd * log(ratio / anchor)
    u2 = u * u
    growth = 1 + u + u2 * (1 / 2 + u * (1 / 6)) + u2 * u2 * (1 / 24 + u * (1 / 120) + u2 * (1 / 720))
    return fourth * car.cache.anchor_power * growth


@inlined
def desired_gap(habits: Record, car: Record, leader: Record) -> float:
    closing = car.speed - leader.speed * (leader.cos * car.cos + leader.sin * car.sin)
    return habits.jam_gap + car.speed * (habits.time_gap + closing * habits.closing_weight)


@inlined
def pressure(scene: Record, habits: Record, cars: Record, follower: int, leader: int) -> float:
    """The braking that a leader adds. IDM's is a (desired gap / gap) ** 2."""
    if follower == NOBODY or leader == NOBODY:
        return 0.0
    car = cars[follower]
    gap = along(scene, car.lane, cars[leader]) - car.s
    if seldom(habits.linear):
        too_close = max(habits.jam_gap + max(car.speed, 0.0) * habits.time_gap - gap, 0.0)
        return habits.closing_gain * max(car.speed - cars[leader].speed, 0.0) + habits.gap_gain * too_close
    ratio = desired_gap(habits, car, cars[leader]) / away_from_zero(gap)
    return habits.acceleration * ratio * ratio


@kernel
def _pressure_on(scene: Record, habits: Record, cars: Record, follower: int, leader: int) -> float:
    """`pressure` on any follower, which may be an obstacle."""
    if follower != NOBODY and cars[follower].kind == OBSTACLE and not habits.linear:
        return 0.0
    return pressure(scene, habits, cars, follower, leader)


@kernel
def pressure_on_lane(scene: Record, cars: Record, index: int, lane: int) -> float:
    return pressure(scene, cars[index].habits, cars, index, neighbour(scene, cars, index, lane, AHEAD))


@kernel
def give_way_to_mergers(scene: Record, cars: Record, car: Record) -> None:
    """Abandon a lane change if a car close ahead is moving into the same lane."""
    if scene.lanes[car.lane].road != scene.lanes[car.target_lane].road:
        return  # the car is going on to the next road
    habits, worst_closing = car.habits, abs(car.speed) + 50.0  # no car reverses faster than this, in m/s
    reach = habits.jam_gap + abs(car.speed) * (habits.time_gap + worst_closing * habits.closing_weight)
    for rank in range(car.cache.rank + 1 if scene.parallel else 0, len(cars)):
        other = cars[cars[rank].cache.ranked]
        if scene.parallel and other.x - car.x > reach:
            return
        merging = other.target_lane == car.target_lane and other.lane != car.target_lane
        if merging and 0 < along(scene, car.lane, other) - car.s < desired_gap(habits, car, other):
            car.target_lane = car.lane
            return


@kernel
def choose_lane(scene: Record, slot: Record, cars: Record, index: int, squeeze: float) -> None:
    """Consider the lane to the left, then the one to the right, which wins if both are better."""
    car = cars[index]
    car.timer = 0.0
    nothing_to_gain = car.habits.politeness == 0 and squeeze < car.habits.least_gain
    if (nothing_to_gain and named_lane(car) == NOBODY) or abs(car.speed) < LANE_CHANGE_MIN_SPEED:
        return
    lane = scene.lanes[car.lane]
    for shift in range(-1, 2, 2):
        side = car.lane + shift
        possible = 0 <= lane.position + shift < lane.abreast and can_reach(scene, side, car)
        if (
            possible
            and _wants(scene, cars, index, side, squeeze)
            and _is_safe(scene, slot, cars, index, side)
        ):
            car.target_lane = side


@inlined
def _wants(scene: Record, cars: Record, index: int, lane: int, squeeze: float) -> bool:
    """MOBIL's incentive. The free-road terms cancel in every gain, so only pressures are compared."""
    car = cars[index]
    if named_lane(car) != NOBODY:  # a route that names a lane allows only changes toward it
        place = scene.lanes[car.target_lane].position
        return (scene.lanes[named_lane(car)].position - place) * (scene.lanes[lane].position - place) > 0
    gain = squeeze - pressure_on_lane(scene, cars, index, lane)
    if car.habits.politeness != 0:
        gain += car.habits.politeness * (
            _relief(scene, cars, index, car.lane) - _relief(scene, cars, index, lane)
        )
    return gain >= car.habits.least_gain


@inlined
def _is_safe(scene: Record, slot: Record, cars: Record, index: int, lane: int) -> bool:
    """Whether the new follower need not brake too hard; nor, if its route names a lane, the car itself."""
    car, follower = cars[index], neighbour(scene, cars, index, lane, BEHIND)
    least, expected = -car.habits.max_imposed_braking, 0.0
    if follower != NOBODY:
        expected = unhindered(scene, slot, car, cars[follower])
        expected -= _pressure_on(scene, car.habits, cars, follower, index)
    if expected < least or named_lane(car) == NOBODY:
        return expected >= least
    return unhindered(scene, slot, car, car) - pressure_on_lane(scene, cars, index, lane) >= least


@kernel
def _relief(scene: Record, cars: Record, index: int, lane: int) -> float:
    """How much less the follower on `lane` brakes without car `index` in front of it."""
    follower, habits = neighbour(scene, cars, index, lane, BEHIND), cars[index].habits
    leader = neighbour(scene, cars, index, lane, AHEAD)
    behind_it = _pressure_on(scene, habits, cars, follower, index)
    return behind_it - _pressure_on(scene, habits, cars, follower, leader)

"""What drivers decide: IDM's acceleration and MOBIL's lane changes."""

from drive_risk.sim.kernels.geometry import along, away_from_zero, clip
from drive_risk.sim.kernels.jit import inlined, kernel
from drive_risk.sim.kernels.neighbours import AHEAD, BEHIND, neighbour
from drive_risk.sim.kernels.steering import SPEED_GAIN, can_reach, follow_road, steer
from drive_risk.sim.records import NOBODY, Record

MAX_ACCELERATION = 6.0  # m/s², either way
LANE_CHANGE_INTERVAL = 1.0  # s
LANE_CHANGE_MIN_GAIN = 0.2  # m/s²
LANE_CHANGE_MIN_SPEED = 1.0  # m/s
MAX_IMPOSED_BRAKING = 2.0  # m/s²
FULL_BRAKING_RATIO = 10.0  # this far above its desired speed, a driver brakes fully whatever its exponent
SERIES_RANGE = 0.025


@kernel
def track(scene: Record, car: Record) -> None:
    """Set the slip and acceleration of a car that only tracks its target lane and speed."""
    car.acceleration = SPEED_GAIN * (car.target_speed - car.speed)
    steer(scene, car, follow_road(scene, car))


@inlined
def decide(scene: Record, slot: Record, cars: Record, index: int) -> None:
    """Set an IDM car's slip and acceleration for this frame. Later cars see its new target lane."""
    car = cars[index]
    if car.crashed:
        return
    s = follow_road(scene, car)
    squeeze = pressure(scene, slot, cars, index, car.cache.leader)
    if car.changes_lanes:
        if car.lane != car.target_lane:
            give_way_to_mergers(scene, slot, cars, car)
        elif car.timer > LANE_CHANGE_INTERVAL:
            choose_lane(scene, slot, cars, index, squeeze)
        car.timer += scene.dt
        s = along(scene, car.target_lane, car)
    if car.lane != car.target_lane:
        squeeze = max(squeeze, pressure_on_lane(scene, slot, cars, index, car.target_lane))
    wish = slot.traffic.acceleration * (1 - own_power(car, speed_ratio(scene, slot, car))) - squeeze
    car.acceleration = clip(wish, -MAX_ACCELERATION, MAX_ACCELERATION)
    steer(scene, car, s)


@inlined
def speed_ratio(scene: Record, slot: Record, car: Record) -> float:
    """v / v0, of IDM's acceleration on an empty road: a (1 - (v / v0) ** exponent)."""
    desired = slot.traffic.speed * clip(car.target_speed, 0.0, scene.lanes[car.lane].speed_limit)
    return max(car.speed, 0.0) / max(desired, 0.01)


@inlined
def own_power(car: Record, ratio: float) -> float:
    """`ratio ** car.exponent`, which `pow` would make the dearest part of a frame.

    The ratio drifts slowly, so series around a remembered value give its odd part, exact to rounding.
    """
    fourth, odd = (ratio * ratio) * (ratio * ratio), car.exponent - 4.0
    if odd == 0 or ratio == 0 or ratio > FULL_BRAKING_RATIO:
        return fourth
    z = (ratio - car.cache.anchor) / (ratio + car.cache.anchor)
    if abs(z) > SERIES_RANGE:
        car.cache.anchor, car.cache.anchor_power = ratio, ratio**odd
        return fourth * car.cache.anchor_power
    z2 = z * z
    u = odd * z * (2 + z2 * (2 / 3) + z2 * z2 * (2 / 5 + z2 * (2 / 7)))  # odd * log(ratio / anchor)
    u2 = u * u
    growth = 1 + u + u2 * (1 / 2 + u * (1 / 6)) + u2 * u2 * (1 / 24 + u * (1 / 120) + u2 * (1 / 720))
    return fourth * car.cache.anchor_power * growth


@inlined
def desired_gap(scene: Record, slot: Record, car: Record, leader: Record) -> float:
    closing = car.speed - leader.speed * (leader.cos * car.cos + leader.sin * car.sin)
    return scene.jam_gap + car.speed * (slot.traffic.time_gap + closing * slot.closing_weight)


@inlined
def pressure(scene: Record, slot: Record, cars: Record, follower: int, leader: int) -> float:
    """The braking that IDM adds for a leader: a (desired gap / gap) ** 2."""
    if follower == NOBODY or leader == NOBODY:
        return 0.0
    car = cars[follower]
    gap = along(scene, car.lane, cars[leader]) - car.s
    ratio = desired_gap(scene, slot, car, cars[leader]) / away_from_zero(gap)
    return slot.traffic.acceleration * ratio * ratio


@kernel
def pressure_on_lane(scene: Record, slot: Record, cars: Record, index: int, lane: int) -> float:
    return pressure(scene, slot, cars, index, neighbour(scene, cars, index, lane, AHEAD))


@kernel
def give_way_to_mergers(scene: Record, slot: Record, cars: Record, car: Record) -> None:
    """Abandon a lane change if a car close ahead is moving into the same lane."""
    if car.lane - scene.lanes[car.lane].position != car.target_lane - scene.lanes[car.target_lane].position:
        return  # the car is going on to the next road
    worst_closing = abs(car.speed) + 50.0  # no car reverses faster than this, in m/s
    reach = scene.jam_gap + abs(car.speed) * (slot.traffic.time_gap + worst_closing * slot.closing_weight)
    for rank in range(car.cache.rank + 1 if scene.parallel else 0, len(cars)):
        other = cars[cars[rank].cache.ranked]
        if scene.parallel and other.x - car.x > reach:
            return
        merging = other.target_lane == car.target_lane and other.lane != car.target_lane
        if merging and 0 < along(scene, car.lane, other) - car.s < desired_gap(scene, slot, car, other):
            car.target_lane = car.lane
            return


@kernel
def choose_lane(scene: Record, slot: Record, cars: Record, index: int, squeeze: float) -> None:
    """Consider the lane to the left, then the one to the right, which wins if both are better."""
    car = cars[index]
    car.timer = 0.0
    nothing_to_gain = slot.traffic.politeness == 0 and squeeze < LANE_CHANGE_MIN_GAIN
    if nothing_to_gain or abs(car.speed) < LANE_CHANGE_MIN_SPEED:
        return
    lane = scene.lanes[car.lane]
    for shift in range(-1, 2, 2):
        side = car.lane + shift
        exists = 0 <= lane.position + shift < lane.abreast
        if (
            exists
            and can_reach(scene, side, car)
            and _worth_changing(scene, slot, cars, index, side, squeeze)
        ):
            car.target_lane = side


@inlined
def _worth_changing(scene: Record, slot: Record, cars: Record, index: int, lane: int, squeeze: float) -> bool:
    """MOBIL. The free-road terms cancel in every gain, so only pressures are compared."""
    new_leader = neighbour(scene, cars, index, lane, AHEAD)
    gain = squeeze - pressure(scene, slot, cars, index, new_leader)
    if slot.traffic.politeness != 0:
        followers_gain = _relief(scene, slot, cars, index, cars[index].lane)
        gain += slot.traffic.politeness * (followers_gain - _relief(scene, slot, cars, index, lane))
    if gain < LANE_CHANGE_MIN_GAIN:
        return False
    follower = neighbour(scene, cars, index, lane, BEHIND)
    if follower == NOBODY:
        return True
    ratio = speed_ratio(scene, slot, cars[follower])
    unhindered = slot.traffic.acceleration * (1 - ratio ** cars[index].exponent)
    return unhindered - pressure(scene, slot, cars, follower, index) >= -MAX_IMPOSED_BRAKING


@kernel
def _relief(scene: Record, slot: Record, cars: Record, index: int, lane: int) -> float:
    """How much less the follower on `lane` brakes without car `index` in front of it."""
    follower = neighbour(scene, cars, index, lane, BEHIND)
    leader = neighbour(scene, cars, index, lane, AHEAD)
    return pressure(scene, slot, cars, follower, index) - pressure(scene, slot, cars, follower, leader)

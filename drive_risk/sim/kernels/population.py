"""Where each layout puts its cars, and how they come and go. The order of the draws is highway-env's."""

import math

from drive_risk.sim.kernels import overtaking_plan as plan
from drive_risk.sim.kernels.draws import below, exponential, normal, two_of, uniform, unit
from drive_risk.sim.kernels.drivers import LANE_CHANGE_INTERVAL, choose_speed
from drive_risk.sim.kernels.geometry import pose_at
from drive_risk.sim.kernels.jit import kernel
from drive_risk.sim.kernels.locating import locate
from drive_risk.sim.kernels.overtaking_plan import ONCOMING_LANE, OWN_LANE
from drive_risk.sim.kernels.scene import CORNERS, HIGHWAY, INTERSECTION, OVERTAKING, TWO_WAY
from drive_risk.sim.records import CAR_LENGTH, CAR_WIDTH, NOBODY, Record

WARM_UP_SECONDS = 3  # that the junction's traffic runs before the ego joins it


@kernel
def add_car(scene: Record, slot: Record, cars: Record, lane: int, s: float, speed: float) -> Record:
    """Append a driver on a straight lane's centre line. `cars` is the slot's whole row, spare places too."""
    if slot.count == len(cars):
        raise IndexError("the engine has no room for another car")
    car = cars[slot.count]
    slot.count += 1
    car.x, car.y, _, _ = pose_at(scene.lanes[lane], s)
    car.heading = scene.lanes[lane].heading
    car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)
    car.target_speed, car.speed = speed, speed * slot.traffic.speed
    car.half_length, car.half_width = CAR_LENGTH / 2, CAR_WIDTH / 2
    car.is_ego = car.crashed = car.wreck = car.doomed = car.yielding = False
    car.route, car.route_leg, car.forced_frames, car.exponent = NOBODY, 0, 0, 4.0
    car.anchor = car.anchor_power = 1.0
    phase = (car.x + car.y) * math.pi / LANE_CHANGE_INTERVAL
    car.timer = (phase - math.floor(phase)) * LANE_CHANGE_INTERVAL
    car.lane = lane
    locate(scene, car)
    car.target_lane = car.lane
    return car


@kernel
def add_ego(scene: Record, slot: Record, cars: Record, lane: int, s: float, speed: float) -> Record:
    slot.ego = slot.count
    ego = add_car(scene, slot, cars, lane, s, speed)
    ego.is_ego, ego.speed = True, speed
    choose_speed(scene, slot, ego, 0)
    return ego


@kernel
def remove_car(slot: Record, cars: Record, index: int) -> None:
    slot.count -= 1
    for later in range(index, slot.count):
        cars[later] = cars[later + 1]
    if slot.ego > index:
        slot.ego -= 1


@kernel
def populate(scene: Record, slot: Record, cars: Record) -> None:
    """Place the cars of a new episode; at the junction, those of its warm-up."""
    slot.count, slot.ego, slot.frame = 0, NOBODY, 0
    slot.closing_weight = 1 / (2 * math.sqrt(slot.traffic.acceleration * scene.comfortable_braking))
    if scene.layout == HIGHWAY:
        _populate_highway(scene, slot, cars)
    elif scene.layout == TWO_WAY:
        _populate_two_way(scene, slot, cars)
    elif scene.layout == OVERTAKING:
        _populate_overtaking(scene, slot, cars)
    else:
        for place in range(scene.vehicles - 1):
            _arrive_at_junction(scene, slot, cars, place * (80 / (scene.vehicles - 1)), 0.6, False)


@kernel
def turn_over(scene: Record, slot: Record, cars: Record) -> None:
    """After a step, drop the cars that have left and admit new ones."""
    if scene.layout == INTERSECTION:
        for index in range(slot.count - 1, -1, -1):
            lane = scene.lanes[cars[index].lane]
            if lane.is_exit and cars[index].s >= lane.length - 4 * CAR_LENGTH and index != slot.ego:
                remove_car(slot, cars, index)
        _arrive_at_junction(
            scene, slot, cars, 0.0, scene.spawn_probability * slot.traffic.arrival_rate, False
        )
    elif scene.layout == OVERTAKING:
        for index in range(slot.count - 2, scene.vehicles, -1):
            if cars[index].x < cars[slot.ego].x - plan.FORGET_BEHIND:
                remove_car(slot, cars, index)
        _extend_oncoming(scene, slot, cars, cars[slot.count - 1].x)


@kernel
def _populate_highway(scene: Record, slot: Record, cars: Record) -> None:
    """Each car starts ahead of the one before, by a gap that grows with its speed."""
    crowding = math.exp(-5 / 40 * scene.lane_count)
    lane = below(slot.stream, scene.lane_count) if scene.ego_lane == NOBODY else scene.ego_lane
    gap = scene.ego_spacing * (12 + 25.0) * crowding
    s = 3 * gap + gap * uniform(slot.stream, 0.9, 1.1)
    add_ego(scene, slot, cars, lane, s, 25.0)
    spacing = 1 / (scene.density * slot.traffic.arrival_rate)
    for _ in range(scene.vehicles):
        lane = below(slot.stream, scene.lane_count)
        limit = scene.lanes[lane].speed_limit
        speed = uniform(slot.stream, 0.7 * limit, 0.8 * limit)
        s += spacing * (12 + speed) * crowding * uniform(slot.stream, 0.9, 1.1)
        car = add_car(scene, slot, cars, lane, s, speed)
        car.exponent = uniform(slot.stream, 3.5, 4.5)


@kernel
def _populate_two_way(scene: Record, slot: Record, cars: Record) -> None:
    add_ego(scene, slot, cars, OWN_LANE, 30.0, 30.0)
    for place in range(3):
        s = 70.0 + 40.0 * place + 10.0 * normal(slot.stream)
        add_car(scene, slot, cars, OWN_LANE, s, 24.0 + 2.0 * normal(slot.stream))
    for place in range(2):
        s = 200.0 + 100.0 * place + 10.0 * normal(slot.stream)
        add_car(scene, slot, cars, ONCOMING_LANE, s, 20.0 + 5.0 * normal(slot.stream))


@kernel
def _populate_overtaking(scene: Record, slot: Record, cars: Record) -> None:
    s = plan.EGO_START
    add_ego(scene, slot, cars, OWN_LANE, s, plan.EGO_SPEED)
    speed = uniform(slot.stream, *plan.SLOW_SPEED)
    for _ in range(scene.vehicles):
        s += uniform(slot.stream, *plan.SLOW_GAP)
        add_car(scene, slot, cars, OWN_LANE, s, speed)
    _extend_oncoming(scene, slot, cars, plan.EGO_START)


@kernel
def _extend_oncoming(scene: Record, slot: Record, cars: Record, x: float) -> None:
    """Continue the oncoming stream, whose last car is at `x`, to well beyond the ego's sight."""
    mean_gap = scene.oncoming_gap / slot.traffic.arrival_rate
    while x < cars[slot.ego].x + plan.STREAM_AHEAD:
        x += plan.MIN_ONCOMING_GAP + min(mean_gap * exponential(slot.stream), plan.MAX_EXTRA_GAP)
        speed = uniform(slot.stream, *plan.ONCOMING_SPEED)
        add_car(scene, slot, cars, ONCOMING_LANE, scene.lanes[ONCOMING_LANE].length - x, speed)


@kernel
def _arrive_at_junction(
    scene: Record, slot: Record, cars: Record, s: float, probability: float, challenger: bool
) -> None:
    """Perhaps add a car, unless its place is taken. The challenger goes straight, at a set speed."""
    if unit(slot.stream) > probability:
        return
    origin, destination = two_of(slot.stream, CORNERS)
    if challenger:
        destination = (origin + 2) % CORNERS
    s = s + 5.0 + normal(slot.stream) * (0.1 if challenger else 1.0)
    speed = 8.0 + normal(slot.stream) * (0.0 if challenger else 1.0)
    x, y, _, _ = pose_at(scene.lanes[scene.entries[origin]], s)
    for index in range(slot.count):
        if (cars[index].x - x) ** 2 + (cars[index].y - y) ** 2 < 15**2:
            return
    car = add_car(scene, slot, cars, scene.entries[origin], s, speed)
    car.route = origin * CORNERS + destination
    car.exponent = uniform(slot.stream, 3.5, 4.5)


@kernel
def join_junction(scene: Record, slot: Record, cars: Record) -> None:
    """After the warm-up, add a challenger and the ego, and clear the ego's surroundings."""
    _arrive_at_junction(scene, slot, cars, 60.0, 1.0, True)
    destination = 1 + below(slot.stream, CORNERS - 1) if scene.destination == NOBODY else scene.destination
    lane = scene.entries[0]
    s = 60.0 + 5.0 * (1.0 + normal(slot.stream))
    ego = add_ego(scene, slot, cars, lane, s, scene.lanes[lane].speed_limit)
    ego.route = destination
    x, y = ego.x, ego.y
    for index in range(slot.count - 2, -1, -1):
        if (cars[index].x - x) ** 2 + (cars[index].y - y) ** 2 < 20**2:
            remove_car(slot, cars, index)

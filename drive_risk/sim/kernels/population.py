"""Adding and removing cars, for the roads' own kernels. `row` is a slot's cars and its spare places."""

import math

from drive_risk.sim.kernels.actions import choose_speed
from drive_risk.sim.kernels.draws import uniform, unit
from drive_risk.sim.kernels.geometry import heading_at, pose_at
from drive_risk.sim.kernels.jit import kernel
from drive_risk.sim.kernels.locating import locate
from drive_risk.sim.kernels.vehicle import IDM, MDP, OBSTACLE, TOP_SPEED
from drive_risk.sim.records import CAR_LENGTH, CAR_WIDTH, Record

OBSTACLE_SIDE = 2.0  # m
LEAVING_SINE = 0.02  # of the angle to its lane from which a car is taken to be leaving it


@kernel
def add_car(scene: Record, slot: Record, row: Record, lane: int, s: float, speed: float) -> Record:
    """Add a car on a lane's centre line, whose driver wants `speed` in stock traffic. Obstacles stay last."""
    if slot.count == len(row):
        raise IndexError("the engine has no room for another car")
    place = slot.count
    while place > 0 and row[place - 1].kind == OBSTACLE:
        row[place] = row[place - 1]
        place -= 1
    car = row[place]
    slot.count, slot.ranked = slot.count + 1, False
    car.x, car.y, _, _ = pose_at(scene.lanes[lane], s)
    car.heading, car.speed = heading_at(scene.lanes[lane], s), speed * slot.traffic.speed
    car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)
    car.half_length, car.half_width = CAR_LENGTH / 2, CAR_WIDTH / 2
    car.diagonal = math.hypot(CAR_LENGTH, CAR_WIDTH)
    car.is_ego = car.crashed = car.wreck = car.doomed = False
    car.lane, car.kind, car.cache.tag = lane, IDM, 0
    locate(scene, car)
    seat_driver(scene, slot, car, speed)
    return car


@kernel
def add_obstacle(scene: Record, slot: Record, row: Record, lane: int, s: float) -> None:
    """After the ego."""
    body = add_car(scene, slot, row, lane, s, 0.0)
    body.kind, body.diagonal = OBSTACLE, math.hypot(OBSTACLE_SIDE, OBSTACLE_SIDE)
    body.half_length = body.half_width = OBSTACLE_SIDE / 2


@kernel
def seat_driver(scene: Record, slot: Record, car: Record, target_speed: float) -> None:
    """Give the car the scene's driver with the slot's parameters, who has no route and keeps the lane."""
    car.habits = scene.drivers.habits
    habits, traffic = car.habits, slot.traffic
    habits.acceleration, habits.time_gap = traffic.acceleration, traffic.time_gap
    habits.closing_weight = 1 / (2 * math.sqrt(traffic.acceleration * scene.drivers.braking))
    habits.politeness = traffic.politeness
    car.target_speed, car.target_lane, car.exponent = target_speed, car.lane, scene.drivers.exponent
    car.route_length = car.route_leg = car.any_lane = car.forced_frames = car.speed_index = 0
    car.yielding = car.changes_lanes = car.intangible = False
    car.unchecked = scene.ego_collisions_only
    car.slip = car.acceleration = car.steering = car.lateral_speed = car.yaw_rate = 0.0
    car.min_speed, car.max_speed = -TOP_SPEED, TOP_SPEED
    car.cache.anchor = car.cache.anchor_power = 1.0
    phase = (car.x + car.y) * math.pi / habits.interval
    car.timer = (phase - math.floor(phase)) * habits.interval


@kernel
def randomise(scene: Record, slot: Record, car: Record) -> None:
    """Draw the driver's character, as highway-env's `randomize_behavior` does."""
    habits, stream, ranges = car.habits, slot.stream, scene.drivers
    if habits.linear:
        speed, steering = ranges.speed_gains, ranges.steering_gains
        habits.speed_gain = uniform(stream, speed[0, 0], speed[1, 0])
        habits.closing_gain = uniform(stream, speed[0, 1], speed[1, 1])
        habits.gap_gain = uniform(stream, speed[0, 2], speed[1, 2])
        habits.heading_gain = uniform(stream, steering[0, 0], steering[1, 0])
        habits.lateral_gain = uniform(stream, steering[0, 1], steering[1, 1])
    car.exponent = uniform(stream, ranges.exponents[0], ranges.exponents[1])


@kernel
def guess_lane_change(scene: Record, slot: Record, car: Record) -> None:
    """Let a car that was only seen change lanes, and go on with a change that it seems to have begun."""
    car.changes_lanes, car.timer = True, unit(slot.stream) * car.habits.interval
    lane = scene.lanes[car.lane]
    drift = math.sin(car.heading - heading_at(lane, car.s))
    side = 1 if drift > 0 else -1
    leaving = abs(drift) > LEAVING_SINE and side * car.lateral > (lane.half_width / 2 if lane.curved else 0)
    if leaving and 0 <= lane.position + side < lane.abreast and not scene.lanes[car.lane + side].forbidden:
        car.target_lane = car.lane + side


@kernel
def add_ego(scene: Record, slot: Record, row: Record, lane: int, s: float, speed: float) -> Record:
    """Append a car of the kind that the action type controls. Others take a steered one to want no speed."""
    slot.ego, controls = slot.count, scene.controls
    ego = add_car(scene, slot, row, lane, s, speed)
    ego.is_ego, ego.kind, ego.speed, ego.target_speed = True, controls.kind, speed, 0.0
    ego.min_speed, ego.max_speed = controls.min_speed, controls.max_speed
    ego.habits, ego.unchecked = scene.ego_habits, False
    if ego.kind == MDP:
        choose_speed(controls, ego, 0)
    return ego


@kernel
def remove_car(slot: Record, row: Record, index: int) -> None:
    slot.count, slot.ranked = slot.count - 1, False
    for later in range(index, slot.count):
        row[later] = row[later + 1]
    if slot.ego > index:
        slot.ego -= 1


@kernel
def is_free(scene: Record, slot: Record, row: Record, lane: int, s: float, gap: float, sight: float) -> bool:
    """Whether a place is `gap` from every car and, with a `sight` above 0, further than that from the ego."""
    x, y, _, _ = pose_at(scene.lanes[lane], s)
    if sight > 0 and (row[slot.ego].x - x) ** 2 + (row[slot.ego].y - y) ** 2 <= sight**2:
        return False
    index = 0
    while index < slot.count and (row[index].x - x) ** 2 + (row[index].y - y) ** 2 >= gap**2:
        index += 1
    return index == slot.count

"""highway-env's Kinematics and TimeToCollision observations. Each fills a flat, zeroed array."""

import math

from drive_risk.sim.kernels.draws import shuffle_partner
from drive_risk.sim.kernels.geometry import along, away_from_zero, clip, heading_at, wrap
from drive_risk.sim.kernels.jit import inlined, kernel
from drive_risk.sim.kernels.neighbours import pick
from drive_risk.sim.kernels.scene import KINEMATICS, TTC_GRID
from drive_risk.sim.records import CAR_LENGTH, NOBODY, Record

PERCEPTION_RANGE = 200.0  # m
GRID_SIDE = 3  # target speeds, and lanes, around the ego's


@kernel
def observe(scene: Record, slot: Record, cars: Record, out: Record) -> None:
    if scene.observation.kind == KINEMATICS:
        _kinematics(scene, slot, cars, out.reshape((scene.observation.rows, scene.observation.column_count)))
    elif scene.observation.kind == TTC_GRID:
        _ttc_grid(scene, slot, cars, out.reshape((GRID_SIDE, GRID_SIDE, scene.observation.cells)))


@inlined
def _kinematics(scene: Record, slot: Record, cars: Record, rows: Record) -> None:
    """The ego, then the cars nearest to it along its lane."""
    options, ego = scene.observation, cars[slot.ego]
    count = 0
    for index in range(len(cars)):
        car = cars[index]
        if (car.x - ego.x) ** 2 + (car.y - ego.y) ** 2 < PERCEPTION_RANGE**2 and index != slot.ego:
            ahead = along(scene, ego.lane, car) - ego.s
            if options.see_behind or ahead > -2 * CAR_LENGTH:
                count = pick(cars, count, len(rows) - 1, index, abs(ahead) if options.sorted else 0.0)
    for row in range(count + 1):
        _describe(scene, cars[cars[row - 1].picked] if row else ego, ego, rows[row])
    if options.shuffled:
        for row in range(len(rows) - 1, 1, -1):
            partner = 1 + shuffle_partner(slot.stream, row - 1)
            for column in range(options.column_count):
                rows[row, column], rows[partner, column] = rows[partner, column], rows[row, column]


@inlined
def _describe(scene: Record, car: Record, ego: Record, row: Record) -> None:
    options = scene.observation
    x, y, vx, vy = car.x, car.y, car.speed * car.cos, car.speed * car.sin
    if not (options.absolute or car.is_ego):
        x, y, vx, vy = x - ego.x, y - ego.y, vx - ego.speed * ego.cos, vy - ego.speed * ego.sin
    cos_d = sin_d = lane_angle = 0.0
    if options.details:
        lane_angle = wrap(car.heading - heading_at(scene.lanes[car.lane], car.s))
        if options.intentions or car.is_ego:
            cos_d, sin_d = _destination_direction(scene, car)
    features = (
        1.0,
        x,
        y,
        vx,
        vy,
        car.heading,
        car.cos,
        car.sin,
        cos_d,
        sin_d,
        car.s,
        car.lateral,
        lane_angle,
    )
    for index in range(len(row)):
        column = options.columns[index]
        value = features[column.feature]
        if column.scaled:
            value = (value - column.low) * column.scale - 1
            if options.clip:
                value = clip(value, -1.0, 1.0)
        row[index] = value


@kernel
def _destination_direction(scene: Record, car: Record) -> tuple[float, float]:
    if car.route == NOBODY or car.route_leg == scene.routes[car.route].length:
        return 0.0, 0.0
    dx, dy = scene.routes[car.route].end_x - car.x, scene.routes[car.route].end_y - car.y
    distance = math.hypot(dx, dy)
    return dx / distance, dy / distance


@inlined
def _ttc_grid(scene: Record, slot: Record, cars: Record, grid: Record) -> None:
    """grid[speed, lane, time]: 1 where the ego would meet a car's centre, 0.5 where one of its ends."""
    ego = cars[slot.ego]
    lane = scene.lanes[ego.lane]
    connected = scene.connected[ego.lane]
    if ego.route != NOBODY:
        connected = scene.routes[ego.route].connected[ego.route_leg, ego.lane]
    for index in range(len(cars)):
        car = cars[index]
        if index == slot.ego or not connected >> car.lane & 1:
            continue
        first, last = 0, GRID_SIDE - 1  # a car on a road of another width shows in every lane
        if scene.lanes[car.lane].abreast == lane.abreast:
            first = last = scene.lanes[car.lane].position - lane.position + 1
            if not 0 <= first < GRID_SIDE:
                continue
        distance = along(scene, ego.lane, car) - ego.s
        car_speed = car.speed * (car.cos * ego.cos + car.sin * ego.sin)
        for row in range(GRID_SIDE):
            speed = scene.target_speeds[min(max(slot.speed_index + row - 1, 0), scene.speed_count - 1)]
            if speed != car.speed:
                _mark(grid[row, first : last + 1], distance, away_from_zero(speed - car_speed), scene)
    for side in range(GRID_SIDE):
        if not 0 <= lane.position + side - 1 < lane.abreast:
            for row in range(GRID_SIDE):
                for cell in range(grid.shape[2]):
                    grid[row, side, cell] = 1.0


@inlined
def _mark(lanes: Record, distance: float, closing: float, scene: Record) -> None:
    for end in range(-1, 2):
        steps = (distance + end * CAR_LENGTH) / closing / scene.step_seconds
        if 0 <= steps < lanes.shape[1]:
            cost = 0.5 if end else 1.0
            for cell in range(int(steps), min(math.ceil(steps) + 1, lanes.shape[1])):
                for lane in range(len(lanes)):
                    lanes[lane, cell] = max(lanes[lane, cell], cost)

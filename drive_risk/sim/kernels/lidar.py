"""highway-env's LidarObservation: a distance and a radial speed for each of the rays around the ego."""

import math

from drive_risk.sim.kernels.jit import entry, inlined, kernel
from drive_risk.sim.records import Record, record

LIDAR = record(reach="f8", unit="f4")  # m; the readings are divided by `unit`
DISTANCE, SPEED = 0, 1


@entry
def lidar(scenes: Record, slots: Record, rows: Record, chosen: Record, options: Record, out: Record) -> None:
    reach = options[0].reach
    for k, index in enumerate(chosen):
        cars, ego, rays = rows[index, : slots[index].count], slots[index].ego, out[k]
        for ray in range(len(rays)):
            rays[ray, DISTANCE] = rays[ray, SPEED] = reach
        for car in range(len(cars)):
            if car != ego:
                _reflect(cars[car], cars[ego], reach, rays)
        for ray in range(len(rays)):
            rays[ray, DISTANCE] /= options[0].unit
            rays[ray, SPEED] /= options[0].unit


@kernel
def _reflect(car: Record, ego: Record, reach: float, rays: Record) -> None:
    """The ray nearest to the car's centre always meets it; the others between its corners may."""
    dx, dy, width = car.x - ego.x, car.y - ego.y, math.tau / len(rays)
    if math.hypot(dx, dy) > reach:
        return
    centre = math.floor((math.atan2(dy, dx) + width / 2) / width) % len(rays)
    _read(car, ego, rays[centre], math.hypot(dx, dy) - car.half_width, centre * width)
    least, most = math.inf, -math.inf
    for forward in (-car.half_length, car.half_length):
        for right in (-car.half_width, car.half_width):
            x, y = dx + car.cos * forward - car.sin * right, dy + car.sin * forward + car.cos * right
            bearing = math.atan2(y, x) + width / 2
            least, most = min(least, bearing), max(most, bearing)
    if least < -math.pi / 2 and most > math.pi / 2:  # the car is behind, where bearings wrap around
        least, most = most, least + math.tau
    first, last = math.floor(least / width) % len(rays), math.floor(most / width) % len(rays)
    for turn in range(first, last + 1 + (0 if first < last else len(rays))):
        ray = turn % len(rays)
        _read(car, ego, rays[ray], _entry_distance(car, dx, dy, ray * width, reach), ray * width)


@inlined
def _read(car: Record, ego: Record, reading: Record, distance: float, angle: float) -> None:
    if distance <= reading[DISTANCE]:
        vx, vy = car.speed * car.cos - ego.speed * ego.cos, car.speed * car.sin - ego.speed * ego.sin
        reading[DISTANCE], reading[SPEED] = distance, vx * math.cos(angle) + vy * math.sin(angle)


@inlined
def _entry_distance(car: Record, dx: float, dy: float, angle: float, reach: float) -> float:
    """Where a ray enters the car at (dx, dy), which is negative from inside it; inf if it misses."""
    cos, sin, enters, leaves = math.cos(angle), math.sin(angle), -math.inf, math.inf
    for axis_x, axis_y, half in ((car.cos, car.sin, car.half_length), (-car.sin, car.cos, car.half_width)):
        offset, rate = dx * axis_x + dy * axis_y, cos * axis_x + sin * axis_y
        if rate == 0 and abs(offset) == half:  # it grazes a side, as after a crash from behind
            return math.inf
        one, other = (offset - half) / rate, (offset + half) / rate
        enters, leaves = max(enters, min(one, other)), min(leaves, max(one, other))
    return enters if enters <= min(leaves, reach) and leaves >= 0 else math.inf

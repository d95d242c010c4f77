"""What lies around the ego, from a table of cars. All backends look with this code."""

import math

import numpy as np

from drive_risk.sim.kernels.jit import entry, inlined, kernel
from drive_risk.sim.kernels.neighbours import pick
from drive_risk.sim.kernels.scene import PICK
from drive_risk.sim.records import NOBODY, Record

VIEW_FEATURES = (
    *("presence", "x", "y", "vx", "vy", "cos_h", "sin_h"),
    *("ahead", "right", "v_ahead", "v_right", "crashed", "target_speed", "target_offset"),
)
ROLES = LEADER, CROSSER, ONCOMER = 0, 1, 2

ALIGNED = math.cos(math.radians(45))
SAME_ROAD = 6.0  # m to either side
LEADER_RANGE = 60.0  # m
ONCOMER_RANGE = 200.0  # m
JUNCTION_RANGE = 40.0  # m from the junction's centre, the origin


@inlined
def _in_ego_frame(ego: Record, x: float, y: float) -> tuple[float, float]:
    return x * ego.cos + y * ego.sin, y * ego.cos - x * ego.sin


@kernel
def pick_in_sight(cars: Record, ego: int, sight: float, nearest: Record) -> int:
    """Fill `nearest` with the cars within `sight` of the ego, nearest first. Returns their number."""
    count = 0
    for index in range(len(cars)):
        squared = (cars[index].x - cars[ego].x) ** 2 + (cars[index].y - cars[ego].y) ** 2
        if squared <= sight * sight and index != ego:
            count = pick(nearest, count, index, squared)
    return count


@entry
def look(
    slots: Record, rows: Record, chosen: Record, sight: float, anchored: bool, scale: Record, out: Record
) -> None:
    """Fill the zeroed `out[k]` with VIEW_FEATURES / scale for the ego and the nearest cars in `sight`.

    x is measured from the ego unless the road has a landmark to be `anchored` to.
    """
    nearest = np.empty(out.shape[1] - 1, PICK)
    for k, index in enumerate(chosen):
        slot = slots[index]
        cars = rows[index, : slot.count]
        for row in range(1 + pick_in_sight(cars, slot.ego, sight, nearest)):
            car = cars[nearest[row - 1].car if row else slot.ego]
            _describe(car, cars[slot.ego], slot.facts, anchored, scale, out[k, row])


@inlined
def _describe(car: Record, ego: Record, own: Record, anchored: bool, scale: Record, row: Record) -> None:
    x, vx, vy = car.x if anchored else car.x - ego.x, car.speed * car.cos, car.speed * car.sin
    ahead, right = _in_ego_frame(ego, car.x - ego.x, car.y - ego.y)
    v_ahead, v_right = _in_ego_frame(ego, vx - ego.speed * ego.cos, vy - ego.speed * ego.sin)
    # Whether an obstacle, which is square, counts as crashed after a hit is a matter of rounding.
    crashed = 1.0 if car.crashed and car.half_length != car.half_width else 0.0
    speed, offset = (own.target_speed, own.target_offset) if car.is_ego else (0.0, 0.0)
    values = (1.0, x, car.y, vx, vy, car.cos, car.sin, ahead, right, v_ahead, v_right, crashed, speed, offset)
    for column in range(len(values)):
        row[column] = values[column] / scale[column]


@entry
def cast_roles(slots: Record, rows: Record, chosen: Record, out: Record) -> None:
    """`out[k, role]` becomes the nearest intact car that fits the role, or NOBODY."""
    for k in range(len(chosen)):
        slot = slots[chosen[k]]
        cars = rows[chosen[k], : slot.count]
        ego = cars[slot.ego]
        for role in range(len(ROLES)):
            out[k, role], least = NOBODY, math.inf
            for index in range(len(cars)):
                car = cars[index]
                squared = (car.x - ego.x) ** 2 + (car.y - ego.y) ** 2
                if squared < least and not (car.is_ego or car.crashed) and _fits(role, ego, car):
                    out[k, role], least = index, squared


@inlined
def _fits(role: int, ego: Record, car: Record) -> bool:
    ahead, right = _in_ego_frame(ego, car.x - ego.x, car.y - ego.y)
    alignment = ego.cos * car.cos + ego.sin * car.sin
    if role == LEADER:
        return alignment > ALIGNED and 0 < ahead < LEADER_RANGE and abs(right) < SAME_ROAD
    if role == ONCOMER:
        return alignment < -ALIGNED and 0 < ahead < ONCOMER_RANGE and abs(right) < SAME_ROAD
    approaching = car.x * car.cos + car.y * car.sin < 0
    near_junction = max(ego.x**2 + ego.y**2, car.x**2 + car.y**2) < JUNCTION_RANGE**2
    return alignment <= ALIGNED and approaching and near_junction

"""highway-env's Kinematics observation."""

import numpy as np

from drive_risk.sim.kernels.draws import random_interval
from drive_risk.sim.kernels.features import FEATURES, features_of
from drive_risk.sim.kernels.geometry import along, clip
from drive_risk.sim.kernels.jit import entry, inlined
from drive_risk.sim.kernels.neighbours import pick
from drive_risk.sim.kernels.scene import PICK
from drive_risk.sim.kernels.vehicle import OBSTACLE
from drive_risk.sim.records import Record, record

COLUMN = record(feature="u2", low="f8", scale="f8", scaled="?")
KINEMATICS = record(
    columns=(COLUMN, len(FEATURES)),
    reach="f8",  # m
    absolute="?",
    sorted="?",
    shuffled="?",
    clip="?",
    see_behind="?",
    obstacles="?",
    intentions="?",
    details="?",
)


@entry
def kinematics(
    scenes: Record, slots: Record, rows: Record, chosen: Record, options: Record, out: Record
) -> None:
    nearest = np.empty(out.shape[1] - 1, PICK)
    for k, index in enumerate(chosen):
        slot = slots[index]
        _kinematics(scenes[0], slot, rows[index, : slot.count], options[0], out[k], nearest)


@inlined
def _kinematics(
    scene: Record, slot: Record, cars: Record, options: Record, rows: Record, nearest: Record
) -> None:
    """The ego, then the cars nearest to it along its lane. Unsorted, obstacles come last."""
    ego, count = cars[slot.ego], 0
    for index in range(len(cars)):
        car = cars[index]
        if (car.x - ego.x) ** 2 + (car.y - ego.y) ** 2 < options.reach**2 and index != slot.ego:
            ahead, fixed = along(scene, ego.lane, car) - ego.s, car.kind == OBSTACLE
            in_front = ahead > -4 * ego.half_length
            if (in_front and options.obstacles) if fixed else (in_front or options.see_behind):
                count = pick(nearest, count, index, abs(ahead) if options.sorted else 1.0 * fixed)
    for row in range(count + 1):
        car = cars[nearest[row - 1].car] if row else ego
        relative, intent = row > 0 and not options.absolute, row == 0 or options.intentions
        features = features_of(scene, car, ego, relative, options.details, intent)
        for index in range(rows.shape[1]):
            column = options.columns[index]
            value = features[column.feature]
            if column.scaled:
                value = (value - column.low) * column.scale - 1
                if options.clip and abs(value) > 1:
                    value = clip(value, -1.0, 1.0)
            rows[row, index] = value
    if options.shuffled:
        for row in range(len(rows) - 1, 1, -1):
            partner = 1 + np.int64(random_interval(slot.stream, row - 1))
            for index in range(rows.shape[1]):
                rows[row, index], rows[partner, index] = rows[partner, index], rows[row, index]

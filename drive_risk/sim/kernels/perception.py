"""The cars as imperfect sensors report them: late, displaced, or not at all. All backends use this code.

An episode's latency is fixed, so one frame of each step is ever reported. `past[slot]` is a ring of those
frames' CARs, whose spare places have no length.
"""

import math

from drive_risk.sim.kernels.draws import normal, unit
from drive_risk.sim.kernels.jit import entry, inlined, kernel, per_slot
from drive_risk.sim.kernels.locating import locate
from drive_risk.sim.kernels.vehicle import KINEMATIC, OBSTACLE
from drive_risk.sim.records import Record


@inlined
def copy_car(source: Record, copy: Record, seconds: float) -> None:
    """The copy is where the car will be after `seconds`, at its present velocity."""
    way = source.speed * seconds
    copy.x, copy.y = source.x + way * source.cos, source.y + way * source.sin
    copy.heading, copy.cos, copy.sin, copy.speed = source.heading, source.cos, source.sin, source.speed
    copy.half_length, copy.half_width = source.half_length, source.half_width
    copy.is_ego, copy.crashed = source.is_ego, source.crashed


@kernel
def remember(slot: Record, cars: Record, ring: Record, step: int, seconds: float) -> None:
    """Keep the cars, `seconds` later, as the reported frame of `step`."""
    still = ring[step % (slot.sensing.steps_late + 1)]
    for index in range(len(still)):
        if index < len(cars):
            copy_car(cars[index], still[index], seconds)
        else:
            still[index].half_length = 0


@entry
def remember_frame(slots: Record, index: int, cars: Record, past: Record) -> None:
    remember(slots[index], cars, past[index], slots[index].steps, slots[index].sensing.lead)


@entry
def invent_past(slots: Record, rows: Record, chosen: Record, past: Record, step_seconds: float) -> None:
    """Before its first frame, every car is taken to have had the velocity that it has there."""
    for index in chosen:
        slot = slots[index]
        for ago in range(slot.sensing.steps_late + 1):
            seconds = (slot.sensing.steps_late - ago) * step_seconds - slot.sensing.latency
            remember(slot, rows[index, : slot.count], past[index], slot.steps - ago, seconds)


@entry
def perceive(slots: Record, seen: Record, rows: Record, past: Record, sources: Record) -> None:
    """Fill `seen[k]` with the true ego of `rows[sources[k]]`, then the cars that its sensors report.

    `slots[k]` is a copy of that source's, whose stream gives the errors.
    """
    for k, source in enumerate(sources):
        slot, count = slots[k], 1
        sensing, stream = slot.sensing, slot.stream
        seen[k, 0] = rows[source, slot.ego]
        for car in past[source, (slot.steps + 1) % (sensing.steps_late + 1)]:
            if car.half_length == 0 or car.is_ego or unit(stream) < sensing.dropout:
                continue
            report, count = seen[k, count], count + 1
            copy_car(car, report, 0.0)
            report.x += sensing.position_noise * normal(stream)
            report.y += sensing.position_noise * normal(stream)
            error = sensing.speed_noise * normal(stream)
            if car.half_length != car.half_width:  # an obstacle, which is square, has no speed to get wrong
                report.speed += error
        slot.count, slot.ego, slot.ranked = count, 0, False


@kernel
def place_report(scene: Record, car: Record) -> None:
    """Give a reported VEHICLE what follows from its pose."""
    car.kind = OBSTACLE if car.half_length == car.half_width else KINEMATIC
    car.diagonal = 2 * math.hypot(car.half_length, car.half_width)
    locate(scene, car)
    car.target_lane = car.lane


@per_slot
def place_reports(scene: Record, slot: Record, row: Record) -> None:
    for car in row[1 : slot.count]:
        place_report(scene, car)

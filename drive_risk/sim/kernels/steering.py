"""How a car tracks its target lane."""

import math

from drive_risk.sim.kernels.geometry import arcsine, away_from_zero, beside, clip, heading_at, wrap
from drive_risk.sim.kernels.jit import inlined, kernel, seldom
from drive_risk.sim.records import Record

MAX_APPROACH_SINE = math.sin(math.pi / 4)  # of the angle at which a car heads for its lane


@inlined
def steer(scene: Record, car: Record, s: float) -> None:
    """Two proportional loops: the lateral error sets a heading, and the heading error a slip angle."""
    habits, lateral = car.habits, beside(scene, car.target_lane, car)
    lane = scene.lanes[car.target_lane]
    lane_heading = heading_at(lane, s + car.speed * habits.look_ahead) if lane.curved else lane.heading
    if lateral == 0 and lane_heading == car.heading:
        car.slip = 0.0
        return
    pace = 1 / away_from_zero(car.speed)
    if seldom(habits.linear):
        slip = _linear_slip(car, lane_heading, lateral, pace)
    else:
        approach = arcsine(clip(-habits.lateral_gain * lateral * pace, -MAX_APPROACH_SINE, MAX_APPROACH_SINE))
        slip = car.half_length * pace * (habits.heading_gain * wrap(lane_heading + approach - car.heading))
    car.slip = clip(slip, -habits.max_slip, habits.max_slip)


@kernel
def _linear_slip(car: Record, lane_heading: float, lateral: float, pace: float) -> float:
    """A linear driver turns the wheels in proportion to both errors."""
    turn = (
        car.habits.heading_gain * wrap(lane_heading - car.heading) - car.habits.lateral_gain * lateral * pace
    )
    angle = clip(2 * car.half_length * pace * turn, -math.pi / 2, math.pi / 2)
    return math.sin(math.atan(math.tan(angle) / 2))

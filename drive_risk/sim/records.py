"""The records that all backends hand upward. Units are metres, seconds and radians."""

from typing import Any

import numpy as np

# A row of a structured array. numba reads its fields as attributes, which no static type can express.
Record = Any

CAR_LENGTH = 5.0
CAR_WIDTH = 2.0
NOBODY = -1
DEFAULT_LIMIT = 20.0  # m/s that count as open to the ego on a lane without a speed limit


def record(**fields: Any) -> np.dtype:
    """An aligned structured dtype, from `name=dtype` or `name=(dtype, shape)`."""
    return np.dtype(list(fields.items()), align=True)


CAR = record(
    x="f8",
    y="f8",
    heading="f8",
    cos="f8",
    sin="f8",
    speed="f8",
    half_length="f4",
    half_width="f4",
    is_ego="?",
    crashed="?",
    wreck="?",  # had crashed before this frame's collisions
    doomed="?",  # will hit another car during the next frame
)

NO_PAST = np.zeros((0, 0, 0), CAR)

COLLISION_KINDS = (
    "none",
    "ran into a car",
    "hit from behind",
    "crossing",
    "head-on",
    "side-swipe",
    "hit a wreck",
)

FACTS = record(
    x="f8",
    y="f8",
    heading="f8",
    speed="f8",
    distance="f8",  # driven in this episode
    progress="f8",  # made in the lanes' direction; driving against it subtracts
    step_progress="f8",  # the part of it that the latest step made
    earlier_progress="f8",  # its value when the step under way began
    open_distance="f8",  # the progress of always driving as fast as the limit and the car ahead allowed
    lead_speed="f8",  # of the slowest car in the ego's way, in the ego's direction; inf if there is none
    ttc="f8",  # until the first contact if every car kept its velocity; inf if there is none
    braking="f8",  # hardest deceleration of this step, before any contact
    impact_speed="f8",  # relative to the other car, at the first contact
    crash_x="f8",
    crash_y="f8",
    target_speed="f8",
    target_offset="f8",  # of the target lane's centre line, to the ego's right
    road_term="f8",  # what else the road's own reward needs; only the engine fills it in
    lane="i2",  # counted from the left
    target_lane="i2",
    lanes="i2",  # side by side where the ego is
    speed_index="i2",  # of target_speed among the action's target speeds
    other_crashes="i2",  # cars that crashed without the ego
    contact="i1",  # kind of the first contact, which is foreseen one frame before the crash
    collision_kind="i1",  # index into COLLISION_KINDS; 0 until the ego has crashed
    crashed="?",
    on_road="?",  # highway-env's own: on the closest lane, at the end of this step
    left_road="?",  # the ego's centre has been outside every lane, in any frame before a contact
    at_exit="?",  # has left the junction, by any road
    arrived="?",  # has reached the goal
)

TRAFFIC = record(time_gap="f8", acceleration="f8", speed="f8", politeness="f8", arrival_rate="f8")

# An order to one car: ignore the others and aim for `speed` at `rate` m/s², for `frames` frames.
FORCE = record(speed="f8", rate="f8", frames="i4", car="i4")

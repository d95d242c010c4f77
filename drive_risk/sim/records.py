"""The records that both backends hand upward. Units are metres, seconds and radians."""

from typing import Any

import numpy as np

# A row of a structured array. numba reads its fields as attributes, which no static type can express.
Record = Any

CAR_LENGTH = 5.0
CAR_WIDTH = 2.0
NOBODY = -1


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
    # The rest is the compiled backend's own state.
    yielding="?",
    lane="u2",  # the closest lane
    target_lane="u2",
    route="i2",  # row of the route table, or NOBODY
    route_leg="u2",  # lanes of the route already left behind
    rank="u2",  # place in the order by x
    ranked="u2",  # cars[k].ranked is the car whose rank is k
    picked="u2",  # cars[k].picked is the car in row k + 1 of the observation being built
    leader="i2",  # the car ahead on the closest lane, or NOBODY
    asked_lane="i2",  # the other lane on which the car's position was last asked for
    hit_by="i2",
    on_lanes="i8",  # a bit for each lane that the car overlaps
    s="f8",  # along the closest lane
    asked_s="f8",  # along asked_lane, kept until the next move
    lateral="f8",  # to the right of its centre line
    target_speed="f8",
    exponent="f8",  # of the driver model's free-road term
    anchor="f8",  # a recent ratio of speed to desired speed, ...
    anchor_power="f8",  # ... raised to (exponent - 4)
    timer="f8",  # since the driver last considered a lane change
    slip="f8",  # sine of the commanded slip angle
    acceleration="f8",
    push_x="f8",  # displacement by the coming impact
    push_y="f8",
    nearness="f8",  # sort key of the observation being built
    forced_speed="f8",  # what a disturbance makes the driver aim for, ...
    forced_rate="f8",  # ... how hard, ...
    forced_frames="i4",  # ... and for how much longer
)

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
    open_distance="f8",  # the progress of always driving as fast as the limit and the car ahead allowed
    lead_speed="f8",  # of the slowest car in the ego's way, in the ego's direction; inf if there is none
    ttc="f8",  # until the first contact if every car kept its velocity; inf if there is none
    braking="f8",  # hardest deceleration of this step, before any contact
    impact_speed="f8",  # relative to the other car, at the first contact
    crash_x="f8",
    crash_y="f8",
    target_speed="f8",
    target_offset="f8",  # of the target lane's centre line, to the ego's right
    target_lane="i2",  # counted from the left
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

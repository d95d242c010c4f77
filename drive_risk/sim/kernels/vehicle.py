"""The engine's record of a car, and the kinds of car."""

from drive_risk.sim.records import CAR, record

MAX_ROUTE_LANES = 16
MAX_SPEEDS = 64
TOP_SPEED = 40.0  # m/s, either way, unless a car has limits of its own

# How a car is driven. Those up to MDP have a target lane and a target speed.
IDM = 0  # IDMVehicle: chooses its own acceleration and lane
CONTROLLED = 1  # ControlledVehicle: tracks its targets, and gives way on a regulated road
MDP = 2  # MDPVehicle: tracks the targets that meta-actions set
KINEMATIC = 3  # Vehicle: holds a steering angle and an acceleration
DYNAMIC = 4  # BicycleVehicle: the same, on tyres that slip
OBSTACLE = 5  # Obstacle: never moves

# What the action type makes of the ego.
CONTROLS = record(
    target_speeds=("f8", MAX_SPEEDS),
    speed_count="i8",
    top_speed="f8",  # that progress is measured against
    min_speed="f8",
    max_speed="f8",
    kind="u1",
)

# The constants of a car's controller and, from `acceleration` on, of its driver.
HABITS = record(
    speed_gain="f8",  # 1/s
    lateral_gain="f8",  # 1/s; 1/s² for a linear driver
    heading_gain="f8",  # 1/s
    look_ahead="f8",  # s
    acceleration="f8",  # m/s², comfortable
    max_acceleration="f8",  # m/s², either way
    jam_gap="f8",  # m between the centres of standing cars
    time_gap="f8",  # s
    politeness="f8",
    least_gain="f8",  # m/s² that a lane change must bring, ...
    max_imposed_braking="f8",  # ... and may ask of the new follower
    interval="f8",  # s between thoughts of one
    closing_weight="f8",  # 1 / (2 sqrt(comfortable acceleration * comfortable braking))
    max_slip="f8",  # sine of the slip angle with the wheels fully turned
    closing_gain="f8",  # 1/s, of a linear driver, ...
    gap_gain="f8",  # ... and 1/s²
    linear="?",  # LinearVehicle: reacts in proportion to its errors
)

# The driver that a compiled road gives to its cars, and the ranges [low, high] that it randomises within.
DRIVERS = record(
    habits=HABITS,
    braking="f8",  # m/s², comfortable
    exponent="f8",
    exponents=("f8", 2),
    speed_gains=("f8", (2, 3)),  # of a linear driver: for speed, closing and gap, ...
    steering_gains=("f8", (2, 2)),  # ... and for heading and lateral error
)

_ROUTE = {
    "route": ("u1", MAX_ROUTE_LANES),  # a lane of each road
    "route_length": "u1",
    "route_leg": "u1",  # roads of the route already left behind
    "any_lane": "u2",  # a bit for each leg on which any lane will do; it then holds the road's first
}
ROUTE = record(**_ROUTE)

# What follows from the poses, for anyone who sees them.
PLACE = {
    "s": "f8",  # along the closest lane
    "lateral": "f8",  # to the right of its centre line
    "push_x": "f8",  # displacement by the coming impact
    "push_y": "f8",
    "diagonal": "f8",
    "on_lanes": "i8",  # a bit for each lane that the car overlaps
    "lane": "u2",  # the closest lane
    "kind": "u1",
}

# What nobody outside the car can see.
DRIVER = {
    "target_lane": "u2",
    **_ROUTE,
    "changes_lanes": "?",
    "yielding": "?",
    "unchecked": "?",  # collides only with cars that are checked
    "intangible": "?",  # collides with nothing
    "speed_index": "u1",  # of an MDP car's target speed
    "target_speed": "f8",
    "exponent": "f8",  # of the driver model's free-road term
    "timer": "f8",  # since the driver last considered a lane change
    "slip": "f8",  # sine of the commanded slip angle
    "acceleration": "f8",
    "steering": "f8",  # of a DYNAMIC car, which has no use for `slip`, ...
    "lateral_speed": "f8",
    "yaw_rate": "f8",  # ... and these two more states
    "min_speed": "f8",
    "max_speed": "f8",
    "forced_speed": "f8",  # what a disturbance makes the driver aim for, ...
    "forced_rate": "f8",  # ... how hard, ...
    "forced_frames": "i4",  # ... and for how much longer
    "habits": HABITS,
}

# What only saves computing something again.
CACHE = record(
    rank="u2",  # place in the order by x
    ranked="u2",  # cars[k].cache.ranked is the car whose rank is k
    leader="i2",  # the car ahead on the closest lane, or NOBODY
    hit_by="i2",
    tag="u2",  # 0 on a new car; whoever follows cars as they come and go may number them
    asked_lane="i2",  # the other lane on which the car's position was last asked for, ...
    asked_s="f8",  # ... and the answer, until the next move
    anchor="f8",  # a recent ratio of speed to desired speed, ...
    anchor_power="f8",  # ... raised to (exponent - 4)
)

# With CAR's fields at the front, numba would take a VEHICLE for a CAR.
VEHICLE = record(cache=CACHE, **{name: CAR[name] for name in CAR.names or ()}, **PLACE, **DRIVER)

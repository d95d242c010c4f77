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

# What follows from the poses, for anyone who sees them.
PLACE = {
    "s": "f8",  # along the closest lane
    "lateral": "f8",  # to the right of its centre line
    "push_x": "f8",  # displacement by the coming impact
    "push_y": "f8",
    "on_lanes": "i8",  # a bit for each lane that the car overlaps
    "lane": "u2",  # the closest lane
    "kind": "u1",
}

# What nobody outside the car can see.
DRIVER = {
    "target_lane": "u2",
    "route": ("u1", MAX_ROUTE_LANES),
    "route_length": "u1",
    "route_leg": "u1",  # lanes of the route already left behind
    "changes_lanes": "?",
    "yielding": "?",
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
}

# What only saves computing something again.
CACHE = record(
    rank="u2",  # place in the order by x
    ranked="u2",  # cars[k].cache.ranked is the car whose rank is k
    leader="i2",  # the car ahead on the closest lane, or NOBODY
    hit_by="i2",
    asked_lane="i2",  # the other lane on which the car's position was last asked for, ...
    asked_s="f8",  # ... and the answer, until the next move
    anchor="f8",  # a recent ratio of speed to desired speed, ...
    anchor_power="f8",  # ... raised to (exponent - 4)
)

# With CAR's fields at the front, numba would take a VEHICLE for a CAR.
VEHICLE = record(cache=CACHE, **{name: CAR[name] for name in CAR.names or ()}, **PLACE, **DRIVER)

"""The engine's tables. All slots share a `SCENE`; an episode is a `SLOT` with a row of `VEHICLE`s."""

from drive_risk.sim.records import CAR, FACTS, TRAFFIC, record

MAX_LANES = 63  # a bit each in `VEHICLE.on_lanes`
MAX_LINKS = 8
MAX_ROUTE_LANES = 16
MAX_SPEEDS = 64

KINEMATICS_FEATURES = (
    *("presence", "x", "y", "vx", "vy", "heading", "cos_h", "sin_h"),
    *("cos_d", "sin_d", "long_off", "lat_off", "ang_off"),
)

LANE_MARGIN = 1.0  # m beyond a lane's edge within which a car still counts as a neighbour on it
LANE_OVERHANG = 5.0  # m beyond a lane's ends, likewise
GRID_CELLS = 512  # per axis, of the lookup from positions to lanes

LANE = record(
    x="f8",  # start of a straight lane, centre of an arc
    y="f8",
    cos="f8",  # of the heading at the start
    sin="f8",
    heading="f8",
    length="f8",
    half_width="f8",
    speed_limit="f8",
    radius="f8",  # 0 on a straight lane
    turn="f8",  # 1 where the heading grows along the arc, -1 where it falls
    curvature="f8",
    phase="f8",  # angle of the arc's start, seen from its centre
    middle_cos="f8",  # direction of the arc's middle, likewise
    middle_sin="f8",
    sector_cos="f8",  # of the angle from there within which a car can overlap the arc
    searched="i8",  # bits of `links`
    feeders="i8",  # a bit for each lane of this road, and of the roads that lead to it
    link_offsets=("f8", MAX_LINKS),
    links=("u2", MAX_LINKS),  # where drivers on this lane look for neighbours, itself first
    link_count="i2",
    successors=("u2", MAX_LINKS),
    successor_count="i2",
    position="i2",  # among the lanes side by side, from the left
    abreast="i2",  # how many those are
    priority="i2",
)

# cells[int((position - start) * scale)]: a bit for each lane that a car there might overlap
GRID_AXIS = record(start="f8", scale="f8", cells=("i8", GRID_CELLS))

COLUMN = record(feature="u2", low="f8", scale="f8", scaled="?")

KINEMATICS = record(
    columns=(COLUMN, len(KINEMATICS_FEATURES)),
    absolute="?",
    sorted="?",
    shuffled="?",
    clip="?",
    see_behind="?",
    intentions="?",
    details="?",  # some column needs a destination or a lane angle
)

SCENE = record(
    lanes=(LANE, MAX_LANES),
    lane_count="i8",
    grid_x=GRID_AXIS,
    grid_y=GRID_AXIS,
    kinematics=KINEMATICS,
    target_speeds=("f8", MAX_SPEEDS),
    speed_count="i8",
    dt="f8",
    step_seconds="f8",
    rule_period="i8",  # frames between right-of-way checks; 0 for none
    jam_gap="f8",  # m between the centres of standing cars
    comfortable_braking="f8",  # m/s², positive
    parallel="?",  # on every lane s is x, and drivers look at no other lane
    ego_collisions_only="?",
)

# NumPy's PCG64: a state and an increment of 128 bits each, and the unused half of the last 64 bits drawn.
STREAM = record(high="u8", low="u8", increment_high="u8", increment_low="u8", spare="u4", has_spare="?")

SLOT = record(
    facts=FACTS,  # after the latest reset or step
    traffic=TRAFFIC,
    stream=STREAM,  # of the traffic's draws
    key="u8",  # of the draws above the traffic: its parameters, and disturbances
    steps="i8",
    count="i8",  # of cars
    ego="i8",
    frame="i8",  # since the last right-of-way check
    speed_index="i8",
    closing_weight="f8",  # a cache: 1 / (2 sqrt(acceleration * braking)), of the driver model
    ranked="?",  # the cars' cached order by x holds; false once some have come or gone
)

# What follows from the poses, for anyone who sees them.
PLACE = {
    "s": "f8",  # along the closest lane
    "lateral": "f8",  # to the right of its centre line
    "push_x": "f8",  # displacement by the coming impact
    "push_y": "f8",
    "on_lanes": "i8",  # a bit for each lane that the car overlaps
    "lane": "u2",  # the closest lane
}

# What nobody outside the car can see.
DRIVER = {
    "target_lane": "u2",
    "route": ("u1", MAX_ROUTE_LANES),
    "route_length": "u1",
    "route_leg": "u1",  # lanes of the route already left behind
    "changes_lanes": "?",
    "yielding": "?",
    "target_speed": "f8",
    "exponent": "f8",  # of the driver model's free-road term
    "timer": "f8",  # since the driver last considered a lane change
    "slip": "f8",  # sine of the commanded slip angle
    "acceleration": "f8",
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

# Scratch space, which an entry allocates for one call.
PICK = record(car="i8", nearness="f8")
PATH_POINTS = 11
PATH_INTERVAL = 0.25  # s
PATH = record(
    x=("f8", PATH_POINTS),
    y=("f8", PATH_POINTS),
    cos=("f8", PATH_POINTS),
    sin=("f8", PATH_POINTS),
    x_min="f8",
    x_max="f8",
    y_min="f8",
    y_max="f8",
)

"""The engine's tables. All slots share a `SCENE`; an episode is a `SLOT` with a row of `VEHICLE`s."""

from drive_risk.sim.kernels.vehicle import CONTROLS, DRIVERS, HABITS, VEHICLE
from drive_risk.sim.records import FACTS, TRAFFIC, record

MAX_LANES = 63  # a bit each in `VEHICLE.on_lanes`
MAX_LINKS = 8

LANE_MARGIN = 1.0  # m beyond a lane's edge within which a car still counts as a neighbour on it
LANE_OVERHANG = 5.0  # m beyond a lane's ends, likewise
GRID_CELLS = 512  # per axis, of the lookup from positions to lanes

LANE = record(
    x="f8",  # start of a straight lane or of a sine lane's axis, centre of an arc
    y="f8",
    cos="f8",  # of the heading at the start, or of the axis
    sin="f8",
    heading="f8",
    length="f8",
    half_width="f8",
    speed_limit="f8",  # inf if there is none
    radius="f8",  # 0 unless it is an arc
    turn="f8",  # 1 where the heading grows along the arc, -1 where it falls
    curvature="f8",
    phase="f8",  # angle of the arc's start, seen from its centre; or of the sine there
    amplitude="f8",  # 0 unless it is a sine lane
    pulsation="f8",  # rad/m
    middle_cos="f8",  # direction of the arc's middle, seen from its centre
    middle_sin="f8",
    sector_cos="f8",  # of the angle from there within which a car can overlap the arc
    searched="i8",  # bits of `links`
    feeders="i8",  # a bit for each lane of this road, and of the roads that lead to it
    successors="i8",  # a bit for each lane that a car may go on to
    link_offsets=("f8", MAX_LINKS),
    links=("u2", MAX_LINKS),  # where drivers on this lane look for neighbours, itself first
    road="i2",  # the first of the lanes side by side
    origin="i2",  # the nodes that it joins
    end="i2",
    position="i2",  # among the lanes side by side, from the left
    abreast="i2",  # how many those are
    priority="i2",
    curved="?",
    forbidden="?",  # to change into
)

# cells[int((position - start) * scale)]: a bit for each lane that a car there might overlap
GRID_AXIS = record(start="f8", scale="f8", cells=("i8", GRID_CELLS))

SCENE = record(
    lanes=(LANE, MAX_LANES),
    lane_count="i8",
    grid_x=GRID_AXIS,
    grid_y=GRID_AXIS,
    controls=CONTROLS,
    dt="f8",
    step_seconds="f8",
    rule_period="i8",  # frames between right-of-way checks; 0 for none
    drivers=DRIVERS,
    ego_habits=HABITS,
    clearance="f8",  # the least distance of a car from a lane that it does not overlap
    parallel="?",  # on every lane s is x, and drivers look at no other lane
    ego_collisions_only="?",
    strict="?",  # the episode ends where the ego is off its closest lane, even if it is on another
)

# NumPy's PCG64: a state and an increment of 128 bits each, and the unused half of the last 64 bits drawn.
STREAM = record(high="u8", low="u8", increment_high="u8", increment_low="u8", spare="u4", has_spare="?")

SENSING = record(
    position_noise="f8",  # m, the standard deviation along each axis
    speed_noise="f8",  # m/s
    dropout="f8",
    latency="f8",  # s, which is that of a frame ...
    steps_late="i4",
    frames_late="i4",
    lead="f8",  # ... less these s, through which its cars keep their velocity
)

SLOT = record(
    facts=FACTS,  # after the latest reset or step
    traffic=TRAFFIC,
    sensing=SENSING,
    stream=STREAM,  # of the traffic's draws
    key="u8",  # of the draws above the traffic: its parameters, disturbances and sensing
    steps="i8",
    count="i8",  # of cars
    ego="i8",
    frame="i8",  # since the last right-of-way check
    diagonal="f8",  # a cache: the longest of any car
    ranked="?",  # the cars' order by x and that cache hold; false once some have come or gone
)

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
    ghost=(VEHICLE, 1),  # a copy of the car, to be moved ahead
)

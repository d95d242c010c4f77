"""The engine's tables: one `SCENE` for what all slots share, and a `SLOT` for each episode in progress."""

from drive_risk.sim.records import TRAFFIC, record

MAX_LANES = 63  # a bit each in `CAR.on_lanes`
MAX_LINKS = 8
MAX_ROUTE_LANES = 8
MAX_SPEEDS = 64
CORNERS = 4

HIGHWAY, INTERSECTION, TWO_WAY, OVERTAKING = range(4)
NO_OBSERVATION, KINEMATICS, TTC_GRID = range(3)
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
    link_offsets=("f8", MAX_LINKS),
    links=("u2", MAX_LINKS),  # where drivers on this lane look for neighbours, itself first
    link_count="i2",
    successors=("u2", MAX_LINKS),
    successor_count="i2",
    position="i2",  # among the lanes side by side, from the left
    abreast="i2",  # how many those are
    priority="i2",
    is_exit="?",
    is_goal="?",
)

# cells[int((position - start) * scale)]: a bit for each lane that a car there might overlap
GRID_AXIS = record(start="f8", scale="f8", cells=("i8", GRID_CELLS))

ROUTE = record(
    end_x="f8",
    end_y="f8",
    # connected[leg, a]: a bit for each lane on the way of an ego that is on lane a, at that leg
    connected=("i8", (MAX_ROUTE_LANES + 1, MAX_LANES)),
    lanes=("u2", MAX_ROUTE_LANES),
    length="i2",
)

COLUMN = record(feature="u2", low="f8", scale="f8", scaled="?")

OBSERVATION = record(
    kind="i8",
    columns=(COLUMN, len(KINEMATICS_FEATURES)),
    column_count="i8",
    rows="i8",
    cells="i8",  # time steps of the time-to-collision grid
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
    routes=(ROUTE, CORNERS * CORNERS),  # from corner a to corner b in row a * CORNERS + b
    entries=("u2", CORNERS),  # the lane by which cars enter from each corner
    connected=("i8", MAX_LANES),  # as in ROUTE, for an ego without a route
    observation=OBSERVATION,
    target_speeds=("f8", MAX_SPEEDS),
    speed_count="i8",
    layout="i8",
    dt="f8",
    step_seconds="f8",
    frames="i8",  # per step
    frequency="i8",  # frames per second
    rule_period="i8",  # frames between right-of-way checks; 0 for none
    jam_gap="f8",  # m between the centres of standing cars
    comfortable_braking="f8",  # m/s², positive
    parallel="?",  # on every lane s is x, and drivers look at no other lane
    ego_collisions_only="?",
    vehicles="i8",  # other cars placed at the start
    ego_lane="i8",  # NOBODY draws one
    destination="i8",  # a corner; NOBODY draws one
    ego_spacing="f8",
    density="f8",
    spawn_probability="f8",
    oncoming_gap="f8",
)

SLOT = record(
    traffic=TRAFFIC,
    closing_weight="f8",  # 1 / (2 sqrt(acceleration * braking)), of the driver model
    stream="u8",  # address of the slot's NumPy bit generator
    count="i8",
    ego="i8",
    frame="i8",
    speed_index="i8",
    lane_leaders=("i2", MAX_LANES),  # scratch space
)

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

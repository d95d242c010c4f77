"""How long the ego stays clear of the cars at a roundabout, and the driver who goes by that.

Points are complex numbers. The ego's columns are `[n, 1]`, and the points of a `path` a metre apart.
"""

from itertools import product

import numpy as np

from drive_risk.sim.roads.cockpit import Cockpit
from drive_risk.sim.roads.road import Columns

RADIUS = 24.0  # m, of the outer lane's centre line
EDGE = RADIUS + 2
ENTRY_ANGLE = np.radians(20)  # past its road's axis, where a car joins the ring
INTERVAL = 0.25  # s
TIMES = np.arange(1, 17) * INTERVAL
PLANS = np.array(list(product((1, 0, -1), (1, 0, -1))))  # notches of speed: now, and each second after
SPEED_LAG = 0.6  # s that the ego takes to follow its target speed, ...
SETTLING = 4.0  # ... and m to return to its path

# Of the other cars:
BRAKING, SPEEDING_UP = 3.0, 1.0  # m/s² that they may use
TIME_GAP = 0.2  # s that they may be early or late
AHEAD, ASIDE = 6.5, 3.0  # m from the ego's centre to theirs, ...
ASIDE_ON_RING = 4.8  # ... and where they may cross its lane
MOVING = 2.0  # m/s

FREE = 100.0  # the score of a plan on which no car comes near, before the metres that it gains
LEAST_GAIN = 10.0  # m that the other lane must bring


def place_on(path: np.ndarray, ego: Columns) -> np.ndarray:
    """How many metres along the path each ego is."""
    return np.abs(ego["x"] + 1j * ego["y"] - path).argmin(-1)[:, None]


def free_times(
    ego: Columns, cars: Columns, path: np.ndarray, speeds: np.ndarray, gap: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each of PLANS, `[n, plans]`: the seconds until another car comes near, and the metres driven."""
    start, driven, here = place_on(path, ego), _driven(ego, speeds), ego["x"] + 1j * ego["y"]
    marks = np.minimum(np.rint(start[..., None] + driven).astype(int), len(path) - 2)
    own = path[marks] + (here - path[start])[..., None] * np.exp(-driven / SETTLING)
    own, turn = own.astype(np.complex64)[:, :, None], np.diff(path).conj()[marks][:, :, None]
    following = (cars["ahead"] < -2) & (np.abs(here) < EDGE) & (np.hypot(cars["x"], cars["y"]) < EDGE)
    counted, near = (cars["presence"] > 0) & ~following, np.zeros(driven.shape, bool)
    moving = (np.hypot(cars["vx"], cars["vy"]) > MOVING) & (cars["crashed"] == 0)
    for car in np.flatnonzero(counted.any(0)):
        rows = counted[:, car]
        places = _forecast({name: column[rows, car, None, None] for name, column in cars.items()}, gap)
        apart = (places.astype(np.complex64)[:, None] - own[rows]) * turn[rows]
        aside = np.where(
            moving[rows, car, None, None, None] & (np.abs(own[rows]) < EDGE), ASIDE_ON_RING, ASIDE
        )
        near[rows] |= ((np.abs(apart.real) < AHEAD) & (np.abs(apart.imag) < aside)).any(2)
    return np.where(near, TIMES, np.inf).min(-1), driven[..., -1]


def accept_gaps(cockpit: Cockpit) -> np.ndarray:
    """Begin the quickest plan on which no car comes near; failing that, the one that is free longest."""
    ego, speeds = {name: values[:, None] for name, values in cockpit.ego.items()}, cockpit.speeds
    scores = []
    for path in cockpit.road.paths:
        free, driven = free_times(ego, cockpit.cars, path, speeds, cockpit.gap)
        scores.append(np.where(np.isinf(free), FREE + driven, free - driven / 1000))
    offset = ego["target_offset"]
    wanted = np.hypot(ego["x"] - ego["sin_h"] * offset, ego["y"] + ego["cos_h"] * offset)[:, 0]
    inside = wanted < RADIUS - 2
    own, other = np.where(inside[:, None], scores, scores[::-1])
    notch = np.abs(cockpit.speed[:, None] - speeds).argmin(1) + PLANS[own.argmax(1), 0]
    actions = cockpit.stay_below(speeds[np.clip(notch, 0, len(speeds) - 1)])
    gain = other[:, PLANS[:, 0] == 0].max(1) - np.maximum(own.max(1), FREE)
    turn = np.where(inside, cockpit.action["LANE_RIGHT"], cockpit.action["LANE_LEFT"])
    return np.where((wanted < RADIUS + 0.5) & (gain > LEAST_GAIN), turn, actions)


def _driven(ego: Columns, speeds: np.ndarray) -> np.ndarray:
    """The ego's metres on each of PLANS, `[n, plans, times]`."""
    speed, paces = np.hypot(ego["vx"], ego["vy"]), []
    notch = np.abs(speed - speeds).argmin(1)[:, None] + PLANS[:, 0]
    for time in TIMES - INTERVAL:
        notch = np.clip(notch + PLANS[:, 1] * (time >= 1 and time % 1 == 0), 0, len(speeds) - 1)
        before, speed = speed, speeds[notch] + (speed - speeds[notch]) * np.exp(-INTERVAL / SPEED_LAG)
        paces.append((before + speed) / 2)
    return np.stack(paces, -1).cumsum(-1) * INTERVAL


def _forecast(car: Columns, gap: float) -> np.ndarray:
    """Places `[n, 3, times]` at falling, held and rising speed: in and around the ring, or straight on."""
    place, heading = car["x"] + 1j * car["y"], car["cos_h"] + 1j * car["sin_h"]
    speed, crashed = car["vx"] * car["cos_h"] + car["vy"] * car["sin_h"], car["crashed"] > 0
    braking = np.minimum(TIMES, np.abs(speed) / BRAKING)
    least = speed * (braking - TIME_GAP * gap) - np.sign(speed) * BRAKING * braking**2 / 2
    most = speed * (TIMES + TIME_GAP * gap) + (speed > MOVING) * SPEEDING_UP * TIMES**2 / 2
    driven = np.concatenate([least, speed * TIMES, most], 1)

    radius, angle = np.maximum(np.abs(place), 1.0), -np.angle(place)
    outward, to_go = (place * heading.conj()).real / radius, np.maximum(radius - RADIUS, 1e-9)
    entry, share = np.rint(angle / (np.pi / 2)) * np.pi / 2 + ENTRY_ANGLE, np.clip(driven / to_go, 0, 1)
    angle = angle + (outward < -0.5) * np.maximum(entry - angle, 0) * share**2
    angle += (driven - share * to_go) / np.minimum(radius, RADIUS)
    straight = place + heading * np.where(crashed, -speed * np.expm1(-TIMES), driven)
    leaving = (outward > 0.5) & (radius > RADIUS + 1)
    return np.where(crashed | leaving, straight, (radius - share * to_go) * np.exp(-1j * angle))

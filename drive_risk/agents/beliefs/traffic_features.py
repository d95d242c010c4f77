"""What one step shows of the other drivers, and of the circumstances in which it was seen.

Both are sums or plain numbers per step, so any number of steps adds up to a few totals.
"""

import numpy as np

from drive_risk.envs.batch import Batch
from drive_risk.envs.view import FEATURES

ACCELERATION_KNOTS = np.array([-5.0, -3.0, -1.5, -0.5, 0.0, 0.5, 1.5, 3.0, 5.0])  # m/s2
HEADWAY_KNOTS = np.array([0.8, 1.3, 1.8, 2.5, 3.3, 4.5, 6.0])  # s, centre to centre
DISTANCE_KNOTS = np.array([10.0, 30.0, 50.0, 75.0, 100.0, 150.0])  # m from the ego
ELAPSED_KNOTS = np.array([0.0, 0.15, 0.35, 0.65, 1.0])  # share of the time limit
SAME_CAR = 3.5  # m between a car's predicted and seen place
SAME_LANE = 2.0  # m to either side
MEMORY = 0.25  # share of the time limit over which the steps of an episode resemble each other


def _histogram(values: np.ndarray, counted: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Count the `counted` of `values` [n, cars], each shared between its two nearest knots -> [n, knots]."""
    rows = counted.nonzero()[0] * len(knots)
    place = np.interp(values[counted], knots, np.arange(len(knots)))
    lower = place.astype(int).clip(max=len(knots) - 2)
    cells, shares = np.append(rows + lower, rows + lower + 1), np.append(1 + lower - place, place - lower)
    return np.bincount(cells, shares, len(values) * len(knots)).reshape(-1, len(knots))


class _Cars:
    """An observation's table in SI units, with planar vectors as complex numbers. Fields are [n, rows]."""

    def __init__(self, obs: np.ndarray, batch: Batch) -> None:
        table = obs[..., :-1] * batch.road.view_scale().astype(np.float32)
        column = dict(zip(FEATURES, np.moveaxis(table, -1, 0), strict=True))
        self.place = column["x"] + 1j * column["y"]
        self.velocity = column["vx"] + 1j * column["vy"]
        self.heading = column["cos_h"] + 1j * column["sin_h"]
        self.speed = np.abs(self.velocity)
        self.present = column["presence"] > 0
        self.driving = self.present & (column["crashed"] == 0) & batch.road.shows_traffic(column)
        self.driving[:, 0] = False


def _accelerations(before: _Cars, after: _Cars, dt: float) -> tuple[np.ndarray, np.ndarray]:
    """Find each car again after the step -> (its acceleration, whether it was found), both [n, rows]."""

    def halfway(cars: _Cars, time: float) -> np.ndarray:
        moved = cars.place + time * cars.velocity
        return moved - moved[:, :1]  # from the ego, since a straight road's x is

    misses = np.abs(halfway(before, dt / 2)[:, :, None] - halfway(after, -dt / 2)[:, None])
    misses = np.where(after.driving[:, None], misses, np.inf)
    later = np.take_along_axis(after.speed, misses.argmin(-1), 1)
    return (later - before.speed) / dt, before.driving & (misses.min(-1) < SAME_CAR)


def _headways(cars: _Cars) -> np.ndarray:
    """Seconds to where the car in front now is [n, rows]; inf without one."""
    turn = cars.heading.conj()[:, :, None]
    offsets = (cars.place[:, None] - cars.place[:, :, None]) * turn
    same_way = (cars.heading[:, None] * turn).real > 0.7
    in_front = cars.present[:, None] & same_way & (offsets.real > 0) & (np.abs(offsets.imag) < SAME_LANE)
    return np.where(in_front, offsets.real, np.inf).min(-1) / cars.speed.clip(min=0.1)


def describe_steps(
    obs: np.ndarray, next_obs: np.ndarray, batch: Batch
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Describe n steps of a preset -> (evidence [n, F], circumstances [n, C], exposure [n]).

    Evidence is histograms of the other cars' speeds, accelerations, headways and distances. Circumstances are
    the time and the ego's place and speed, through which the policy affects what is seen. The variance of a
    sum of evidence grows with the sum of exposure.
    """
    before, after = _Cars(obs, batch), _Cars(next_obs, batch)
    speed_knots = np.linspace(0, batch.road.traffic_speed, 11)
    accelerations, found = _accelerations(before, after, batch.dt)
    headways = _headways(before)
    following = before.driving & (headways < HEADWAY_KNOTS[-1])
    slow = before.speed < speed_knots[4]
    distances = np.abs(before.place - before.place[:, :1])
    approaching = (before.heading.conj() * (before.place[:, :1] - before.place)).real > 0
    evidence = [
        _histogram(before.speed, before.driving & ~following, speed_knots),
        _histogram(before.speed, following, speed_knots),
        *(_histogram(accelerations, found & group, ACCELERATION_KNOTS) for group in (slow, ~slow)),
        *(_histogram(headways, following & found & group, HEADWAY_KNOTS) for group in _trends(accelerations)),
        *(
            _histogram(distances, before.driving & group, DISTANCE_KNOTS)
            for group in (approaching, ~approaching)
        ),
    ]
    elapsed = 1 - next_obs[:, :1, -1]
    ego = obs[:, 0, [FEATURES.index("x"), FEATURES.index("y")]]
    circumstances = [
        _histogram(elapsed, np.ones_like(elapsed, bool), ELAPSED_KNOTS),
        ego,
        ego**2,
        before.speed[:, :1] / speed_knots[-1],
    ]
    return np.hstack(evidence), np.hstack(circumstances), elapsed[:, 0].clip(max=MEMORY)


def _trends(accelerations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which cars brake, hold their speed, and speed up."""
    return accelerations < -0.3, np.abs(accelerations) <= 0.3, accelerations > 0.3

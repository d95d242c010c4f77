"""Gap acceptance at the intersection."""

import numpy as np

from drive_risk.envs.baselines.cockpit import Cockpit

STOP_LINE = 100.0  # m along the route, where the junction begins
TIMES = np.arange(0.25, 5.1, 0.4)  # s ahead at which paths are compared
TIME_GAP = 0.6  # s that other cars must be earlier or later at any point of the ego's path
CLEARANCE = (4.5, 3.2)  # m along and across another car, from its centre to the ego's


def accept_gaps(cockpit: Cockpit, path: np.ndarray) -> np.ndarray:
    """Go if, at full speed along `path`, no car comes near; otherwise wait at the line.

    Past the line the ego brakes only for cars that are in its way, since stopping there invites a crash.
    """
    ego, cars, top = cockpit.ego, cockpit.cars, cockpit.speeds[-1]
    s = ((path[:, 0] - ego["x"][:, None]) ** 2 + (path[:, 1] - ego["y"][:, None]) ** 2).argmin(1)
    lag = np.maximum(top - cockpit.speed, 0)[:, None] * (1 - np.exp(-TIMES))
    points = path[np.clip(np.rint(s[:, None] + top * TIMES - lag), 0, len(path) - 1).astype(int)]

    x, y, cos, sin = (cars[name][..., None] for name in ("x", "y", "cos_h", "sin_h"))
    speed = (cars["vx"] * cars["cos_h"] + cars["vy"] * cars["sin_h"])[..., None]
    dx, dy = points[:, None, :, 0] - x, points[:, None, :, 1] - y
    along, across = dx * cos + dy * sin - speed * TIMES, dy * cos - dx * sin
    margin = CLEARANCE[0] + np.abs(speed) * TIME_GAP * cockpit.gap
    meets = (np.abs(along) < margin) & (np.abs(across) < CLEARANCE[1])
    meets &= (cockpit.present & (cars["ahead"] > -2))[..., None]

    same_way = cos * ego["cos_h"][:, None, None] + sin * ego["sin_h"][:, None, None] > 0.7
    blocked = (meets & ((speed < 2) | same_way) & (TIMES < 1.9)).any((1, 2))
    room = STOP_LINE - s
    can_stop = room > np.where(cockpit.speed > 0.7 * top, 0.7, 0.6) * cockpit.speed - 3
    approach = np.select([room > 2.1 * top, room > 0.8 * top], [top, cockpit.speeds[1]], 0.0)
    return cockpit.stay_below(np.select([blocked, meets.any((1, 2)) & can_stop], [0.0, approach], top))

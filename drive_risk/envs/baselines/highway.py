"""Gap acceptance on the highway."""

import numpy as np

from drive_risk.envs.baselines.cockpit import Cockpit

DISTANCE = 10.0  # m behind the next car
REACTION = 2.0  # s
SIDE_ROOM = 5.5  # m ahead and behind, on a lane to change into
MIN_GAIN = 0.5  # m/s that a lane change must bring
MAX_EXCESS = 3.0  # m/s above the following speed at which it brakes before it swerves, if it can


def accept_gaps(cockpit: Cockpit) -> np.ndarray:
    """Drive as fast as the car ahead allows, and change to a faster lane when it has room."""
    cars, lane, top = cockpit.cars, cockpit.lane, cockpit.speeds[-1]
    own = cockpit.following_speed(lane, DISTANCE * cockpit.gap, REACTION)
    settled = np.abs(cockpit.ego["target_offset"]) < 1.5
    drift = 1.5 * (cars["vx"] - cockpit.speed[:, None])  # relative motion during a lane change
    room = SIDE_ROOM * cockpit.gap
    alongside = (cars["x"] + np.minimum(drift, 0) < room) & (cars["x"] + np.maximum(drift, 0) > -room)
    actions, best = cockpit.stay_below(own), np.where(own < top + 10, own + MIN_GAIN, np.inf)
    for name, side in (("LANE_LEFT", lane - 1), ("LANE_RIGHT", lane + 1)):
        speed = cockpit.following_speed(side, DISTANCE * cockpit.gap, REACTION)
        free = ~(cockpit.present & cockpit.on_lane(side) & alongside).any(1)
        better = (side >= 0) & (side < cockpit.config["lanes_count"]) & settled & free & (speed > best)
        better &= (own > cockpit.speed - MAX_EXCESS) | (cockpit.speed < cockpit.speeds[0] + 2)
        actions, best = np.where(better, cockpit.action[name], actions), np.where(better, speed, best)
    return actions

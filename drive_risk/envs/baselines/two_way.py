"""Following and overtaking on a two-way road, whose lane 0 is the oncoming traffic's."""

import numpy as np

from drive_risk.envs.baselines.cockpit import Cockpit

PASSING_LANE, OWN_LANE = 0, 1
LEAD = 8.0  # m by which the ego clears a car before it cuts back in


def follow(cockpit: Cockpit) -> np.ndarray:
    """Stay well behind."""
    return cockpit.stay_below(cockpit.following_speed(OWN_LANE, 30.0, 3.0))


def pass_blindly(cockpit: Cockpit) -> np.ndarray:
    """Pull out at once, and return when no slow car is left ahead."""
    cars, action = cockpit.cars, cockpit.action
    unpassed = (cockpit.present & (cars["cos_h"] > 0) & (cars["x"] > -LEAD)).any(1)
    passing = cockpit.lane == PASSING_LANE
    turns = [action["LANE_LEFT"], action["LANE_RIGHT"]]
    return np.select([unpassed & ~passing, ~unpassed & passing], turns, action["FASTER"])


def accept_gaps(cockpit: Cockpit) -> np.ndarray:
    """Close up, pull out when the pass would end before any oncoming car in sight arrives, else drop back."""
    cars, action, top = cockpit.cars, cockpit.action, cockpit.speeds[-1]
    slow = cars["cos_h"] > 0
    distance, slow_speed = cockpit.nearest(slow & (cars["x"] > -LEAD), cars["x"])
    oncoming, oncoming_vx = cockpit.nearest(~slow & (cars["x"] > -LEAD), cars["x"])
    pass_speed = (cockpit.speed + top) / 2
    time_needed = (distance + LEAD) / np.maximum(pass_speed - slow_speed, 1.0)
    time_left = oncoming / np.maximum(pass_speed - oncoming_vx, 1.0)
    clear = time_left > time_needed + cockpit.gap

    closing = cockpit.speed - slow_speed
    room_to_return = distance > LEAD + closing
    passing = cockpit.lane == PASSING_LANE
    pull_out = ~passing & clear & (distance < 16 + 1.3 * closing)
    pull_in = passing & room_to_return & ~(clear & (distance < 40))
    limit = cockpit.following_speed(OWN_LANE, 9.0, 1.6)
    limit = np.where(passing, np.where(~clear & (distance > 6), 0.0, top), limit)
    turns = [action["LANE_LEFT"], action["LANE_RIGHT"]]
    return np.select([pull_out, pull_in], turns, cockpit.stay_below(limit))

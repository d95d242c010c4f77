"""Following and overtaking on a two-way road, whose lane 0 is the oncoming traffic's."""

import numpy as np

from drive_risk.envs.baselines.cockpit import Cockpit

PASSING_LANE, OWN_LANE = 0, 1
CLEARED = 8.0  # m behind the ego at which a car no longer matters

DISTANCE = 7.0  # m at which the rule-based driver follows
REACTION = 1.0  # s
PULL_OUT = 32.0  # m behind the slow car
PASSING_SPEED = 22.0  # m/s while another slow car waits ahead
LEAD = 1.5  # m ahead of the slow car at which it steers back
SPARE_TIME = 1.5  # s that a pass must leave before the oncoming car arrives, ...
LEAST_SPARE_TIME = 1.0  # ... and below which it is given up
CUT_IN = 3.0  # s of closing speed that it leaves when it returns behind a car


def follow(cockpit: Cockpit) -> np.ndarray:
    """Stay well behind."""
    return cockpit.stay_below(cockpit.following_speed(OWN_LANE, 25.0, 3.0))


def pass_blindly(cockpit: Cockpit) -> np.ndarray:
    """Pull out at once, and return when no slow car is left ahead."""
    cars, action = cockpit.cars, cockpit.action
    unpassed = (cockpit.present & (cars["cos_h"] > 0) & (cars["x"] > -CLEARED)).any(1)
    passing = cockpit.lane == PASSING_LANE
    turns = [action["LANE_LEFT"], action["LANE_RIGHT"]]
    return np.select([unpassed & ~passing, ~unpassed & passing], turns, action["FASTER"])


def accept_gaps(cockpit: Cockpit) -> np.ndarray:
    """Pass one car at a time, if the pass would end before an oncoming car arrives; else drop back."""
    cars, action = cockpit.cars, cockpit.action
    unpassed = cockpit.present & (cars["cos_h"] > 0) & (cars["x"] > -LEAD)
    distance, slow_speed = cockpit.nearest(unpassed, cars["x"])
    oncoming, oncoming_vx = cockpit.nearest((cars["cos_h"] < 0) & (cars["x"] > -CLEARED), cars["x"])
    top = np.where(unpassed.sum(1) > 1, PASSING_SPEED, cockpit.speeds[-1])
    mean_speed = (cockpit.speed + top) / 2
    time_needed = (np.minimum(distance, 1e3) + LEAD) / np.maximum(mean_speed - slow_speed, 1.0)
    spare = oncoming / np.maximum(mean_speed - oncoming_vx, 1.0) - time_needed

    passing = cockpit.lane == PASSING_LANE
    pull_out = ~passing & (distance < PULL_OUT) & (spare > SPARE_TIME * cockpit.gap)
    give_up = (spare < LEAST_SPARE_TIME) & (distance > 0)
    room = distance > 6.0 + CUT_IN * np.maximum(cockpit.speed - slow_speed, 0)
    pull_in = passing & room & (give_up | (distance > PULL_OUT + 5))
    following = np.minimum(cockpit.following_speed(OWN_LANE, DISTANCE, REACTION), top)
    limit = np.where(passing, np.where(give_up, 0.0, top), following)
    turns = [action["LANE_LEFT"], action["LANE_RIGHT"]]
    return np.select([pull_out, pull_in], turns, cockpit.stay_below(limit))

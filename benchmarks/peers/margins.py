"""Sentinel's collisions as a share of a peer's, where both have the same success or speed.

A learner's runs are an array [seeds, rules, 2] of (gain, collision rate), with its boldest rule first.
"""

import numpy as np
from scipy import stats


def point_at(runs, level):
    """The mean (gain, collision rate) of the most cautious way to gain `level`, or else of the highest gain.

    Between two rules, each episode takes one of them at random. The collisions have no say in the choice.
    """
    curve = runs.mean(0)
    enough = np.flatnonzero(curve[:, 0] >= level)
    if not len(enough):
        return curve[curve[:, 0].argmax()]
    if enough[-1] == len(curve) - 1:
        return curve[-1]
    bolder, safer = curve[enough[-1] : enough[-1] + 2]
    return safer + (bolder - safer) * (level - safer[0]) / (bolder[0] - safer[0])


def matched(ours, theirs, level):
    """Their point for `level`, and ours for the gain that they have there."""
    their_point = point_at(theirs, level)
    return point_at(ours, their_point[0]), their_point


def share(ours, theirs, level):
    """The ratio of the rates and its 95% interval: Welch's, on a jackknife of its log over seeds."""

    def log_ratio(ours, theirs):
        our_point, their_point = matched(ours, theirs, level)
        return np.log(our_point[1] / their_point[1])

    without_one = (
        [log_ratio(np.delete(ours, seed, 0), theirs) for seed in range(len(ours))],
        [log_ratio(ours, np.delete(theirs, seed, 0)) for seed in range(len(theirs))],
    )
    freedoms = np.array([len(ours), len(theirs)]) - 1
    variances = freedoms * [np.var(values) for values in without_one]
    margin = (
        stats.t.ppf(0.975, variances.sum() ** 2 / (variances**2 / freedoms).sum()) * variances.sum() ** 0.5
    )
    return np.exp(log_ratio(ours, theirs) + np.array([0, -margin, margin]))

"""One record per episode, gathered step by step from the true state of the traffic.

`evaluate` and `SafetyMonitor` both keep their records here, so that their figures mean the same.
"""

from typing import Any

import numpy as np
import pandas as pd

from drive_risk.envs.task import OUTCOMES
from drive_risk.sim.records import COLLISION_KINDS

HARD_BRAKING = 5.0  # m/s², about half of gravity
NO_SEED = -1

EPISODE = np.dtype(
    [
        ("seed", np.int64),
        ("outcome", np.int8),  # index into OUTCOMES
        ("return", np.float64),  # undiscounted
        ("length", np.int32),  # steps
        ("duration", np.float32),  # s
        ("distance", np.float32),  # m
        ("mean_speed", np.float32),  # m/s, over the ends of the steps
        ("min_ttc", np.float32),  # s; 0 after a collision, inf if never on course for one
        ("max_braking", np.float32),  # m/s²
        ("hard_brakes", np.int32),  # steps with braking of HARD_BRAKING or more
        ("collision_kind", np.int8),  # index into COLLISION_KINDS
        ("impact_speed", np.float32),  # m/s, relative; this and the place are NaN without a collision
        ("crash_x", np.float32),  # m
        ("crash_y", np.float32),  # m
        ("other_crashes", np.int32),  # cars that crashed without the ego
        ("overridden", np.float32),  # the share of the steps in which a shield stepped in; NaN without one
    ]
)
COLUMNS = tuple(name for name in EPISODE.names or () if name != "overridden")  # that every table has
CATEGORIES = {"outcome": OUTCOMES, "collision_kind": COLLISION_KINDS}


class EpisodeLog:
    """The episodes under way in `n` slots, with steps of `dt` seconds."""

    def __init__(self, n: int, dt: float) -> None:
        self._open = np.zeros(n, EPISODE)
        self._speed_sum = np.zeros(n)
        self._dt = dt

    @property
    def lengths(self) -> np.ndarray:
        """The steps so far in each slot."""
        return self._open["length"]

    @property
    def seeds(self) -> np.ndarray:
        """The seed of each slot's episode."""
        return self._open["seed"]

    def start(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        """Begin a new episode in each of `slots`."""
        fresh = np.zeros(len(slots), EPISODE)
        fresh["seed"] = seeds
        fresh["min_ttc"], fresh["overridden"] = np.inf, np.nan
        self._open[slots] = fresh
        self._speed_sum[slots] = 0

    def add(self, slots: np.ndarray, rewards: np.ndarray, facts: np.ndarray) -> None:
        """Count one step in each of `slots`."""
        rows = self._open
        rows["return"][slots] += rewards
        rows["length"][slots] += 1
        rows["min_ttc"][slots] = np.minimum(rows["min_ttc"][slots], facts["ttc"])
        rows["max_braking"][slots] = np.maximum(rows["max_braking"][slots], facts["braking"])
        rows["hard_brakes"][slots] += facts["braking"] >= HARD_BRAKING
        self._speed_sum[slots] += np.abs(facts["speed"])

    def add_overrides(self, slots: np.ndarray, overridden: np.ndarray) -> None:
        """Count what a shield did in the step of each of `slots`."""
        self._open["overridden"][slots] = np.fmax(self._open["overridden"][slots], 0) + overridden

    def finish(self, slots: np.ndarray, outcomes: np.ndarray, facts: np.ndarray) -> np.ndarray:
        """Return the `EPISODE` records of `slots`, given the facts after their last steps."""
        rows = self._open[slots]
        crashed = facts["crashed"].astype(bool)
        rows["outcome"] = outcomes
        rows["duration"] = rows["length"] * self._dt
        rows["mean_speed"] = self._speed_sum[slots] / rows["length"]
        rows["overridden"] /= rows["length"]
        rows["min_ttc"][crashed] = 0
        for name in ("distance", "collision_kind", "other_crashes"):
            rows[name] = facts[name]
        for name in ("impact_speed", "crash_x", "crash_y"):
            rows[name] = np.where(crashed, facts[name], np.nan)
        return rows


def episode_dict(record: np.void) -> dict[str, Any]:
    """One `EPISODE` record as plain values, named as in `episode_table`."""
    values = dict(zip(COLUMNS, record.item(), strict=False))
    return values | {name: labels[values[name]] for name, labels in CATEGORIES.items()}


def episode_table(records: np.ndarray) -> pd.DataFrame:
    """Turn `EPISODE` records into a table that has outcomes and kinds of collision by name."""
    columns = {name: records[name] for name in COLUMNS}
    if not np.isnan(records["overridden"]).all():
        columns["overridden"] = records["overridden"]
    for name, labels in CATEGORIES.items():
        columns[name] = pd.Categorical.from_codes(columns[name], categories=labels)
    return pd.DataFrame(columns)

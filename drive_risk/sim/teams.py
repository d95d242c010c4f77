"""Several controlled cars as one: their facts, their reward and their ending."""

import math
from typing import Any

import numpy as np

_AVERAGED = ("speed", "distance", "progress", "open_distance")
_OF_THE_CONTACT = ("contact", "collision_kind", "impact_speed", "crash_x", "crash_y")
_JOINED: dict[str, Any] = {
    **dict.fromkeys(("crashed", "left_road", "braking"), np.max),
    **dict.fromkeys(("on_road", "at_exit", "arrived", "ttc", "other_crashes"), np.min),
    **dict.fromkeys(_AVERAGED, np.mean),
}


def joint_facts(rows: np.ndarray) -> np.ndarray:
    """One row of FACTS from a row for each controlled car: the worst of them, and their mean pace."""
    facts = rows[:1].copy() if len(rows) > 1 else rows
    if len(rows) > 1:
        for name, join in _JOINED.items():
            facts[name] = join(rows[name])
        hit = rows[np.argmax(2 * rows["crashed"] + (rows["contact"] > 0))]
        for name in _OF_THE_CONTACT:
            facts[name] = hit[name]
    return facts


def joint_reward(reward: Any, cars: int) -> float:
    """A reward for each car counts as their mean, as in highway-env. NaN for any other vector."""
    if isinstance(reward, float):
        return reward
    values = np.asarray(reward, float)
    return float(values.mean()) if values.size in (1, cars) else math.nan


def joint_ending(ended: Any, crashed: bool) -> bool:
    """With a flag for each car, the episode ends when all are set, or at a crash that sets one."""
    if isinstance(ended, (bool, np.bool_)):
        return bool(ended)
    return bool(np.all(ended) or (crashed and np.any(ended)))

"""Turns highway-env's action types into the engine's CONTROLS, and their actions into its orders."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from highway_env.envs.common.action import ContinuousAction, DiscreteAction, DiscreteMetaAction
from highway_env.utils import lmap

from drive_risk.sim.kernels.actions import COMMANDS
from drive_risk.sim.kernels.vehicle import DYNAMIC, KINEMATIC, MAX_SPEEDS, MDP, TOP_SPEED
from drive_risk.sim.records import Record


def what_controls_lack(action_type: Any) -> str | None:
    """What the engine does not compute of an `ActionType`, as a phrase; or None."""
    if type(action_type) not in (DiscreteMetaAction, ContinuousAction, DiscreteAction):
        return f"{type(action_type).__name__} actions"
    too_many = len(getattr(action_type, "target_speeds", ())) > MAX_SPEEDS
    return f"more than {MAX_SPEEDS} target_speeds" if too_many else None


def fill_controls(controls: Record, action_type: Any) -> None:
    limits = getattr(action_type, "speed_range", None) or (-TOP_SPEED, TOP_SPEED)
    controls["min_speed"], controls["max_speed"] = limits
    if isinstance(action_type, DiscreteMetaAction):
        speeds = action_type.target_speeds
        controls["kind"], controls["speed_count"], controls["top_speed"] = MDP, len(speeds), max(speeds)
        controls["target_speeds"][: len(speeds)] = speeds
    else:
        controls["kind"], controls["top_speed"] = DYNAMIC if action_type.dynamical else KINEMATIC, limits[1]


def order_maker(action_type: Any) -> Callable[[np.ndarray], np.ndarray]:
    """A function from a batch of valid actions to orders `[actions, 2]`."""
    if isinstance(action_type, DiscreteMetaAction):
        table = np.array([(COMMANDS.index(name), 0.0) for name in action_type.actions.values()])
        return partial(table.take, axis=0)
    ranges = {0: action_type.acceleration_range} if action_type.longitudinal else {}
    ranges |= {1: action_type.steering_range} if action_type.lateral else {}
    if not isinstance(action_type, DiscreteAction):
        return partial(_scaled, ranges, action_type.clip)
    axis = np.linspace(np.float32(-1), np.float32(1), action_type.actions_per_axis)
    return partial(_scaled(ranges, True, np.array(list(product(axis, repeat=len(ranges))))).take, axis=0)


def _scaled(ranges: dict[int, Any], clip: bool, actions: np.ndarray) -> np.ndarray:
    """In the actions' own precision, as highway-env does it."""
    orders, actions = np.zeros((len(actions), 2)), actions.clip(-1, 1) if clip else actions
    for axis, (place, limits) in enumerate(ranges.items()):
        orders[:, place] = lmap(actions[:, axis], [-1, 1], limits)
    return orders

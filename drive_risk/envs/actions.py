"""The check that keeps a NaN or an invalid action from being played as some other action."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from drive_risk.errors import InputError


def valid_actions(actions: ArrayLike, space: Any, count: int) -> np.ndarray:
    """`count` actions of `space` as an array `[count, *space.shape]`, of int64 if they are discrete.

    Continuous actions need only be finite, since highway-env clips them. Several cars' actions become
    `[count, cars, ...]`, and those of any other composite space are only counted.
    """
    if space.shape is None:
        rows = action_rows(actions, space)
        if len(rows) != count or (_is_team(space) and rows.shape[1:2] != (len(space),)):
            raise InputError(f"expected {count} action(s) from {space}, got {actions!r}")
        if not _is_team(space):
            return rows
        return valid_actions(rows, space[0], count * len(space)).reshape(count, len(space), *space[0].shape)
    given = np.asarray(actions)
    if given.dtype.kind not in "iuf" or given.size != count * math.prod(space.shape):
        raise InputError(f"expected {count} action(s) from {space}, got {given.dtype} of shape {given.shape}")
    given, discrete = given.reshape(count, *space.shape), isinstance(space, spaces.Discrete)
    if discrete and given.dtype == np.int64 and count:
        distinct = {*given.tolist()}  # quicker than NumPy for a few envs
        if space.start <= min(distinct) and max(distinct) < space.start + space.n:
            return given
    if discrete:
        valid = (given >= space.start) & (given < space.start + space.n)
        if given.dtype.kind == "f":
            valid &= given == np.floor(given)
    else:
        valid = np.isfinite(given)
    if not valid.all():
        raise InputError(f"the action {given[~valid][0]} is not in {space}")
    return given.astype(np.int64, copy=False) if discrete else given


def action_rows(actions: Any, space: Any) -> np.ndarray:
    """A row for each env. A tuple of a Tuple space has a batch for each car instead, as in Gymnasium."""
    if space.shape is None:
        if isinstance(space, spaces.Tuple) and isinstance(actions, tuple):
            actions = list(zip(*actions, strict=True)) if all(map(np.ndim, actions)) else [actions]
        if not _is_team(space):
            return np.fromiter(actions, object)
    return actions if isinstance(actions, np.ndarray) and actions.ndim else np.atleast_1d(actions)


def listed_actions(actions: Any, space: Any) -> list[Any]:
    """Each env's action as a single env takes it."""
    rows = action_rows(actions, space)
    if space.shape is None and _is_team(space):
        return [tuple(row) for row in (rows.tolist() if rows.ndim == 2 else rows)]
    return rows.tolist() if rows.ndim == 1 else list(rows)


def _is_team(space: Any) -> bool:
    if not (isinstance(space, spaces.Tuple) and len(space) and space[0].shape is not None):
        return False
    return all(part == space[0] for part in space)

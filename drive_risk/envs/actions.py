"""The check that keeps a NaN or an invalid action from being played as some other action."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from drive_risk.errors import InputError


def valid_actions(actions: ArrayLike, space: Any, count: int) -> np.ndarray:
    """`count` actions of `space` as an array `[count, *space.shape]`, of int64 if they are discrete.

    Continuous actions need only be finite, since highway-env clips them.
    """
    given = np.asarray(actions)
    if given.dtype.kind not in "iuf" or given.size != count * math.prod(space.shape):
        raise InputError(f"expected {count} action(s) from {space}, got {given.dtype} of shape {given.shape}")
    given, discrete = given.reshape(count, *space.shape), isinstance(space, spaces.Discrete)
    if discrete:
        valid = (given >= space.start) & (given < space.start + space.n)
        if given.dtype.kind == "f":
            valid &= given == np.floor(given)
    else:
        valid = np.isfinite(given)
    if not valid.all():
        raise InputError(f"the action {given[~valid][0]} is not in {space}")
    return given.astype(np.int64, copy=False) if discrete else given

"""Observations of single envs as one batch."""

from typing import Any

import numpy as np


def stack_rows(rows: list[Any]) -> Any:
    """Observations as a batch. They are taken as they come, since a wrapper may not declare its space."""
    if isinstance(rows[0], dict):
        return {key: stack_rows([row[key] for row in rows]) for key in rows[0]}
    if isinstance(rows[0], tuple):
        return tuple(stack_rows(list(part)) for part in zip(*rows, strict=True))
    return np.array(rows)

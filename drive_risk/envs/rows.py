"""Rows of batched observations, which are arrays or nested dicts and tuples of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def take_row(batch: Any, row: Any) -> Any:
    """A copy of `batch[row]`: one observation, or for a slice, mask or list of rows a smaller batch."""
    if isinstance(batch, dict):
        return {key: take_row(part, row) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(take_row(part, row) for part in batch)
    return batch[row].copy()


def join_rows(batches: Sequence[Any]) -> Any:
    """One batch after the other. They are arrays, or dicts of arrays."""
    if isinstance(batches[0], dict):
        return {key: join_rows([batch[key] for batch in batches]) for key in batches[0]}
    return np.concatenate(batches)


def put_rows(batch: Any, rows: Any, values: Any) -> None:
    """`batch[rows] = values`."""
    if isinstance(batch, (dict, tuple)):
        for key in batch if isinstance(batch, dict) else range(len(batch)):
            put_rows(batch[key], rows, values[key])
    else:
        batch[rows] = values

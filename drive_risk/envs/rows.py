"""Rows of batched observations, which are arrays or nested dicts and tuples of them."""

from typing import Any


def take_row(batch: Any, row: int) -> Any:
    """A copy of one observation."""
    if isinstance(batch, dict):
        return {key: take_row(part, row) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(take_row(part, row) for part in batch)
    return batch[row].copy()


def put_rows(batch: Any, rows: Any, values: Any) -> None:
    """`batch[rows] = values`."""
    if isinstance(batch, dict | tuple):
        for key in batch if isinstance(batch, dict) else range(len(batch)):
            put_rows(batch[key], rows, values[key])
    else:
        batch[rows] = values

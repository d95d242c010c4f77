"""The dask cluster on which studies and sweeps may run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from drive_risk.errors import InputError, import_extra

CONNECT_TIMEOUT = 10  # s


@contextmanager
def cluster_client(scheduler: str) -> Iterator[Any]:
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a dask scheduler at {scheduler}: {error}") from error
    with client:
        yield client

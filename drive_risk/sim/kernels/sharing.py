"""Lets several threads take slots from one list, with no lock and no call into Python."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from drive_risk.sim.kernels.jit import inlined
from drive_risk.sim.records import Record

PORTION = 4  # items that a thread takes at a time
SPACING = 16  # between counters, so that no two share a cache line
FINISHED = 0  # counts finished items; the counter of thread k's region comes k + 1 places later


def new_counters(threads: int) -> np.ndarray:
    return np.zeros((threads + 1) * SPACING, np.int64)


@intrinsic
def fetch_and_add(typing_context: Any, counters: Any, place: Any, amount: Any) -> Any:
    """Add to `counters[place]` atomically, and return its former value."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(counters)(context, builder, arguments[0])
        return builder.atomic_rmw("add", builder.gep(array.data, [arguments[1]]), arguments[2], "acq_rel")

    return types.int64(counters, types.int64, types.int64), emit


@inlined
def claim(counters: Record, thread: int, items: int) -> tuple[int, int]:
    """The next range of items for a thread, empty once none is left.

    Each thread starts on its own region, whose cars are still in its core's cache, and then helps the others.
    """
    threads = len(counters) // SPACING - 1
    for turn in range(threads):
        region = (thread + turn) % threads
        first = region * items // threads + fetch_and_add(counters, (region + 1) * SPACING, PORTION)
        end = (region + 1) * items // threads
        if first < end:
            return first, min(first + PORTION, end)
    return 0, 0

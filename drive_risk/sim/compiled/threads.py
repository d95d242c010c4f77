"""Runs a kernel on several threads, while that pays."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from drive_risk.sim.kernels.sharing import FINISHED, new_counters

MIN_SHARE = 4_000  # car-frames, about 0.1 ms: less than that is not worth waking a thread for
RETRY_INTERVAL = 64  # calls between trials of the way that is thought slower
SMOOTHING = 0.1


class Threads:
    """Up to `limit` threads, the caller's included.

    Between a learner's calls, torch's idle threads spin on the other cores, and helpers then only get in the
    way. So this keeps timing both ways, alone and helped, and mostly takes the faster. Results are the same.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._calls = limit, 0
        self._pool = ThreadPoolExecutor(max(limit - 1, 1))
        self._pace = {False: 0.0, True: 0.0}  # seconds per car-frame, by whether helped; 0 until known

    def __reduce__(self) -> tuple[Any, ...]:
        return Threads, (self._limit,)

    def run(self, work: Callable[[np.ndarray, int], None], items: int, car_frames: int) -> None:
        """Call `work(counters, thread)` on each thread, and return once all `items` are finished."""
        threads = min(self._limit, car_frames // MIN_SHARE)
        if threads < 2:
            return work(new_counters(1), 0)
        self._calls += 1
        trial = self._calls % RETRY_INTERVAL == 0
        helped = (self._pace[True] <= self._pace[False]) != trial
        start = time.perf_counter()
        self._share(work, items, threads if helped else 1)
        pace, known = (time.perf_counter() - start) / car_frames, self._pace[helped]
        # One call that was compiling or interrupted must not decide the next hundreds.
        self._pace[helped] = (
            known + SMOOTHING * (min(pace, 4 * known) - known) if known and not trial else pace
        )

    def close(self) -> None:
        self._pool.shutdown()

    def _share(self, work: Callable[[np.ndarray, int], None], items: int, threads: int) -> None:
        counters = new_counters(threads)
        jobs = [self._pool.submit(work, counters, helper) for helper in range(1, threads)]
        work(counters, 0)
        if counters[FINISHED] < items:  # a helper lost its core, or failed
            for job in jobs:
                if not job.cancel():
                    job.result()

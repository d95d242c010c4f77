"""Spreads highway-env slots over worker processes."""

import signal
from collections.abc import Sequence
from typing import Any

import loky

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.reference.slot import Slot

Call = tuple[int, tuple[Any, ...]]  # a slot, and the arguments for it


class Team:
    """The slots of one process, each built on first use."""

    def __init__(self, blueprint: Blueprint, render_mode: str | None) -> None:
        self.settings = (blueprint, render_mode)
        self.slots: dict[int, Slot] = {}

    def call(self, method: str, calls: Sequence[Call]) -> list[Any]:
        for index, _ in calls:
            if index not in self.slots:
                self.slots[index] = Slot(*self.settings)
        return [getattr(self.slots[index], method)(*arguments) for index, arguments in calls]

    def close(self) -> None:
        for slot in self.slots.values():
            slot.close()


class Crew:
    """A `Team` in each of several processes; slot i lives in process i modulo their number.

    loky's workers do not import the main script, so it needs no `__main__` guard, and they receive classes
    defined there by value.
    """

    def __init__(self, team: Team, processes: int) -> None:
        self._workers = [
            loky.ProcessPoolExecutor(1, initializer=_join, initargs=(team,), env={"OMP_NUM_THREADS": "1"})
            for _ in range(processes)
        ]

    def call(self, method: str, calls: Sequence[Call]) -> list[Any]:
        count = len(self._workers)
        shares = {k: [call for call in calls if call[0] % count == k] for k in range(count)}
        jobs = {k: self._workers[k].submit(_work, method, share) for k, share in shares.items() if share}
        results = {k: iter(job.result()) for k, job in jobs.items()}
        return [next(results[index % count]) for index, _ in calls]

    def close(self) -> None:
        for worker in self._workers:
            worker.shutdown(kill_workers=True)


_team: Team


def _join(team: Team) -> None:
    global _team
    _team = team
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle


def _work(method: str, calls: Sequence[Call]) -> list[Any]:
    return _team.call(method, calls)

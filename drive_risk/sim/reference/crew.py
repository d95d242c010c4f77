"""Spreads highway-env slots over worker processes."""

import signal
from collections.abc import Sequence
from typing import Any

import loky

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.patches import apply_patches, current_patches
from drive_risk.sim.reference.slot import Slot

Call = tuple[int, Sequence[Any]]  # a slot, and the arguments for it


class Team:
    """The slots of one process, each built on first use."""

    def __init__(self, blueprint: Blueprint, render_mode: str | None, slot_class: type[Slot] = Slot) -> None:
        self.settings = (blueprint, render_mode, slot_class)
        self.slots: dict[int, Any] = {}

    def call(self, method: str, calls: Sequence[Call]) -> list[Any]:
        blueprint, render_mode, slot_class = self.settings
        for index, _ in calls:
            if index not in self.slots:
                self.slots[index] = slot_class(blueprint, render_mode)
        return [getattr(self.slots[index], method)(*arguments) for index, arguments in calls]

    def close(self) -> None:
        for slot in self.slots.values():
            slot.close()


class Crew:
    """A `Team` in each of several processes; slot i lives in process i modulo their number, until `fetch`.

    loky's workers do not import the main script, so it needs no `__main__` guard, and they receive classes
    defined there by value.
    """

    def __init__(self, team: Team, processes: int) -> None:
        self._home = team
        fresh = (Team(*team.settings), current_patches())
        self._workers = [
            loky.ProcessPoolExecutor(1, initializer=_join, initargs=fresh, env={"OMP_NUM_THREADS": "1"})
            for _ in range(processes)
        ]

    def call(self, method: str, calls: Sequence[Call]) -> list[Any]:
        count = len(self._workers)
        places = [-1 if index in self._home.slots else index % count for index, _ in calls]
        shares: dict[int, list[Call]] = {}
        for place, call in zip(places, calls, strict=True):
            shares.setdefault(place, []).append(call)
        jobs = {k: self._workers[k].submit(_work, method, share) for k, share in shares.items() if k >= 0}
        results = {-1: iter(self._home.call(method, shares.get(-1, [])))}
        results |= {k: iter(job.result()) for k, job in jobs.items()}
        return [next(results[place]) for place in places]

    def fetch(self, index: int) -> None:
        """Move a slot into this process."""
        if index not in self._home.slots:
            self._home.slots[index] = self._workers[index % len(self._workers)].submit(_give, index).result()

    def share_patches(self) -> None:
        """Give the workers what has been set on highway-env's classes since they started."""
        patches = current_patches()
        for job in [worker.submit(apply_patches, patches) for worker in self._workers]:
            job.result()

    def close(self) -> None:
        for worker in self._workers:
            worker.shutdown(kill_workers=True)
        self._home.close()


_team: Team


def _join(team: Team, patches: Any) -> None:
    global _team
    _team = team
    apply_patches(patches)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle


def _work(method: str, calls: Sequence[Call]) -> list[Any]:
    return _team.call(method, calls)


def _give(index: int) -> Slot:
    return _team.slots[index]

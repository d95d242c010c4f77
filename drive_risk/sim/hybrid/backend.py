"""Traffic from a highway-env class, with the engine inside it."""

import logging
from functools import cache
from typing import Any, Self

import numpy as np

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.changes import Unsupported, changes
from drive_risk.sim.compiled.support import MIRRORED, MIRRORED_DIGEST, OTHER_RELEASE, digest_of
from drive_risk.sim.hybrid.bodies import kind_of
from drive_risk.sim.hybrid.engine import Engine
from drive_risk.sim.hybrid.mirror import Mirror, check_size
from drive_risk.sim.hybrid.observations import is_computed, parts_of
from drive_risk.sim.hybrid.starts import start_of
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.kernels.vehicle import VEHICLE
from drive_risk.sim.reference.backend import ReferenceTraffic
from drive_risk.sim.reference.slot import Report, Slot
from drive_risk.sim.reference.tuned_driver import TunedDriver
from drive_risk.sim.state import State
from drive_risk.sim.traffic import Verdict


class HybridSlot(Slot):
    def __init__(self, blueprint: Blueprint, render_mode: str | None) -> None:
        super().__init__(blueprint, render_mode)
        self.engine = Engine(self.env.unwrapped)
        self.engine.use(start_of(blueprint))

    def reconfigure(self, blueprint: Blueprint) -> None:
        super().reconfigure(blueprint)
        self.engine.use(start_of(blueprint))

    def step(self, action: Any, force: Any, record: bool = False) -> Report:
        with self._isolation.constants:
            TunedDriver.traffic = self._traffic
            self.engine.open_step(force, record)
            return self._report(*self.env.step(self.prepare_step(action)))

    def _begin(self) -> None:
        self.engine.begin()

    def _report(self, obs: Any, reward: Any, terminated: Any, truncated: Any, info: dict[str, Any]) -> Report:
        engine = self.engine
        facts, cars, ego = engine.close_step(info)
        film = engine.film or []
        return Report(obs, reward, terminated, truncated, info, facts, cars, ego, film, engine.lacking)


class HybridTraffic(ReferenceTraffic):
    """Its name is "highway-env" while any slot's episode has gone over to that."""

    slot_class, car = HybridSlot, VEHICLE

    def __init__(self, blueprint: Blueprint, n: int, workers: int, render_mode: str | None) -> None:
        # Where the engine observes too, a step takes less time than a message to another process.
        quick = all(map(is_computed, parts_of(blueprint.sample.observation_type)))
        super().__init__(blueprint, n, 1 if quick else workers, render_mode)
        self._lacking: set[int] = set()

    @property
    def name(self) -> str:  # type: ignore[override]
        return "highway-env" if self._lacking else "hybrid"

    def step(
        self, chosen: np.ndarray, actions: np.ndarray, forces: np.ndarray | None, record: bool
    ) -> tuple[Any, Verdict]:
        given = [None] * len(chosen) if forces is None else forces
        filmed = record or len(self.state.past) > 0
        return self._call("step", chosen, record, actions, given, [filmed] * len(chosen))

    def copy(self, chosen: np.ndarray) -> Self:
        twin = super().copy(chosen)
        twin._lacking = {k for k, slot in enumerate(chosen.tolist()) if slot in self._lacking}
        return twin

    def inherit(self, state: State, slots: dict[int, HybridSlot]) -> None:
        """Go on with episodes that are under way."""
        self.state, self._team.slots, self._infos = state, slots, {slot: {} for slot in slots}

    def _store(self, slot: int, report: Report) -> None:
        super()._store(slot, report)
        if report.lacking:
            self._lacking.add(slot)
            explain_slowness(report.lacking)
        else:
            self._lacking.discard(slot)


def what_hybrid_lacks(blueprint: Blueprint) -> str | None:
    """What already keeps the engine out of a first episode, as a phrase; None if nothing does."""
    env = blueprint.sample
    if digest_of(*MIRRORED) != MIRRORED_DIGEST:
        return OTHER_RELEASE
    if "_simulate" in changes(env):
        return f"a changed {type(env).__name__}._simulate"
    try:
        with Isolation(blueprint.driver_class):
            kind_of(object.__new__(blueprint.driver_class))  # the sample may have no traffic
            check_size(env.road, blueprint.driver_class)
            Mirror(env).read()
    except Unsupported as error:
        return str(error)
    return None


@cache
def explain_slowness(lacking: str) -> None:
    logging.getLogger("drive_risk").warning(
        "drive_risk: running on highway-env, far more slowly: the engine does not support %s", lacking
    )

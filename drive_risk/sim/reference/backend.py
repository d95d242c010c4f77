"""Traffic from highway-env itself."""

import multiprocessing
from collections.abc import Sequence
from functools import partial
from operator import methodcaller
from typing import Any, Self

import numpy as np
from gymnasium.vector.utils import create_empty_array

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.kernels.perception import remember_frame
from drive_risk.sim.records import CAR
from drive_risk.sim.reference.crew import Crew, Team
from drive_risk.sim.reference.remote_env import RemoteEnv
from drive_risk.sim.reference.sensed_view import observe_reports
from drive_risk.sim.reference.slot import Report, Slot
from drive_risk.sim.renderer import Renderer
from drive_risk.sim.rows import stack_rows
from drive_risk.sim.state import State
from drive_risk.sim.teams import joint_ending, joint_reward
from drive_risk.sim.traffic import Traffic, Verdict


class ReferenceTraffic(Traffic):
    """Runs any highway-env environment, over up to `workers` processes."""

    name = "highway-env"
    slot_class, car = Slot, CAR

    def __init__(self, blueprint: Blueprint, n: int, workers: int, render_mode: str | None) -> None:
        super().__init__(blueprint, n, self.car, render_mode)
        self._team = Team(blueprint, render_mode, self.slot_class)
        # A daemon, such as a SubprocVecEnv's worker, may have no children. Those have no main script to name.
        alone = multiprocessing.current_process().daemon or blueprint.driver_class.__module__ == "__main__"
        processes = 1 if alone else min(n, workers)
        self._crew = Crew(self._team, processes) if processes > 1 else self._team
        self._infos: dict[int, dict[str, Any]] = {}

    def reset(self, chosen: np.ndarray, seeds: Sequence[int | None] | None) -> Any:
        traffic = self.state.slots["traffic"][chosen]
        tuned = traffic != self.blueprint.stock_traffic
        return self._call("reset", chosen, False, seeds or [None] * len(chosen), traffic, tuned)[0]

    def step(
        self, chosen: np.ndarray, actions: np.ndarray, forces: np.ndarray | None, record: bool
    ) -> tuple[Any, Verdict]:
        return self._call("step", chosen, record, actions, [None] * len(chosen) if forces is None else forces)

    def available_actions(self, chosen: np.ndarray) -> np.ndarray:
        calls = [(slot, (methodcaller("get_available_actions"),)) for slot in chosen.tolist()]
        actions = range(self.blueprint.sample.action_space.n)
        return np.array([np.isin(actions, listed) for listed in self._crew.call("visit", calls)])

    def observe(self, chosen: np.ndarray, seen: State) -> Any:
        calls = [(slot, (observe_reports, seen.cars_of(k)[1:])) for k, slot in enumerate(chosen.tolist())]
        return self._stacked(self._crew.call("visit", calls))

    def copy(self, chosen: np.ndarray) -> Self:
        """The copies run in this process."""
        twin, sources = self._with(self.state.take(chosen)), chosen.tolist()
        twin._crew = twin._team = Team(*self._team.settings)
        twin._team.slots = dict(enumerate(self._crew.call("copy", [(slot, ()) for slot in sources])))
        twin._infos = {k: self._infos[slot] for k, slot in enumerate(sources)}
        return twin

    def reconfigured(self, blueprint: Blueprint) -> Self:
        twin = self._with(self.state)
        twin.blueprint, twin._renderer = blueprint, Renderer(blueprint, self._team.settings[1] or "rgb_array")
        if isinstance(self._crew, Crew):
            self._crew.share_patches()
        return twin

    def take_over(self, earlier: Traffic, slot: int) -> None:
        self._crew.call("reconfigure", [(slot, (self.blueprint,))])
        if earlier.state is not self.state:
            self._visit(slot, setattr, "np_random", earlier.generator(slot))

    def set_options(self, slot: int, options: dict[str, Any]) -> None:
        self._crew.call("set_options", [(slot, (options,))])

    def generator(self, slot: int) -> np.random.Generator:
        return self._visit(slot, getattr, "np_random")

    def stock_infos(self, chosen: np.ndarray) -> list[dict[str, Any]]:
        return [self._infos[slot] for slot in chosen.tolist()]

    def highway_env(self, slot: int) -> Any:
        if isinstance(self._crew, Crew) and slot not in self._team.slots:
            return RemoteEnv(partial(self._visit, slot), partial(self._fetch, self._crew, slot))
        return self._team.call("highway_env", [(slot, ())])[0]

    def render(self, slot: int, cars: np.ndarray | None = None) -> np.ndarray | None:
        return self._crew.call("render", [(slot, ())])[0] if cars is None else super().render(slot, cars)

    def close(self) -> None:
        self._crew.close()
        super().close()

    def _visit(self, slot: int, *call: Any) -> Any:
        return self._crew.call("visit", [(slot, call)])[0]

    def _fetch(self, crew: Crew, slot: int) -> Any:
        crew.fetch(slot)
        return self.highway_env(slot)

    def _call(self, method: str, chosen: np.ndarray, record: bool, *columns: Any) -> tuple[Any, Verdict]:
        calls = [(slot, [column[k] for column in columns]) for k, slot in enumerate(chosen.tolist())]
        reports: list[Report] = self._crew.call(method, calls)
        steps = self.state.slots["steps"]
        for (slot, _), report in zip(calls, reports, strict=True):
            steps[slot] = steps[slot] + 1 if method == "step" else 0
            self._store(slot, report)
            self.films[slot] = report.film if record else []
            if len(self.state.past) and report.film:
                self._remember(slot, report.film)
        return self._stacked([report.obs for report in reports]), self._verdict(reports)

    def _remember(self, slot: int, film: list[np.ndarray]) -> None:
        state = self.state
        cars = film[max(len(film) - 1 - state.slots["sensing"]["frames_late"][slot], 0)]
        state.make_room(len(cars))
        remember_frame(state.slots, slot, cars, state.past)

    def _store(self, slot: int, report: Report) -> None:
        self.state.put(slot, report.cars, report.ego, report.facts)
        self._infos[slot] = report.info

    def _stacked(self, observations: list[Any]) -> Any:
        """As they come, since a subclass may not declare what it returns."""
        if observations:
            return stack_rows(observations)
        return create_empty_array(self.blueprint.sample.observation_space, 0)

    def _verdict(self, reports: list[Report]) -> Verdict:
        cars = len(self.blueprint.sample.controlled_vehicles)
        return Verdict(
            np.array([joint_reward(report.reward, cars) for report in reports], float),
            np.array([joint_ending(each.terminated, each.facts["crashed"].item()) for each in reports], bool),
            np.array([joint_ending(report.truncated, False) for report in reports], bool),
            [report.info for report in reports],
            [report[1:4] for report in reports],
        )

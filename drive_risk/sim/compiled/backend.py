"""Traffic from the numba engine."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, Self

import numpy as np

from drive_risk.errors import InputError
from drive_risk.limits import MAX_ENGINE_BYTES
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.controls import order_maker
from drive_risk.sim.compiled.observers import Observer
from drive_risk.sim.compiled.tables import build_scene
from drive_risk.sim.kernels.actions import COMMANDS, available_commands
from drive_risk.sim.kernels.draws import stream_of
from drive_risk.sim.kernels.episodes import NO_FILM, clear, drive, glimpse, measure
from drive_risk.sim.kernels.perception import place_reports
from drive_risk.sim.kernels.scene import SLOT
from drive_risk.sim.kernels.staging import stage
from drive_risk.sim.kernels.vehicle import VEHICLE
from drive_risk.sim.state import State, as_cars
from drive_risk.sim.traffic import Traffic

Tables = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # scenes, slots, cars, and the chosen slots
MIN_SHARE = 8_000  # car-frames, about 0.2 ms: less than that is not worth waking a thread for


class CompiledTraffic(Traffic):
    """Computes the blueprint's episodes, on up to `workers` threads. `observe`: the stock way too."""

    name = "compiled"

    def __init__(
        self, blueprint: Blueprint, n: int, workers: int, render_mode: str | None, observe: bool
    ) -> None:
        super().__init__(blueprint, n, VEHICLE, render_mode)
        env, config = blueprint.sample, blueprint.config
        self._road, self._workers = blueprint.road, workers
        self._road.prepare()
        self._scenes = build_scene(blueprint)
        self._observer = Observer(env.observation_type) if observe else None
        self._shape = env.observation_space.shape if observe else (0,)
        self._dtype = env.observation_space.dtype
        self._orders = order_maker(env.action_type)
        self._frames = int(config["simulation_frequency"] // config["policy_frequency"])
        cars = self._road.capacity + self._road.arrivals
        if n * (cars * VEHICLE.itemsize + 4 * math.prod(self._shape)) > MAX_ENGINE_BYTES:
            raise InputError(
                f"{n:,} envs of {cars:,} cars need more than {MAX_ENGINE_BYTES >> 30} GB; use fewer"
            )
        self.state.make_room(cars)
        self.state.slots["stream"] = [stream_of(np.random.PCG64()) for _ in range(n)]

    def reset(self, chosen: np.ndarray, seeds: Sequence[int | None] | None) -> np.ndarray:
        for slot, seed in zip(chosen.tolist(), seeds or (), strict=False):
            if seed is not None:
                self.state.slots["stream"][slot] = stream_of(np.random.PCG64(seed))

        def start(tables: Tables, part: slice) -> None:
            clear(*tables)
            self._road.start(*tables, self._road.settings)

        return self._run(chosen, start, None)

    def step(
        self, chosen: np.ndarray, actions: np.ndarray, forces: np.ndarray | None, record: bool
    ) -> tuple[Any, None]:
        state, orders = self.state, self._orders(actions)
        if self._road.arrivals:  # queues have no bound, so rows grow as needed
            state.make_room(int(state.slots["count"].max()) + self._road.arrivals)
        if forces is not None:
            given = forces["frames"] > 0
            where = chosen[given], forces["car"][given]
            for name in ("speed", "rate", "frames"):
                state.cars[f"forced_{name}"][where] = forces[name][given]
        film, counts = NO_FILM, state.slots["count"][chosen] if record else ()
        if record:
            film = np.zeros((len(chosen), self._frames, state.cars.shape[1]), VEHICLE)

        def advance(tables: Tables, part: slice) -> None:
            drive(*tables, orders[part], self._frames, film[part], state.past)

        observations = self._run(chosen, advance, self._road.turn_over)
        for k, count in enumerate(counts):
            self._keep_film(int(chosen[k]), film[k, :, :count])
        return observations, None

    def _keep_film(self, slot: int, film: np.ndarray) -> None:
        self.films[slot] = list(as_cars(film))

    def copy(self, chosen: np.ndarray) -> Self:
        return self._with(self.state.take(chosen))

    def available_actions(self, chosen: np.ndarray) -> np.ndarray:
        available = np.empty((len(chosen), len(COMMANDS)), bool)
        available_commands(self._scenes, self.state.slots, self.state.cars, chosen, available)
        return available[:, [*map(COMMANDS.index, self.blueprint.sample.action_type.actions.values())]]

    def observe(self, chosen: np.ndarray, seen: State) -> np.ndarray:
        assert self._observer
        observations = np.zeros((len(chosen), *self._shape), self._dtype)
        self._observer(*self._placed(seen), observations)
        return observations

    def _placed(self, seen: State) -> Tables:
        tables = self._scenes, seen.slots, seen.cars, np.arange(len(seen.slots))
        place_reports(*tables)
        return tables

    def staged(self, seen: State, chosen: np.ndarray, sight: float) -> Self:
        """Traffic of what the chosen egos of `seen` have in sight. Slot 0 lends them its route."""
        told, slots = seen.slots_of(chosen), np.zeros(len(chosen), SLOT)
        for name in ("count", "ego", "steps"):
            slots[name] = told[name]
        for name in ("speed", "target_speed", "target_offset", "target_lane", "speed_index"):
            slots["facts"][name] = told["facts"][name]
        cars = np.zeros((len(slots), slots["count"].max()), VEHICLE)
        stage(
            self._scenes,
            slots,
            cars,
            seen.cars,
            chosen,
            sight,
            self.state.cars[0, self.state.slots["ego"][0] :],
        )
        return self._with(State(slots, cars))

    def imagine(self, chosen: np.ndarray, slots: np.ndarray, sight: float, seen: State | None) -> Self:
        road, (rows, chosen) = self._road, self._placed(seen)[2:] if seen else (self.state.cars, chosen)
        places = slots["count"].max(initial=0) + road.capacity
        twin = self._with(State(slots, np.zeros((len(slots), places), VEHICLE)))
        tables = self._scenes, slots, twin.state.cars, np.arange(len(slots))
        glimpse(*tables[:3], rows, chosen, sight)
        road.redraw(*tables, road.settings, sight)
        measure(*tables)
        return twin

    def _run(self, chosen: np.ndarray, move: Callable[..., None], turn_over: Any) -> np.ndarray:
        """Move, observe, let cars come and go, and measure: highway-env's order. Each thread takes a part."""
        state, count = self.state, len(chosen)
        observations = np.zeros((count, *self._shape), self._dtype)
        for slot in chosen.tolist() if self.films else ():
            self.films.pop(slot, None)

        def work(part: slice) -> None:
            tables = self._scenes, state.slots, state.cars, chosen[part]
            move(tables, part)
            if self._observer:
                self._observer(*tables, observations[part])
            if turn_over:
                turn_over(*tables, self._road.settings)
            measure(*tables)

        threads = min(self._workers, count * state.cars.shape[1] * self._frames // MIN_SHARE)
        if threads < 2:
            work(slice(None))
            return observations
        own, *others = (slice(*ends) for ends in pairwise(count * k // threads for k in range(threads + 1)))
        helped = _pool(os.getpid(), self._workers - 1).map(work, others)
        work(own)
        list(helped)
        return observations


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, since a fork leaves the threads behind."""
    return ThreadPoolExecutor(threads)

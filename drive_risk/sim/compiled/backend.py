"""Traffic from the numba engine."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from drive_risk.errors import InputError
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.tables import build_scene
from drive_risk.sim.compiled.threads import Threads
from drive_risk.sim.kernels import overtaking_plan as plan
from drive_risk.sim.kernels.drivers import COMMANDS
from drive_risk.sim.kernels.episodes import RESTART, run
from drive_risk.sim.kernels.scene import INTERSECTION, OVERTAKING, PATH
from drive_risk.sim.records import CAR
from drive_risk.sim.traffic import Traffic

MAX_BYTES = 8 * 2**30  # of cars and observations, over all slots


class CompiledTraffic(Traffic):
    """Computes the blueprint's episodes, on up to `workers` threads."""

    name = "compiled"

    def __init__(
        self, blueprint: Blueprint, n: int, workers: int, record: bool, render_mode: str | None, observe: bool
    ) -> None:
        super().__init__(blueprint, n, render_mode)
        self._scenes = build_scene(blueprint, observe)
        scene = self._scenes[0]
        self._shape = blueprint.sample.observation_space.shape if observe else (0,)
        self._commands = np.array([COMMANDS.index(a) for a in blueprint.sample.action_type.actions.values()])
        self._frames, self._record = int(scene["frames"]), record
        self._resetting, self._stepping = Threads(workers), Threads(workers)  # each learns its own pace
        # The most cars that one step can add. The junction's queues have no bound, so rows grow as needed.
        stream = math.ceil((plan.STREAM_AHEAD + 100 * scene["step_seconds"]) / plan.MIN_ONCOMING_GAP)
        self._arrivals = {INTERSECTION: 1, OVERTAKING: stream}.get(int(scene["layout"]), 0)
        cars = max(int(scene["vehicles"]) + 1, 6) + self._arrivals
        if n * (cars * CAR.itemsize + 4 * math.prod(self._shape)) > MAX_BYTES:
            raise InputError(f"{n:,} envs of {cars:,} cars need more than {MAX_BYTES >> 30} GB; use fewer")
        self._film = np.zeros((0, 0, 0), CAR)
        self._make_room(cars)
        self._filmed = np.zeros(n, int)  # cars in each slot's film; 0 after a reset
        self._streams = [np.random.PCG64(seed) for seed in np.random.SeedSequence().spawn(n)]
        self._attach()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach()

    def _attach(self) -> None:
        """Point the slots at their streams, which a copy has at other addresses."""
        self.slots["stream"] = [stream.ctypes.bit_generator.value for stream in self._streams]

    def reset(
        self, chosen: np.ndarray, seeds: Sequence[int | None] | None, traffic: np.ndarray
    ) -> np.ndarray:
        for slot, seed in zip(chosen.tolist(), seeds or (), strict=False):
            if seed is not None:
                self._streams[slot].state = np.random.PCG64(seed).state
        self.slots["traffic"][chosen] = traffic
        self._filmed[chosen] = 0
        return self._run(self._resetting, chosen, np.full(len(chosen), RESTART))

    def step(self, chosen: np.ndarray, actions: np.ndarray, forces: np.ndarray | None) -> np.ndarray:
        if self._arrivals:
            self._make_room(int(self.slots["count"].max()) + self._arrivals)
        if forces is not None:
            given = forces["frames"] > 0
            where = chosen[given], forces["car"][given]
            for name in ("speed", "rate", "frames"):
                self.cars[f"forced_{name}"][where] = forces[name][given]
        if self._record:
            self._filmed[chosen] = self.slots["count"][chosen]
        return self._run(self._stepping, chosen, self._commands[actions])

    def frames(self, slot: int) -> list[np.ndarray]:
        count = self._filmed[slot]
        return list(self._film[slot, :, :count].copy()) if count else [self.cars_of(slot)]

    def close(self) -> None:
        self._resetting.close()
        self._stepping.close()
        super().close()

    def _make_room(self, cars: int) -> None:
        super()._make_room(cars)
        if self._record and self._film.shape[2] < self.cars.shape[1]:
            film = np.zeros((len(self.cars), self._frames, self.cars.shape[1]), CAR)
            film[: len(self._film), : self._film.shape[1], : self._film.shape[2]] = self._film
            self._film = film

    def _run(self, threads: Threads, chosen: np.ndarray, commands: np.ndarray) -> np.ndarray:
        count, width = len(chosen), self.cars.shape[1]
        observations = np.zeros((count, math.prod(self._shape)), np.float32)
        state = (self._scenes, self.slots, self.cars, self.facts, self._film)

        def work(counters: np.ndarray, thread: int) -> None:
            run(*state, np.empty(width, PATH), chosen, commands, observations, counters, thread)

        threads.run(work, count, count * width * self._frames)
        return observations.reshape(count, *self._shape)

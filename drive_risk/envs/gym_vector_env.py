"""A scenario as a Gymnasium vector environment, for `gymnasium.make_vec`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, create_empty_array

from drive_risk.envs.batch import Batch
from drive_risk.envs.rows import put_rows
from drive_risk.envs.scenario import ScenarioLike
from drive_risk.errors import InputError


class DrivingVectorEnv(VectorEnv):
    """Resets a slot on the step after its episode ends, as Gymnasium's own vector environments do."""

    metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        scenario: ScenarioLike,
        num_envs: int = 1,
        config: Mapping[str, Any] | None = None,
        backend: str = "auto",
        n_threads: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.batch = Batch(scenario, num_envs, config, backend, n_threads, render_mode=render_mode)
        self.num_envs, self.render_mode = num_envs, render_mode
        self.metadata = self.metadata | {"render_fps": 1 / self.batch.dt}
        self.single_observation_space = self.batch.observation_space
        self.single_action_space = self.batch.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options:
            raise InputError("a vector env takes no reset options; pass config to gymnasium.make_vec")
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int | np.integer) else seed
        obs = self.batch.reset(seeds=seeds)
        self._ended[:] = False
        return obs, self._columns(dict(enumerate(self.batch.reset_infos())))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        running, ended = np.flatnonzero(~self._ended), np.flatnonzero(self._ended)
        if len(actions) != self.num_envs:
            raise InputError(f"expected {self.num_envs} actions, got {len(actions)}")
        taken = np.asarray(actions)[running]
        step = self.batch.step(taken, running)
        infos = dict(zip(running.tolist(), self.batch.infos(step, taken), strict=True))
        obs = create_empty_array(self.single_observation_space, self.num_envs)
        results = (np.zeros(self.num_envs), np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool))
        put_rows((obs, *results), running, step[:4])
        if len(ended):
            put_rows(obs, ended, self.batch.reset(ended))
            infos |= zip(ended.tolist(), self.batch.reset_infos(ended), strict=True)
        self._ended = results[1] | results[2]
        return obs, *results, self._columns(infos)

    def render(self) -> Any:
        return tuple(self.batch.render(slot) for slot in range(self.num_envs)) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self.batch.close()

    def _columns(self, infos: dict[int, dict[str, Any]]) -> dict[str, Any]:
        """Gymnasium's layout: an array per key, and under `_key` a mask of the slots that have it."""
        columns: dict[str, Any] = {}
        for key in dict.fromkeys([key for info in infos.values() for key in info]):
            cells = {slot: info[key] for slot, info in infos.items() if key in info}
            slots, values = np.fromiter(cells, int), list(cells.values())
            if isinstance(values[0], dict):
                columns[key] = self._columns(cells)
            elif isinstance(values[0], str | tuple):
                columns[key] = np.full(self.num_envs, None)
                columns[key][slots] = np.fromiter(values, object)
            else:
                stacked = np.array(values)
                columns[key] = np.zeros((self.num_envs, *stacked.shape[1:]), stacked.dtype)
                columns[key][slots] = stacked
            columns[f"_{key}"] = np.zeros(self.num_envs, bool)
            columns[f"_{key}"][slots] = True
        return columns

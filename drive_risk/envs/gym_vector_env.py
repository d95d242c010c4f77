"""A scenario as a Gymnasium vector environment, for `gymnasium.make_vec`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, create_empty_array

from drive_risk.envs.actions import action_rows
from drive_risk.envs.batch import Batch
from drive_risk.envs.gym_env import DrivingEnv
from drive_risk.envs.roster import Roster
from drive_risk.envs.rows import put_rows
from drive_risk.envs.scenario import ScenarioLike, load_scenario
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
        **arguments: Any,
    ) -> None:
        batch = Batch(
            load_scenario(scenario, config, **arguments),
            num_envs,
            None,
            backend,
            n_threads,
            False,
            render_mode,
        )
        self._roster = Roster(batch, config)
        self.num_envs, self.render_mode = num_envs, render_mode
        self.metadata = self.metadata | {
            "render_fps": DrivingEnv.of_slot(self._roster, 0).metadata["render_fps"]
        }
        self.single_observation_space = self.batch.observation_space
        self.single_action_space = self.batch.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._ended = np.zeros(num_envs, bool)

    @property
    def batch(self) -> Batch:
        """That of the first env. An env that is configured otherwise has another."""
        return self._roster.batches[0]

    @property
    def backend(self) -> str:
        """`compiled`, `hybrid` or `highway-env`."""
        return self.batch.backend

    @cached_property
    def envs(self) -> list[DrivingEnv]:
        """The single envs, for their attributes and methods."""
        return [DrivingEnv.of_slot(self._roster, slot) for slot in range(self.num_envs)]

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return tuple(getattr(env, name) for env in self.envs)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return tuple(found(*args, **kwargs) if callable(found) else found for found in self.get_attr(name))

    def set_attr(self, name: str, values: Any) -> None:
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        for env, value in zip(self.envs, each, strict=True):
            setattr(env, name, value)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options and options.keys() != {"config"}:
            raise InputError(f"a vector env's only reset option is config, not {', '.join(options)}")
        if options:
            self.call("configure", options["config"])
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int | np.integer) else seed
        obs, infos = self._roster.reset(None, seeds)
        self._ended[:] = False
        return obs, self._columns(dict(enumerate(infos)))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        running, ended = np.flatnonzero(~self._ended), np.flatnonzero(self._ended)
        actions = action_rows(actions, self.single_action_space)
        if len(actions) != self.num_envs:
            raise InputError(f"expected {self.num_envs} actions, got {len(actions)}")
        step, step_infos = self._roster.step(actions[running], running)
        infos = dict(zip(running.tolist(), step_infos, strict=True))
        obs = create_empty_array(self.single_observation_space, self.num_envs)
        results = (np.zeros(self.num_envs), np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool))
        put_rows((obs, *results), running, step)
        if len(ended):
            first, first_infos = self._roster.reset(ended)
            put_rows(obs, ended, first)
            infos |= zip(ended.tolist(), first_infos, strict=True)
        self._ended = results[1] | results[2]
        return obs, *results, self._columns(infos)

    def render(self) -> Any:
        return self.call("render") if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self._roster.close()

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

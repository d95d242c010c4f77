"""A scenario as a stable-baselines3 VecEnv."""

import time
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from drive_risk.envs.batch import Batch
from drive_risk.envs.rows import put_rows, take_row
from drive_risk.envs.scenario import ScenarioLike
from drive_risk.envs.task import RUNNING
from drive_risk.errors import InputError


class DrivingVecEnv(VecEnv):
    """Behaves as a `DummyVecEnv` over monitored single envs does. `batch` is the core beneath it."""

    def __init__(self, batch: Batch, render_mode: str | None = None) -> None:
        self.batch, self.render_mode = batch, render_mode
        super().__init__(batch.n, batch.observation_space, batch.action_space)
        self.metadata["render_fps"] = 1 / batch.dt
        self.config = batch.scenario.config
        self.n_outcomes = len(batch.disturbance_names)
        self._imposed: np.ndarray | None = None
        self._returns, self._lengths = np.zeros(batch.n), np.zeros(batch.n, int)
        self._created = time.time()

    def reset(self) -> Any:
        if any(self._options):
            self._reset_options()
            raise InputError("a VecEnv takes no reset options; pass config to make_vec_env")
        obs = self.batch.reset(seeds=self._seeds)
        self.reset_infos = self.batch.reset_infos()
        self._reset_seeds()
        self._returns[:], self._lengths[:], self._imposed = 0, 0, None
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        imposed, self._imposed = self._imposed, None
        step = self.batch.step(self._actions, disturbances=imposed)
        infos = self.batch.infos(step, self._actions)
        for info, cut_off in zip(infos, (step.truncated & ~step.terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = cut_off
        self._returns += step.reward
        self._lengths += 1
        dones = step.outcome != RUNNING
        ended = dones.nonzero()[0]
        if len(ended):
            self._restart(ended, step.obs, infos)
        return step.obs, step.reward.astype(np.float32), dones, infos

    def _restart(self, ended: np.ndarray, obs: Any, infos: list[dict[str, Any]]) -> None:
        slots, elapsed = ended.tolist(), round(time.time() - self._created, 6)
        totals = zip(
            slots, self._returns[ended].round(6).tolist(), self._lengths[ended].tolist(), strict=True
        )
        for slot, total, length in totals:
            infos[slot]["episode"] = {"r": total, "l": length, "t": elapsed}
            infos[slot]["terminal_observation"] = take_row(obs, slot)
        self._returns[ended], self._lengths[ended] = 0, 0
        put_rows(obs, ended, self.batch.reset(ended))
        for slot, info in zip(slots, self.batch.reset_infos(ended), strict=True):
            self.reset_infos[slot] = info

    def outcome_probabilities(self, actions: np.ndarray) -> np.ndarray:
        """The probability of each disturbance in the coming step, `[envs, events]`; the first is none."""
        return self.batch.disturbance_probabilities()

    def impose_outcome(self, events: np.ndarray) -> None:
        """Make the coming step's disturbances these; -1 leaves an env's to chance."""
        self._imposed = events

    def get_images(self) -> list[np.ndarray | None]:
        return [self.batch.render(slot) for slot in range(self.num_envs)]

    def close(self) -> None:
        self.batch.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"the envs are slots of one batch, so {attr_name!r} cannot be set on them")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name != "render":
            raise AttributeError(f"the envs are slots of one batch, and have no method {method_name!r}")
        return [self.batch.render(slot) for slot in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


def make_vec_env(
    scenario: ScenarioLike,
    n_envs: int = 1,
    *,
    seed: int | None = None,
    config: Mapping[str, Any] | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
) -> DrivingVecEnv:
    """Create a monitored stable-baselines3 `VecEnv`, whose env `i` starts from `seed + i`.

    Args:
        scenario: a preset's name, a TOML file, a highway-env id, or a subclass of a highway-env environment.
        config: highway-env settings, merged deeply over the scenario's.
        backend: `compiled`, `highway-env`, or `auto` for the first where it supports every setting.
        n_threads: threads of the engine, or processes of highway-env; one per core by default.
    """
    env = DrivingVecEnv(Batch(scenario, n_envs, config, backend, n_threads), render_mode="rgb_array")
    if seed is not None:
        env.seed(seed)
    return env

"""A scenario as a stable-baselines3 VecEnv."""

import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common import env_util
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from drive_risk.envs.batch import Batch
from drive_risk.envs.gym_env import DrivingEnv, make_env, spec_of
from drive_risk.envs.roster import Roster
from drive_risk.envs.rows import put_rows, take_row
from drive_risk.envs.scenario import Scenario, ScenarioLike, is_id, is_scenario, load_scenario
from drive_risk.errors import InputError
from drive_risk.limits import MAX_ENVS, check_count
from drive_risk.sim.config import plain_config
from drive_risk.sim.rows import stack_rows


class DrivingVecEnv(VecEnv):
    """Behaves as a `DummyVecEnv` over monitored single envs does, but steps them as one `batch`.

    Args:
        config: the one that the user passed.
        monitor: puts a `Monitor` on the env of a slot.
    """

    def __init__(
        self,
        batch: Batch,
        config: Mapping[str, Any] | None = None,
        monitor: Callable[[DrivingEnv, int], Monitor] = lambda env, slot: Monitor(env),
    ) -> None:
        self.roster, self._monitors = Roster(batch, config), []
        spec = spec_of(batch, {"scenario": batch.scenario, "render_mode": batch.render_mode})
        for slot in range(batch.n):
            env = DrivingEnv.of_slot(self.roster, slot)
            env.spec = spec
            self._monitors.append(monitor(env, slot))
            self._monitors[slot].needs_reset = False  # the batch resets it unseen
        # Each finished episode's slot, return, length and time. The monitors get them when somebody may look.
        self._untold: tuple[list[Any], ...] = [], [], [], []
        self._shown = False
        super().__init__(batch.n, batch.observation_space, batch.action_space)
        self.metadata = dict(self._monitors[0].metadata)
        self.n_outcomes = len(batch.disturbance_names)
        self._returns, self._lengths = np.zeros(batch.n), np.zeros(batch.n, int)
        self._created = time.time()
        self._logged = bool(self._monitors[0].results_writer or self._monitors[0].info_keywords)

    @property
    def envs(self) -> list[Monitor]:
        """The single envs, for their attributes and methods."""
        self._shown = True
        self._tell_monitors()
        return self._monitors

    @property
    def batch(self) -> Batch:
        """That of the first env. An env that is configured otherwise has another."""
        return self.roster.batches[0]

    @property
    def backend(self) -> str:
        """`compiled`, `hybrid` or `highway-env`."""
        return self.batch.backend

    @property
    def config(self) -> Mapping[str, Any]:
        """The first env's, to be read only. `env_method("configure", ...)` changes it."""
        return MappingProxyType(self.batch.scenario.config)

    def reset(self) -> Any:
        options, self.roster.imposed = self._options, None
        self._reset_options()
        if any(options):
            envs = zip(self._monitors, self._seeds, options, strict=True)
            firsts, infos = zip(
                *(env.unwrapped.reset(seed=seed, options=own) for env, seed, own in envs), strict=True
            )
            obs, self.reset_infos = stack_rows(list(firsts)), list(infos)
        else:
            obs, self.reset_infos = self.roster.reset(None, self._seeds)
        self._reset_seeds()
        self._returns[:], self._lengths[:] = 0, 0
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        (obs, rewards, terminated, truncated), infos = self.roster.step(self._actions)
        for info, cut_off in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = cut_off
        self._returns += rewards
        self._lengths += 1
        dones = terminated | truncated
        ended = dones.nonzero()[0]
        if len(ended):
            self._restart(ended, obs, infos)
        return obs, rewards.astype(np.float32), dones, infos

    def _restart(self, ended: np.ndarray, obs: Any, infos: list[dict[str, Any]]) -> None:
        slots, elapsed = ended.tolist(), round(time.time() - self._created, 6)
        returns, lengths = self._returns[ended].round(6).tolist(), self._lengths[ended].tolist()
        lasts = obs[ended] if isinstance(obs, np.ndarray) else [take_row(obs, slot) for slot in slots]
        for slot, total, length, last in zip(slots, returns, lengths, lasts, strict=True):
            info = infos[slot]
            info["episode"], info["terminal_observation"] = {"r": total, "l": length, "t": elapsed}, last
        for column, values in zip(
            self._untold, (slots, returns, lengths, [elapsed] * len(slots)), strict=True
        ):
            column += values
        if self._shown:
            self._tell_monitors()
        for slot in slots if self._logged else ():
            info, monitor = infos[slot], self._monitors[slot]
            info["episode"] |= {key: info[key] for key in monitor.info_keywords}
            if monitor.results_writer:
                monitor.results_writer.write_row(info["episode"])
        self._returns[ended], self._lengths[ended] = 0, 0
        first, first_infos = self.roster.reset(ended)
        put_rows(obs, ended, first)
        for slot, info in zip(slots, first_infos, strict=True):
            self.reset_infos[slot] = info

    def _tell_monitors(self) -> None:
        for slot, total, length, elapsed in zip(*self._untold, strict=True):
            monitor = self._monitors[slot]
            monitor.episode_returns.append(total)
            monitor.episode_lengths.append(length)
            monitor.episode_times.append(elapsed)
            monitor.total_steps += length
        self._untold = [], [], [], []

    def outcome_probabilities(self, actions: np.ndarray) -> np.ndarray:
        """The probability of each disturbance in the coming step, `[envs, events]`; the first is none."""
        return self.roster.ask(Batch.disturbance_probabilities)

    def available_actions(self) -> np.ndarray:
        """Whether `get_available_actions` lists each meta-action, `[envs, actions]`."""
        return self.roster.ask(Batch.available_actions)

    def impose_outcome(self, events: np.ndarray) -> None:
        """Make the coming step's disturbances these; -1 leaves an env's to chance."""
        self.roster.impose(slice(None), events)

    def get_images(self) -> list[np.ndarray | None]:
        return [batch.render(slot) for slot, batch in enumerate(self.roster.batches)]

    def close(self) -> None:
        for env in self._monitors:
            env.close()
        self.roster.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        self._tell_monitors()
        return [self._monitors[slot].get_wrapper_attr(attr_name) for slot in self._get_indices(indices)]

    def has_attr(self, attr_name: str) -> bool:
        return self._monitors[0].has_wrapper_attr(attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        for slot in self._get_indices(indices):
            setattr(self._monitors[slot].unwrapped, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [issubclass(Monitor, wrapper_class) for _ in self._get_indices(indices)]


def make_vec_env(
    env_id: ScenarioLike | Callable[..., gymnasium.Env] | None = None,
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int = 0,
    monitor_dir: str | None = None,
    wrapper_class: Callable[..., gymnasium.Env] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: Any = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    monitor_kwargs: dict[str, Any] | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
    *,
    scenario: ScenarioLike | None = None,
    config: Mapping[str, Any] | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
) -> Any:
    """Create a monitored `VecEnv` from the arguments of SB3's function. Env `i` starts from `seed + i`.

    The envs are one batch, also if `vec_env_cls` is `DummyVecEnv` or `SubprocVecEnv`. With a `wrapper_class`,
    a function as `env_id`, a window or a VecEnv class of your own, they are separate envs in that class.

    Args:
        env_id: whatever `make_env` takes, any other Gymnasium id, or a function that makes an env.
        env_kwargs: arguments of `make_env`, or of that function.
        scenario: another name for `env_id`.
        config: short for `env_kwargs={"config": ...}`.
        backend: `compiled`, `hybrid`, `highway-env`, or `auto` for the first of these that is exact.
        n_threads: threads of the engine, or processes where a class runs; one per core by default.
    """
    check_count("the number of envs", n_envs, 1, MAX_ENVS)
    source: Any = scenario if env_id is None else env_id
    given, monitoring = dict(env_kwargs or {}), monitor_kwargs or {}
    if config is not None and given.setdefault("config", config) is not config:
        raise InputError("pass the config once: as config=, or in env_kwargs")
    if backend != "auto":
        given["backend"] = backend

    def separate(make: Any, arguments: dict[str, Any] | None = None) -> VecEnv:
        return env_util.make_vec_env(
            *(make, n_envs, seed, start_index, monitor_dir, wrapper_class, arguments),
            *(vec_env_cls, vec_env_kwargs, monitor_kwargs, wrapper_kwargs),
        )

    if not is_scenario(source):
        if not (callable(source) or isinstance(source, str)):
            raise InputError(f"make_vec_env needs a scenario, an id or a function, not {source!r}")
        return separate(source, given)

    config, backend = given.pop("config", None), given.pop("backend", backend)
    mode, _ = given.pop("render_mode", "rgb_array"), given.pop("disable_env_checker", None)
    limit = None if is_id(source) else given.pop("max_episode_steps", None)
    resolved = load_scenario(source, config, **given)
    plain_monitor = monitoring.get("allow_early_resets", True) and not monitoring.get("reset_keywords")
    plain = (
        vec_env_cls in (None, DummyVecEnv, SubprocVecEnv) and mode in (None, "rgb_array") and plain_monitor
    )
    if wrapper_class or limit or not plain:
        return separate(partial(_one_env, resolved, resolved.blueprint().spec, config, backend, mode, limit))

    def monitor(env: DrivingEnv, slot: int) -> Monitor:
        path = None if monitor_dir is None else os.path.join(monitor_dir, str(start_index + slot))
        return Monitor(env, path, **monitoring)

    threads = 1 if vec_env_cls is DummyVecEnv and n_threads is None else n_threads
    env = DrivingVecEnv(Batch(resolved, n_envs, None, backend, threads, render_mode=mode), config, monitor)
    if seed is not None:
        env.action_space.seed(seed + start_index)
    env.seed(seed)
    return env


def _one_env(
    scenario: Scenario, spec: Any, config: Any, backend: str, mode: Any, limit: Any
) -> gymnasium.Env:
    """It may run in a worker process, which lacks the ids that the program has registered."""
    gymnasium.registry.setdefault(spec.id, spec)
    env = make_env(scenario, limit, backend=backend, render_mode=mode)
    env.unwrapped._roster.given = plain_config(config or {})
    return env

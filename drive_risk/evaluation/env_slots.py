"""Gymnasium envs that a user brought, as slots: in this process, or in the workers of a `SubprocVecEnv`."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from highway_env.envs.common.abstract import AbstractEnv
from highway_env.envs.common.graphics import EnvViewer
from stable_baselines3.common.vec_env import SubprocVecEnv

from drive_risk.envs.actions import listed_actions, valid_actions
from drive_risk.envs.gym_env import DrivingEnv
from drive_risk.envs.meaning import Meaning, marked, meaning_of, plain
from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.envs.sighting import Guard, Guarding, Setting, Sighting, setting_of, sighting_of
from drive_risk.envs.stock_config import ConfigWarning
from drive_risk.errors import InputError
from drive_risk.evaluation.passive import active_layers
from drive_risk.evaluation.slots import Played, Shot, Slots, masks_of
from drive_risk.sim.rows import stack_rows
from drive_risk.wrappers.episode_log import EPISODE
from drive_risk.wrappers.watcher import Ending, Origin, Watcher, layers_of, origin_of

# (method of `Seat`, {slot: its arguments}) -> the result of each of those slots
Call = Callable[[str, dict[int, tuple[Any, ...]]], list[Any]]

_SEAT = "drive_risk_seat"  # the attribute that holds a worker's seat, on its outermost env


class Description(NamedTuple):
    """What is known of an env before it is played. `active` names its wrappers, less the passive ones."""

    origin: Origin
    active: list[str]
    meaning: Meaning | None
    backend: str  # "gymnasium" where there is no traffic
    scenario: Scenario | None = None  # if one has the innermost env's episodes
    guard: Guard | None = None  # of a shield among the wrappers


class Seat:
    """One env and the watcher on it. Arguments and results can be sent between processes."""

    def __init__(self, env: gym.Env) -> None:
        self._env, self._core = env, env.unwrapped
        self._watcher: Any = None

    def describe(self) -> Description:
        core, active = self._core, [type(layer).__name__ for layer in active_layers(self._env)]
        guard = next((layer.guard for layer in layers_of(self._env) if isinstance(layer, Guarding)), None)
        if isinstance(core, DrivingEnv):
            scenario = None if core.batch.customised else core.batch.scenario
            return Description(origin_of(self._env), active, marked(core), core.backend, scenario, guard)
        if isinstance(core, AbstractEnv):
            return Description(origin_of(self._env), active, meaning_of(core), "highway-env", None, guard)
        return Description(origin_of(self._env), active, None, "gymnasium")

    def scenario(self) -> Scenario | None:
        """The stock scenario whose episodes are those of a plain highway-env env, if there is one."""
        core: Any = self._core
        if not (isinstance(core, AbstractEnv) and core.spec and core.spec.id in gym.registry):
            return None
        config = {key: value for key, value in core.config.items() if key != "offscreen_rendering"}
        arguments = {
            key: value for key, value in core.spec.kwargs.items() if key not in ("config", "render_mode")
        }
        with suppress(InputError), warnings.catch_warnings(action="ignore", category=ConfigWarning):
            found = load_scenario(core.spec.id, config, **arguments)
            kept = config.keys() & found.config.keys()
            return found if all(plain(found.config[key]) == plain(config[key]) for key in kept) else None
        return None

    def watch(self, record: bool) -> tuple[gym.Space, gym.Space]:
        core = self._core
        if isinstance(core, AbstractEnv | DrivingEnv):
            core.define_spaces()  # `configure` leaves that to the next reset
        if record and isinstance(core, DrivingEnv):
            core.batch.record = True
        self._watcher = Watcher(self._env, record=record)
        return self._env.observation_space, self._env.action_space

    def guard(self, guard: Guard) -> None:
        self._watcher.guard = guard

    def setting(self) -> Setting:
        return setting_of(self._core)

    def sighting(self) -> Sighting:
        return sighting_of(self._core).alone()

    def translates(self) -> bool:
        """Whether a wrapper says that it changes actions."""
        return any(isinstance(layer, gym.ActionWrapper) for layer in layers_of(self._env))

    def release(self) -> None:
        self._watcher.release()
        if isinstance(self._core, DrivingEnv):
            self._core.batch.record = False

    def reset(self, seed: int) -> Any:
        self._watcher.begin(seed)
        return self._env.reset(seed=seed)[0]

    def step(self, action: Any) -> tuple[Any, Any, dict[str, Any], Ending | None]:
        obs, reward, terminated, truncated, info = self._env.step(action)
        self._watcher.add(reward, info)
        reward, (terminated, truncated) = (
            self._watcher.reward(reward),
            self._watcher.endings(terminated, truncated),
        )
        ending = self._watcher.finish(terminated) if terminated or truncated else None
        return obs, reward, info | {"TimeLimit.truncated": truncated and not terminated}, ending

    def action_masks(self) -> np.ndarray | None:
        return masks_of(self._env)

    def take_shots(self) -> list[tuple[Any, list[np.ndarray]]]:
        shots, self._watcher.shots = self._watcher.shots, []
        return shots

    def render(self) -> Any:
        core, mode = self._core, self._core.render_mode
        if "rgb_array" not in core.metadata.get("render_modes", ()) and mode != "rgb_array":
            return None
        if isinstance(core, AbstractEnv) and mode != "rgb_array":  # its own viewer would open a window
            viewer = EnvViewer(core, core.config | {"offscreen_rendering": True})
            viewer.display()
            return viewer.get_image()
        core.render_mode = "rgb_array"
        try:
            return self._env.render()
        finally:
            core.render_mode = mode

    def frame_rate(self) -> float | None:
        if isinstance(self._core, AbstractEnv | DrivingEnv):  # whose `render_fps` is twice real time
            return self._core.config["policy_frequency"]
        return self._env.metadata.get("render_fps")


class EnvSlots(Slots):
    """Plays envs as they are, wrappers and all, until `release`. `endings` has each seed's `Ending`."""

    def __init__(self, call: Call, n: int, *, record: bool = False) -> None:
        self._call, self.n, self._record = call, n, record
        self.endings: dict[int, Ending] = {}
        self.shots = []  # of slot 0, with `record`
        self.observation_space, self.action_space = self._each("watch", range(n), record)[0]

    def describe(self) -> Description:
        found = self._each("describe", range(self.n))
        if len({description.origin for description in found}) > 1:
            raise InputError(
                "the envs side by side differ in their settings or wrappers; evaluate each kind alone"
            )
        if found[0].backend == "highway-env" and found[0].scenario is None:
            return found[0]._replace(scenario=self._each("scenario", [0])[0])
        return found[0]

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Any:
        return stack_rows(self._call("reset", _rows(slots, seeds.tolist())))

    def step(self, actions: Any, slots: np.ndarray) -> Played:
        actions = valid_actions(actions, self.action_space, len(slots))
        if self.action_space.shape is None:
            actions = listed_actions(actions, self.action_space)
        obs, rewards, infos, endings = zip(*self._call("step", _rows(slots, actions)), strict=True)
        self._infos, ended = list(infos), [ending for ending in endings if ending]
        self.endings |= {int(ending.record["seed"][0]): ending for ending in ended}
        if self._record and slots[0] == 0:
            disturbance = str(infos[0].get("disturbance", "none")).replace("none", "")
            taken, overridden = self._each("take_shots", [0])[0], infos[0].get("overridden", False)
            self.shots += [Shot(action, disturbance, cars, overridden) for action, cars in taken]
        records = np.concatenate([np.zeros(0, EPISODE), *(ending.record for ending in ended)])
        done = np.array([ending is not None for ending in endings])
        return Played(stack_rows(list(obs)), np.array(rewards, float).reshape(-1), done, records)

    def infos(self) -> list[dict[str, Any]]:
        return self._infos

    def action_masks(self, slots: np.ndarray) -> np.ndarray | None:
        masks = self._each("action_masks", slots.tolist())
        return None if masks[0] is None else np.array(masks)

    def guard(self, guard: Guard) -> None:
        """Let `guard` replace the actions that reach the innermost envs from now on."""
        self._guard = guard
        self._each("guard", range(self.n), guard)

    def guard_masks(self, slots: np.ndarray) -> np.ndarray:
        return np.concatenate([self._guard.allowed(each) for each in self._each("sighting", slots.tolist())])

    def render(self) -> Any:
        """The picture of slot 0, or None if the env draws none."""
        return self._each("render", [0])[0]

    def frame_rate(self) -> float | None:
        """The env's steps per second, if it tells."""
        return self._each("frame_rate", [0])[0]

    def release(self) -> None:
        self._each("release", range(self.n))

    def _each(self, method: str, slots: Sequence[int], *arguments: Any) -> list[Any]:
        return self._call(method, dict.fromkeys(slots, arguments))


def seats_here(envs: Sequence[gym.Env]) -> Call:
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise InputError("the function returned the same env twice; have it make a new one each time")
    seats = [Seat(env) for env in envs]
    return lambda method, calls: [getattr(seats[slot], method)(*given) for slot, given in calls.items()]


def seats_in_workers(venv: SubprocVecEnv) -> Call:
    if venv.closed:
        raise InputError("the SubprocVecEnv is closed; pass the function that made its envs")
    for slot in range(venv.num_envs):
        venv.set_attr(_SEAT, _sit_down, slot)
        venv.env_method(_SEAT, slot, indices=slot)

    def call(method: str, calls: dict[int, tuple[Any, ...]]) -> list[Any]:
        results = venv.env_method(_SEAT, method, calls, indices=list(calls))
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    return call


def _sit_down(slot: int) -> None:
    """Runs in a worker. SB3's protocol calls attributes of the env without passing it, so ask the caller."""
    env = inspect.stack(0)[1].frame.f_locals["env"]
    setattr(env, _SEAT, partial(_serve, Seat(env), slot))


def _serve(seat: Seat, slot: int, method: str, calls: dict[int, tuple[Any, ...]]) -> Any:
    try:
        return getattr(seat, method)(*calls[slot])
    except Exception as error:  # raised here, it would end the user's worker
        return error


def _rows(slots: np.ndarray, values: Any) -> dict[int, tuple[Any, ...]]:
    return {slot: (value,) for slot, value in zip(slots.tolist(), values, strict=True)}

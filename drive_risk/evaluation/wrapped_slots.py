"""The slots of a batch, each under its own copy of the Gymnasium wrappers that a model trained with."""

from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from highway_env.envs.common.abstract import AbstractEnv

from drive_risk.envs.actions import valid_actions
from drive_risk.envs.rows import take_row
from drive_risk.errors import InputError
from drive_risk.evaluation.cloning import clone
from drive_risk.evaluation.passive import active_layers
from drive_risk.evaluation.slots import REMEDY, BatchSlots, Played, Slots, masks_of
from drive_risk.sim.rows import stack_rows
from drive_risk.wrappers.episode_log import EPISODE
from drive_risk.wrappers.watcher import layers_of

# These hand each action on once, so the whole batch can take its step before they ask for it.
_RELAYS = tuple(
    kind.step
    for kind in (
        *(gym.Wrapper, gym.ObservationWrapper, gym.RewardWrapper, gym.ActionWrapper),
        *(wrappers.FrameStackObservation, wrappers.TimeAwareObservation, wrappers.NormalizeReward),
    )
)


class SlotEnv(gym.Env):
    """One slot, as the env beneath the copied wrappers. It stands in for `original`."""

    def __init__(self, base: BatchSlots, slot: int, original: gym.Env) -> None:
        self._original, self._base, self._slots = original, base, np.array([slot])
        self.observation_space, self.action_space = base.observation_space, base.action_space
        self.config, self.spec = MappingProxyType(base.batch.scenario.config), original.spec
        self.seed_due: int | None = None
        self.step_due: tuple[Any, ...] | None = None  # already taken, with the rest of the batch
        self.record: np.ndarray | None = None  # once the scenario has ended the episode

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self._original, name):
            raise AttributeError(name)
        if name == "configure":
            raise InputError(f"a wrapper of the model reconfigures its env; {REMEDY}")
        return getattr(self._live(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        own = "record" not in vars(self) or name in vars(self) or hasattr(type(self), name)
        if own or not hasattr(self._base.batch.blueprint.sample, name):
            super().__setattr__(name, value)
        else:
            setattr(self._live(), name, value)

    @property  # type: ignore[misc]
    def np_random(self) -> np.random.Generator:
        """In highway-env, a wrapper's draws come out of the traffic's stream."""
        shared = isinstance(self._original, AbstractEnv) or self._base.batch.scenario.is_id
        return self._live().np_random if shared else super().np_random

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        due, self.seed_due, self.record = self.seed_due, None, None
        if due is None or seed not in (due, None) or options:
            raise InputError(f"a wrapper of the model starts episodes in its own way; {REMEDY}")
        super().reset(seed=due)
        obs = self._base.reset(self._slots, np.array([due]))
        return take_row(obs, 0), self._base.batch.reset_infos(self._slots)[0]

    def step(self, action: Any) -> Any:
        if self.step_due is None:
            step_together([self], np.asarray(action)[None])
        result, self.step_due = self.step_due, None
        return result

    def _live(self) -> Any:
        return self._base.batch.highway_env(int(self._slots[0]))


def step_together(cores: list[SlotEnv], actions: np.ndarray) -> None:
    base = cores[0]._base
    played = base.step(actions, np.concatenate([core._slots for core in cores]))
    step, infos, records = base.latest, base.infos(), iter(played.records[:, None])
    flags = zip(played.rewards.tolist(), step.terminated.tolist(), step.truncated.tolist(), strict=True)
    for row, (core, (reward, terminated, truncated)) in enumerate(zip(cores, flags, strict=True)):
        core.step_due = take_row(played.obs, row), reward, terminated, truncated, infos[row]
        if terminated or truncated:
            core.record = next(records)


class WrappedSlots(Slots):
    """The wrappers of `like` show the observations and take the actions. Episodes stay the scenario's own."""

    def __init__(self, base: BatchSlots, like: gym.Env) -> None:
        self.n = base.n
        self._cores = [SlotEnv(base, slot, like.unwrapped) for slot in range(base.n)]
        self.envs = [wrapped_like(like, core) for core in self._cores]
        self.observation_space, self.action_space = self.envs[0].observation_space, self.envs[0].action_space
        self._relayed = all(type(layer).step in _RELAYS for layer in active_layers(like))
        self._lengths = np.zeros(base.n, int)
        self._translators = [_take_translators(env) if self._relayed else [] for env in self.envs]

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Any:
        rows, self._lengths[slots] = [], 0
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            self._cores[slot].seed_due = seed
            rows.append(self.envs[slot].reset(seed=seed)[0])
        return stack_rows(rows)

    def step(self, actions: Any, slots: np.ndarray) -> Played:
        if self.action_space.shape is not None:
            actions = valid_actions(actions, self.action_space, len(slots))
        cores = [self._cores[slot] for slot in slots]
        if self._relayed:
            pairs = zip(slots.tolist(), actions, strict=True)
            step_together(cores, np.array([_translated(self._translators[slot], a) for slot, a in pairs]))
        steps = [self.envs[slot].step(action) for slot, action in zip(slots.tolist(), actions, strict=True)]
        obs, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        self._infos, done = list(infos), np.logical_or(terminated, truncated)
        if done.tolist() != [core.record is not None for core in cores]:
            raise InputError(
                f"a wrapper of the model ends episodes at another time than the scenario; {REMEDY}"
            )
        self._lengths[slots] += 1
        records = np.concatenate([np.zeros(0, EPISODE), *(c.record for c in cores if c.record is not None)])
        records["length"] = self._lengths[slots[done]]
        return Played(stack_rows(list(obs)), np.array(rewards, float), done, records)

    def infos(self) -> list[dict[str, Any]]:
        return self._infos

    def action_masks(self, slots: np.ndarray) -> np.ndarray | None:
        masks = [masks_of(self.envs[slot]) for slot in slots]
        return None if masks[0] is None else np.array(masks)


def _take_translators(env: gym.Env) -> list[Callable[[Any], Any]]:
    """The `action` method of each ActionWrapper, outermost first. `step` then calls them no more."""
    layers = [layer for layer in layers_of(env)[::-1] if type(layer).step is gym.ActionWrapper.step]
    translators = [layer.action for layer in layers]  # type: ignore[attr-defined]
    for layer in layers:
        vars(layer)["action"] = np.asarray
    return translators


def _translated(translators: list[Callable[[Any], Any]], action: Any) -> Any:
    for translate in translators:
        action = translate(action)
    return action


def wrapped_like(like: gym.Env, core: gym.Env) -> gym.Env:
    """`core` under copies of the wrappers of `like`, whose statistics are frozen."""
    env: Any = core
    swaps, active = {id(like.unwrapped): env}, active_layers(like)
    for layer in layers_of(like):
        if layer in active:
            env = clone(layer, swaps)
            if isinstance(env, wrappers.NormalizeObservation | wrappers.NormalizeReward):
                env.update_running_mean = False
        swaps[id(layer)] = env
    return env

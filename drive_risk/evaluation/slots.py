"""The one interface that evaluation plays: slots that are reset from seeds, and stepped."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from drive_risk.envs.actions import listed_actions, valid_actions
from drive_risk.envs.batch import Batch
from drive_risk.envs.sighting import Guard, sighting_in
from drive_risk.wrappers.episode_log import EpisodeLog

REMEDY = "pass a wrapped env, or a function that makes one, in place of the scenario"
# (actions, slots) -> the disturbance to impose on each of those slots' steps; -1 leaves one to chance.
Steer = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Played(NamedTuple):
    """A row for each slot that was stepped, and the EPISODE record of each that is `done`."""

    obs: Any
    rewards: np.ndarray
    done: np.ndarray
    records: np.ndarray


class Shot(NamedTuple):
    """One step of the innermost env: its action, its disturbance or "", and a car table for each frame."""

    action: Any
    disturbance: str
    frames: list[np.ndarray]
    overridden: bool


class Slots(ABC):
    """`n` envs side by side. `slots` is an array of distinct numbers, and nothing resets by itself.

    With `in_waves`, a reset ends every episode under way, so slots are reset only when all are free.
    """

    n: int
    observation_space: gym.Space
    action_space: gym.Space
    in_waves = False
    shots: list[Shot]

    @abstractmethod
    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Any:
        """Start the episode of each seed, and return a row of observations for each."""

    @abstractmethod
    def step(self, actions: Any, slots: np.ndarray) -> Played:
        """Take an action in each slot."""

    @abstractmethod
    def infos(self) -> list[dict[str, Any]]:
        """The `info` of each slot in the latest step, with SB3's `TimeLimit.truncated`."""

    def action_masks(self, slots: np.ndarray) -> np.ndarray | None:
        """The actions that each slot allows now, if the env says."""
        return None


class BatchSlots(Slots):
    """The slots of a `Batch`. On a recording batch, `shots` collects every step of slot 0."""

    def __init__(self, batch: Batch, *, record: bool = False) -> None:
        self.batch, self.n = batch, batch.n
        self.observation_space, self.action_space = batch.observation_space, batch.action_space
        self.steer: Steer | None = None
        self._guard: Guard | None = None
        self._overridden: Any = None  # in the latest step
        self._record, self.shots = record, []
        self.log = EpisodeLog(batch.n, batch.dt)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Any:
        self.log.start(slots, seeds)
        return self.batch.reset(slots, seeds)

    def guard(self, guard: Guard) -> None:
        """Let `guard` replace actions from now on."""
        self._guard = guard

    def guard_masks(self, slots: np.ndarray) -> np.ndarray:
        assert self._guard
        return self._guard.allowed(sighting_in(self.batch, slots))

    def step(self, actions: Any, slots: np.ndarray) -> Played:
        self._overridden = None
        if self._guard:
            sighting, wanted = (
                sighting_in(self.batch, slots),
                valid_actions(actions, self.action_space, len(slots)),
            )
            actions = self._guard.decide(sighting, wanted)
            self._overridden = actions != wanted
            self.log.add_overrides(slots, self._overridden)
        step = self.batch.step(actions, slots, self.steer(actions, slots) if self.steer else None)
        self.latest, self._actions = step, actions
        self.log.add(slots, step.reward, step.facts)
        if self._record and slots[0] == 0:
            disturbance = self.batch.disturbance_names[step.disturbance[0]] if step.disturbance[0] else ""
            self.shots.append(
                Shot(
                    listed_actions(actions, self.action_space)[0],
                    disturbance,
                    [cars.copy() for cars in self.batch.frames(0)],
                    self._overridden is not None and bool(self._overridden[0]),
                )
            )
        done = step.terminated | step.truncated
        records = self.log.finish(slots[done], step.outcome[done], step.facts[done])
        return Played(step.obs, step.reward, done, records)

    def infos(self) -> list[dict[str, Any]]:
        step = self.latest
        infos = self.batch.infos(step, self._actions)
        for info, cut_off in zip(infos, (step.truncated & ~step.terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = cut_off
        for row, info in enumerate(infos if self._overridden is not None else ()):
            info["overridden"], info["applied_action"] = bool(self._overridden[row]), int(self._actions[row])
        return infos


def common_masks(own: np.ndarray | None, guards: np.ndarray) -> np.ndarray:
    """The actions that an env's own masks and a guard both allow; the guard's alone where there are none."""
    both = guards if own is None else np.logical_and(own, guards)
    return np.where(both.any(-1, keepdims=True), both, guards)


def masks_of(env: gym.Env) -> np.ndarray | None:
    """What `action_masks()` gives, on whichever layer of `env` has it."""
    return env.get_wrapper_attr("action_masks")() if env.has_wrapper_attr("action_masks") else None

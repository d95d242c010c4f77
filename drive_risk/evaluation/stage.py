"""A policy set before whatever it drives: a scenario, an env, a function that makes one, or a VecEnv."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv

from drive_risk.envs.scenario import Scenario, ScenarioLike
from drive_risk.envs.sighting import Guard
from drive_risk.errors import InputError
from drive_risk.evaluation.drivers import Driver
from drive_risk.evaluation.env_slots import EnvSlots
from drive_risk.evaluation.model_driver import ModelDriver
from drive_risk.evaluation.slots import BatchSlots, Slots
from drive_risk.evaluation.vec_slots import VecSlots
from drive_risk.wrappers.watcher import Origin

EnvLike = ScenarioLike | gym.Env | VecEnv | Callable[[], gym.Env | VecEnv]


@dataclass(frozen=True)
class Request:
    """How to open an env, for at most `episodes` episodes at a time. `record` keeps the frames of slot 0."""

    episodes: int = 1
    batch_size: int | None = None
    config: Mapping[str, Any] | None = None
    backend: str = "auto"
    n_threads: int | None = None
    record: bool = False


@dataclass(frozen=True)
class Stage:
    """`driver` drives `slots`. `base` is what lies beneath any wrappers that evaluation put on or moved.

    `origin` describes an env that the user brought, whose `scenario` is None unless one has its episodes.
    """

    driver: Driver
    slots: Slots
    base: BatchSlots | EnvSlots | VecSlots
    backend: str
    scenario: Scenario | None
    origin: Origin | None = None

    def guarded(self, guard: Guard | None, *, masks: bool) -> Stage:
        """Put `guard`, if any, before the innermost envs. With `masks`, its own narrow those of the env."""
        if guard is not None:
            if isinstance(self.base, VecSlots):
                raise InputError(f"a shield cannot see the traffic in a {self.name}")
            self.base.guard(guard)
            if isinstance(self.driver, ModelDriver):
                self.driver.use_masks(self.base.guard_masks, narrow=masks)
        return self

    @property
    def name(self) -> str:
        return self.scenario.name if self.scenario else self.origin.name if self.origin else ""

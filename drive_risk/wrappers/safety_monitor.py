"""The episode records of `evaluate`, from an env that you run yourself."""

from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from highway_env.envs.common.abstract import AbstractEnv

from drive_risk.envs.gym_env import DrivingEnv
from drive_risk.errors import InputError
from drive_risk.wrappers.episode_log import EPISODE, episode_dict, episode_table
from drive_risk.wrappers.watcher import Watcher, origin_of


class SafetyMonitor(gym.Wrapper):
    """Record every finished episode of a highway-env env, or one from `make_env`, without changing it.

    `episodes` is the table so far; `Evaluation(env.episodes)` gives its statistics. An episode whose `reset`
    had no seed is recorded with seed -1, and one that is abandoned is not recorded. With several controlled
    cars, an episode is a collision if any of them collides, and a reward for each counts as their mean.

    Every step's `info` gains `cost`, which is 1 for a collision. The last one's gains `outcome`, `is_success`
    and `safety`, the episode's record as a dict. Put the monitor outside all other wrappers.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        if not isinstance(env.unwrapped, AbstractEnv | DrivingEnv):
            raise InputError(f"SafetyMonitor needs a driving env, not {type(env.unwrapped).__name__}")
        self._watcher = Watcher(env)
        self._records: list[np.ndarray] = []
        self._running = self._altered = False

    @property
    def episodes(self) -> pd.DataFrame:
        """A row for each finished episode, with the columns of `Evaluation.episodes`."""
        table = episode_table(np.concatenate([np.zeros(0, EPISODE), *self._records]))
        table.attrs["origin"] = origin_of(self.env).model_dump() | {"altered": self._altered}
        return table

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        self._watcher.begin(seed)
        self._running = True
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if not self._running:  # a step after the end belongs to no episode
            return obs, reward, terminated, truncated, info
        self._watcher.add(reward, info)
        info = {"cost": float(self._watcher.facts["crashed"][0])} | info
        over, cut_off = self._watcher.endings(terminated, truncated)
        if over or cut_off:
            ending, self._running = self._watcher.finish(over), False
            self._records.append(ending.record)
            self._altered |= ending.altered
            record = episode_dict(ending.record[0])
            outcome = record["outcome"]
            info |= {"outcome": outcome, "is_success": outcome == "success", "safety": record}
        return obs, reward, terminated, truncated, info

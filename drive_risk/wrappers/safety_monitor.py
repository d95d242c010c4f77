"""The episode records of `evaluate`, from an env that you run yourself."""

from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from highway_env.envs.common.abstract import AbstractEnv

from drive_risk.envs.actions import valid_actions
from drive_risk.envs.gym_env import DrivingEnv
from drive_risk.envs.task import OUTCOMES, SUCCESS, outcomes
from drive_risk.errors import InputError
from drive_risk.sim.probe import Probe
from drive_risk.wrappers.episode_log import EPISODE, NO_SEED, EpisodeLog, episode_dict, episode_table

ONLY_SLOT = np.array([0])


class SafetyMonitor(gym.Wrapper):
    """Record every finished episode of a highway-env env, or one from `make_env`, without changing it.

    `episodes` is the table so far; `Evaluation(env.episodes)` gives its statistics. An episode whose `reset`
    had no seed is recorded with seed -1, and one that is abandoned is not recorded.

    Every step's `info` gains `cost`, which is 1 for a collision. The last one's gains `outcome`, `is_success`
    and `safety`, the episode's record as a dict. Put the monitor outside any wrapper that ends episodes, and
    inside any that repeats actions.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        if not isinstance(env.unwrapped, AbstractEnv | DrivingEnv):
            raise InputError(f"SafetyMonitor needs a driving env, not {type(env.unwrapped).__name__}")
        self._core: Any = env.unwrapped
        self._records: list[np.ndarray] = []
        self._log: EpisodeLog | None = None
        self._probe: Probe | None = None

    @property
    def episodes(self) -> pd.DataFrame:
        """A row for each finished episode, with the columns of `Evaluation.episodes`."""
        return episode_table(np.concatenate([np.zeros(0, EPISODE), *self._records]))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        first = self.env.reset(seed=seed, options=options)
        if isinstance(self._core, AbstractEnv):
            if len(self._core.controlled_vehicles) > 1:
                raise InputError("SafetyMonitor follows one controlled car, and this env has several")
            self._probe = Probe(self._core)
        self._log = EpisodeLog(1, 1 / self._core.config["policy_frequency"])
        self._log.start(ONLY_SLOT, np.array([NO_SEED if seed is None else seed]))
        return first

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self._probe is not None and self.action_space.shape is not None:
            valid_actions([action], self.action_space, 1)  # highway-env would play 1.5 as 1
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._log is None:  # a step after the end belongs to no episode
            return obs, reward, terminated, truncated, info
        if self._probe is None:
            facts, has_goal = self._core.batch.facts(), self._core.batch.scenario.has_goal
        else:
            facts, has_goal = self._probe.read(info), self._probe.has_goal
        self._log.add(ONLY_SLOT, np.array([reward]), facts)
        info = {"cost": float(facts["crashed"][0])} | info
        if terminated or truncated:
            outcome = outcomes(facts, np.array([True]), has_goal)
            self._records.append(self._log.finish(ONLY_SLOT, outcome, facts))
            self._log = None
            record = episode_dict(self._records[-1][0])
            info |= {
                "outcome": OUTCOMES[outcome[0]],
                "is_success": bool(outcome[0] == SUCCESS),
                "safety": record,
            }
        return obs, reward, terminated, truncated, info

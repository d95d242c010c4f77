"""The task: what a step pays, when an episode ends, and with which outcome."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from drive_risk.envs.schema import Scenario

OUTCOMES = ("collision", "offroad", "success", "timeout")
COLLISION, OFFROAD, SUCCESS, TIMEOUT = range(4)
RUNNING = -1
LEAST_PROGRESS = 0.25  # of the distance that was open to the ego, for a success where there is no goal

Info = dict[str, Any]
Judgement = tuple[np.ndarray, np.ndarray, np.ndarray]  # reward, terminated, truncated


def outcomes(facts: np.ndarray, done: np.ndarray, has_goal: bool) -> np.ndarray:
    """Each episode's one outcome, the first of OUTCOMES that holds; RUNNING where it is not `done`."""
    outcome = np.full(len(facts), TIMEOUT, np.int8)
    outcome[facts["arrived"]] = SUCCESS
    if not has_goal:
        outcome[facts["progress"] > LEAST_PROGRESS * facts["open_distance"]] = SUCCESS
    outcome[facts["left_road"]] = OFFROAD
    outcome[facts["crashed"]] = COLLISION
    outcome[np.logical_not(done)] = RUNNING
    return outcome


def ramp(values: np.ndarray, limits: list[float]) -> np.ndarray:
    """0 at the first limit and before it, 1 at the second and beyond."""
    return np.minimum(np.maximum((values - limits[0]) / (limits[1] - limits[0]), 0.0), 1.0)


class Task(ABC):
    """Judges a batch from its FACTS, whichever backend measured them."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.config, self.has_goal = scenario, scenario.config, scenario.has_goal

    @abstractmethod
    def judge(self, facts: np.ndarray, out_of_time: np.ndarray) -> Judgement:
        """Reward, terminated and truncated of the step that led to `facts`."""

    @abstractmethod
    def infos(self, facts: np.ndarray, actions: list[Any]) -> list[Info]:
        """A fresh dict for each row, with `cost`: 1 for a collision."""


class PresetTask(Task):
    """A scenario file's task. The time left is observed, so the time limit terminates."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self._prizes = np.array([*(getattr(scenario.reward, outcome) for outcome in OUTCOMES), 0.0])

    def judge(self, facts: np.ndarray, out_of_time: np.ndarray) -> Judgement:
        pay = self.scenario.reward
        done = out_of_time | facts["crashed"] | facts["left_road"]
        if self.has_goal:
            done |= facts["arrived"] | facts["at_exit"]
        per_second: Any = pay.step
        if pay.speed:
            per_second = pay.step + pay.speed * ramp(facts["speed"], pay.speed_range) * ~facts["crashed"]
        reward = (
            self._prizes[outcomes(facts, done, self.has_goal)] + per_second / self.config["policy_frequency"]
        )
        return reward, done, np.zeros(len(facts), bool)

    def infos(self, facts: np.ndarray, actions: list[Any]) -> list[Info]:
        return [
            {"speed": speed, "crashed": crashed, "cost": 1.0 if crashed else 0.0}
            for speed, crashed in zip(facts["speed"].tolist(), facts["crashed"].tolist(), strict=True)
        ]

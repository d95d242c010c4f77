"""The stock ids' own rewards, endings and `info`, quirks included."""

from typing import Any

import numpy as np

from drive_risk.envs.schema import Scenario
from drive_risk.envs.task import Info, Judgement, Task, ramp
from drive_risk.errors import InputError
from drive_risk.sim.traffic import Traffic


def stock_task(scenario: Scenario, traffic: Traffic) -> Task:
    """highway-env's own verdict where it runs, and otherwise the same computed from the facts."""
    if traffic.name == "highway-env":
        return RelayedTask(scenario, traffic)
    tasks: dict[str, Any] = {"highway": HighwayTask, "intersection": IntersectionTask, "two-way": TwoWayTask}
    return tasks[str(scenario.road)](scenario)


class RelayedTask(Task):
    def __init__(self, scenario: Scenario, traffic: Traffic) -> None:
        super().__init__(scenario)
        self._traffic: Any = traffic

    def judge(self, facts: np.ndarray, out_of_time: np.ndarray) -> Judgement:
        return self._traffic.verdict[:3]

    def infos(self, facts: np.ndarray, actions: list[Any]) -> list[Info]:
        rows = zip(self._traffic.verdict.infos, facts["crashed"].tolist(), actions, strict=True)
        return [{"crashed": hit, "cost": float(hit), **info, "action": action} for info, hit, action in rows]


def _normaliser(config: dict[str, Any], best: float) -> tuple[float, float]:
    """The reward that becomes 0, and the span that becomes 1."""
    if not config["normalize_reward"]:
        return 0.0, 1.0
    if best == config["collision_reward"]:
        raise InputError("normalize_reward needs a collision_reward that differs from the best reward")
    return config["collision_reward"], best - config["collision_reward"]


class HighwayTask(Task):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        best = self.config["high_speed_reward"] + self.config["right_lane_reward"]
        self._zero, self._span = _normaliser(self.config, best)

    def _terms(self, facts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        forward_speed = facts["speed"] * np.cos(facts["heading"])
        rightness = facts["target_lane"] / max(self.config["lanes_count"] - 1, 1)
        return rightness, ramp(forward_speed, self.config["reward_speed_range"])

    def judge(self, facts: np.ndarray, out_of_time: np.ndarray) -> Judgement:
        config, crashed, on_road = self.config, facts["crashed"], facts["on_road"]
        rightness, pace = self._terms(facts)
        reward = config["right_lane_reward"] * rightness + config["high_speed_reward"] * pace
        reward += float(config["collision_reward"]) * crashed + (config.get("on_road_reward", 0) - self._zero)
        terminated = crashed | ~on_road if config["offroad_terminal"] else crashed.copy()
        return reward / self._span * on_road, terminated, out_of_time

    def infos(self, facts: np.ndarray, actions: list[Any]) -> list[Info]:
        columns = (facts["speed"], facts["crashed"], facts["on_road"], *self._terms(facts))
        return [
            {
                "speed": speed,
                "crashed": crashed,
                "action": action,
                "rewards": {
                    "collision_reward": 1.0 if crashed else 0.0,
                    "right_lane_reward": rightness,
                    "high_speed_reward": pace,
                    "on_road_reward": 1.0 if on_road else 0.0,
                },
                "cost": 1.0 if crashed else 0.0,
            }
            for action, speed, crashed, on_road, rightness, pace in _rows(actions, columns)
        ]


class IntersectionTask(Task):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self._zero, self._span = _normaliser(self.config, self.config["arrived_reward"])

    def _pace_and_reward(self, facts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        config = self.config
        pace = ramp(facts["speed"], config["reward_speed_range"])
        reward = float(config["collision_reward"]) * facts["crashed"] + config["high_speed_reward"] * pace
        reward += config.get("on_road_reward", 0)
        reward[facts["at_exit"]] = config["arrived_reward"]
        return pace, (reward * facts["on_road"] - self._zero) / self._span

    def judge(self, facts: np.ndarray, out_of_time: np.ndarray) -> Judgement:
        terminated = facts["crashed"] | facts["at_exit"]
        if self.config["offroad_terminal"]:
            terminated |= ~facts["on_road"]
        return self._pace_and_reward(facts)[1], terminated, out_of_time

    def infos(self, facts: np.ndarray, actions: list[Any]) -> list[Info]:
        columns = (facts["speed"], facts["crashed"], facts["at_exit"], facts["on_road"])
        return [
            {
                "speed": speed,
                "crashed": crashed,
                "action": action,
                "rewards": {
                    "collision_reward": 1.0 if crashed else 0.0,
                    "high_speed_reward": pace,
                    "arrived_reward": 1.0 if arrived else 0.0,
                    "on_road_reward": 1.0 if on_road else 0.0,
                },
                "agents_rewards": (reward,),
                "agents_terminated": (crashed or arrived,),
                "cost": 1.0 if crashed else 0.0,
            }
            for action, speed, crashed, arrived, on_road, pace, reward in _rows(
                actions, (*columns, *self._pace_and_reward(facts))
            )
        ]


class TwoWayTask(Task):
    def _terms(self, facts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        notches = len(self.config["action"].get("target_speeds") or range(3)) - 1
        return facts["speed_index"] / notches, 1.0 - facts["target_lane"]

    def judge(self, facts: np.ndarray, out_of_time: np.ndarray) -> Judgement:
        pace, leftness = self._terms(facts)
        reward = self.config["high_speed_reward"] * pace + self.config["left_lane_reward"] * leftness
        return reward, facts["crashed"] | facts["arrived"], out_of_time

    def infos(self, facts: np.ndarray, actions: list[Any]) -> list[Info]:
        columns = (facts["speed"], facts["crashed"], *self._terms(facts))
        return [
            {
                "speed": speed,
                "crashed": crashed,
                "action": action,
                "rewards": {"high_speed_reward": pace, "left_lane_reward": leftness},
                "cost": 1.0 if crashed else 0.0,
            }
            for action, speed, crashed, pace, leftness in _rows(actions, columns)
        ]


def _rows(actions: list[Any], columns: tuple[np.ndarray, ...]) -> Any:
    return zip(actions, *[column.tolist() for column in columns], strict=True)

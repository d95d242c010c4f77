"""The task: what the ego observes, what a step pays, when an episode ends, and with which outcome."""

from typing import Any

import numpy as np
from gymnasium import spaces

from drive_risk.envs.scenario import Scenario
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.kernels.sensors import VIEW_FEATURES, look
from drive_risk.sim.roads.road import Info, Score, ramp
from drive_risk.sim.state import State
from drive_risk.sim.traffic import Verdict

OUTCOMES = ("collision", "offroad", "success", "timeout")
COLLISION, OFFROAD, SUCCESS, TIMEOUT = range(4)
RUNNING = -1
LEAST_PROGRESS = 0.25  # of the distance that was open to the ego, for a success where there is no goal

Basis = Score | list[Info] | None  # of `info`: the road's score, or highway-env's own dicts where it ran
Judgement = tuple[np.ndarray, np.ndarray, np.ndarray, Basis]  # reward, terminated and truncated come first


def outcomes(facts: np.ndarray, done: np.ndarray, has_goal: bool) -> np.ndarray:
    """Each episode's one outcome, the first of OUTCOMES that holds; RUNNING where it is not `done`."""
    outcome, ended = np.empty(len(facts), np.int8), any(done.tolist())  # quicker than NumPy for a few envs
    outcome.fill(TIMEOUT if ended else RUNNING)
    if not ended:
        return outcome
    outcome[facts["arrived"]] = SUCCESS
    if not has_goal:
        outcome[facts["progress"] > LEAST_PROGRESS * facts["open_distance"]] = SUCCESS
    outcome[facts["left_road"]] = OFFROAD
    outcome[facts["crashed"]] = COLLISION
    outcome[np.logical_not(done)] = RUNNING
    return outcome


class Task:
    """highway-env's own observation, reward, ending and `info`: relayed where it ran, and else the road's."""

    def __init__(self, scenario: Scenario, blueprint: Blueprint) -> None:
        self.scenario, self.config, self.has_goal = scenario, scenario.config, scenario.has_goal
        self.road, self.scale = blueprint.road, blueprint.road.view_scale()
        self.observation_space = blueprint.sample.observation_space
        self.step_limit = blueprint.step_limit or np.inf

    def view(self, state: State, chosen: np.ndarray, spare_columns: int = 0) -> np.ndarray:
        seen = self.scenario.observation
        out = np.zeros((len(chosen), 1 + seen.cars, len(VIEW_FEATURES) + spare_columns), np.float32)
        look(state.slots, state.cars, chosen, seen.sight, not self.road.straight, self.scale, out)
        return out

    def observe(self, state: State, chosen: np.ndarray, stock_obs: Any) -> Any:
        return stock_obs

    def judge(
        self, facts: np.ndarray, actions: np.ndarray, out_of_time: np.ndarray, verdict: Verdict | None
    ) -> Judgement:
        """Of the step that led to `facts`."""
        if verdict:
            return verdict[:4]
        score = self.road.judge(facts, actions)
        return score.reward, score.terminated, out_of_time, score

    def infos(self, facts: np.ndarray, actions: list[Any], basis: Basis) -> list[Info]:
        """A fresh dict for each row, with `cost`: 1 for a collision."""
        if not isinstance(basis, list):
            return self.road.infos(facts, actions, basis or self.road.judge(facts, actions))
        rows = zip(basis, facts["crashed"].tolist(), actions, strict=True)
        return [{"crashed": hit, "cost": float(hit), **info, "action": action} for info, hit, action in rows]


class PresetTask(Task):
    """A scenario file's task. The time left is observed, so the time limit terminates."""

    def __init__(self, scenario: Scenario, blueprint: Blueprint) -> None:
        super().__init__(scenario, blueprint)
        self._prizes = np.array([*(getattr(scenario.reward, outcome) for outcome in OUTCOMES), 0.0])
        self._steered = self.config["action"]["type"] != "DiscreteMetaAction"
        self._viewed, stock = scenario.viewed, self.observation_space
        shape = (1 + scenario.observation.cars, len(VIEW_FEATURES)) if self._viewed else stock.shape
        if len(shape) == 2:
            self.observation_space = spaces.Box(-np.inf, np.inf, (shape[0], shape[1] + 1), np.float32)
        else:
            layered = (shape[0] + 1, *shape[1:])
            self.observation_space = spaces.Box(stock.low.min(), stock.high.max(), layered, stock.dtype)

    def observe(self, state: State, chosen: np.ndarray, stock_obs: Any) -> Any:
        """The time left is the last column of a table's filled rows, and the last layer of a grid."""
        time_left = 1 - state.slots["steps"][chosen, None] / self.step_limit
        if not self._viewed and stock_obs.ndim == 4:
            obs = np.pad(stock_obs, ((0, 0), (0, 1), (0, 0), (0, 0)))
            obs[:, -1] = time_left[..., None] * (255 if obs.dtype == np.uint8 else 1)
            return obs
        obs = self.view(state, chosen, 1) if self._viewed else np.pad(stock_obs, ((0, 0), (0, 0), (0, 1)))
        obs[..., -1] = (obs[..., 0] if self._viewed else stock_obs.any(-1)) * time_left
        return obs

    def judge(
        self, facts: np.ndarray, actions: np.ndarray, out_of_time: np.ndarray, verdict: Verdict | None
    ) -> Judgement:
        pay = self.scenario.reward
        done = out_of_time | facts["crashed"] | facts["left_road"]
        if self.has_goal:
            done |= facts["arrived"] | facts["at_exit"]
        per_second: Any = pay.step
        if pay.speed:
            # A steered car is paid for its speed along the lanes, or it could earn by circling.
            speed = (
                facts["step_progress"] * self.config["policy_frequency"] if self._steered else facts["speed"]
            )
            per_second = pay.step + pay.speed * ramp(speed, pay.speed_range) * ~facts["crashed"]
        reward = (
            self._prizes[outcomes(facts, done, self.has_goal)] + per_second / self.config["policy_frequency"]
        )
        return reward, done, np.zeros(len(facts), bool), None

    def infos(self, facts: np.ndarray, actions: list[Any], basis: Basis) -> list[Info]:
        return [
            {"speed": speed, "crashed": crashed, "cost": 1.0 if crashed else 0.0}
            for speed, crashed in zip(facts["speed"].tolist(), facts["crashed"].tolist(), strict=True)
        ]

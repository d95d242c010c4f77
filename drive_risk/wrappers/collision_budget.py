"""Train toward a stated collision rate, by adapting a Lagrange multiplier."""

import math
import warnings
from collections import deque
from typing import Any

import numpy as np
from scipy.stats import binom
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from drive_risk.errors import InputError
from drive_risk.limits import check_version
from drive_risk.wrappers.parking import ParkingWatch, road_config, timed_out

FORMAT_VERSION = 1
MIN_RATE = 1e-4
# Two windows of recent episodes, each as long as it takes to expect this many collisions at the stated rate.
STEERING_COLLISIONS, JUDGING_COLLISIONS = 10, 50
MAX_PENALTY = 100.0  # in typical returns
LARGEST_CHARGE = 6.0  # in typical returns; past it, the other rewards shrink instead
_MAX_LEVEL = math.log1p(MAX_PENALTY)
_SIGNIFICANCE = 0.01


class RateOutOfReach(UserWarning):
    """The penalty is at its limit and the learner still collides more often than asked."""


class _Window:
    """Whether each of the last `size` episodes crashed."""

    def __init__(self, size: int, marks: str = "") -> None:
        self.size = size
        self.marks = deque((mark == "1" for mark in marks), size)
        self.collisions = sum(self.marks)

    def __str__(self) -> str:
        return "".join("01"[crashed] for crashed in self.marks)

    @property
    def rate(self) -> float:
        return self.collisions / max(len(self.marks), 1)

    def add(self, crashed: bool) -> None:
        if len(self.marks) == self.size:
            self.collisions -= self.marks[0]
        self.marks.append(crashed)
        self.collisions += crashed


def _steers_freely(venv: VecEnv) -> bool:
    """Meta-actions cannot leave the road, though highway-env says so where they cut a roundabout's corner."""
    config = road_config(venv)
    return not (config and config["action"]["type"] == "DiscreteMetaAction")


class CollisionBudget(VecEnvWrapper):
    """Subtract a penalty from the last reward of each episode that crashed, and adapt it to meet `rate`.

    Leaving the road counts as a collision, since it would otherwise be the cheapest way to avoid one.

    The penalty is G·(exp(u) − 1), where G is the mean absolute return so far, so that rewards may have any
    scale. Each finished episode adds clip(recent rate / `rate` − 1, −1, 1) / `patience` to u, which stays
    between no penalty and 100·G. The clip keeps an untrained policy's crashes from winding the penalty up.

    An episode that times out is charged what an attempt costs on average: the penalty times the collision
    rate of the recent episodes that did not time out. So it pays to choose gaps better, but not to give up.

    Once the penalty passes 6·G, all rewards are divided by penalty / (6·G). That keeps the best policy,
    and reaches learners such as DQN, whose Huber loss takes a rare, large penalty for an outlier.

    Each episode's last `info` must hold `crashed`, and gains `collision_penalty`. Its `outcome` tells whether
    the car left the road; without one, highway-env's `on_road_reward` in any step does. Monitors inside this
    wrapper go on logging the env's own returns.

    :param rate: collisions per episode, from 0.0001 to below 1.
    :param patience: the fewest episodes in which u can change by 1; about a tenth of a run suits it.
    """

    def __init__(self, venv: VecEnv, rate: float = 0.01, patience: int = 10_000) -> None:
        if not isinstance(venv, VecEnv):
            raise InputError(f"CollisionBudget wraps a VecEnv, not a {type(venv).__name__}; see make_vec_env")
        if not (isinstance(rate, int | float | np.number) and MIN_RATE <= rate < 1):
            raise InputError(f"rate is collisions per episode, from {MIN_RATE} to below 1, not {rate!r}")
        if not (isinstance(patience, int | float | np.number) and 1 <= patience < math.inf):
            raise InputError(f"patience is a number of episodes, at least 1, not {patience!r}")
        super().__init__(venv)
        self.rate = float(rate)
        self.patience = patience
        self._level = 0.0
        self._episodes = 0
        self._typical_return = 0.0
        self._strained = 0  # episodes since the penalty was last clearly below its limit
        self._warned = False
        self._steering = _Window(math.ceil(STEERING_COLLISIONS / self.rate))
        self._judging = _Window(math.ceil(JUDGING_COLLISIONS / self.rate))
        self._attempts = _Window(self._steering.size)  # the episodes that did not time out
        self._parking = ParkingWatch(venv)
        self._returns = np.zeros(self.num_envs)
        self._steered = _steers_freely(venv)
        self._strayed = np.zeros(self.num_envs, bool)

    @property
    def penalty(self) -> float:
        """The multiplier: what a collision costs now, on top of the env's own reward."""
        return (self._typical_return or 1.0) * math.expm1(self._level)

    @property
    def recent_rate(self) -> float:
        """The collision rate of the last 50 / `rate` training episodes, exploration included."""
        return self._judging.rate

    @property
    def out_of_reach(self) -> bool:
        """Whether `patience` episodes at the largest penalty have left the rate significantly too high."""
        return self._strained >= self.patience and self._exceeded()

    def summary(self) -> str:
        """Say in one line where training stands against the rate."""
        if self.out_of_reach:
            verdict = "is out of reach: train longer, explore less or ask for a higher rate"
        elif self._exceeded():
            verdict = "is not met yet: train longer or lower `patience`"
        elif how := self._parking.verdict():
            verdict = f"is not met, since the policy is parked: {how}"
        elif len(self._judging.marks) < self._judging.size:
            verdict = "cannot be judged from so few episodes"
        else:
            verdict = "is met, within chance"
        return (
            f"{self.recent_rate:.2%} of the last {len(self._judging.marks):,} training episodes collided "
            f"or left the road, at a penalty of {self.penalty:.3g}; the budget of {self.rate:.2%} {verdict}"
        )

    def reset(self) -> VecEnvObs:
        self._returns[:], self._strayed[:] = 0, False
        self._parking.restart()
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self._returns += rewards
        self._parking.step(infos, dones)
        rewards, penalty = rewards.copy(), self.penalty
        divisor = max(math.expm1(self._level) / LARGEST_CHARGE, 1.0)
        if self._steered:
            self._strayed |= [not info.get("rewards", {}).get("on_road_reward", 1) for info in infos]
        for slot in np.flatnonzero(dones):
            info = infos[slot]
            if "crashed" not in info:
                raise InputError("CollisionBudget needs info['crashed'] on the last step of every episode")
            left_road = info["outcome"] == "offroad" if "outcome" in info else self._strayed[slot]
            crashed = bool(info["crashed"] or left_road)
            if timed_out(info) and not crashed:
                rewards[slot] -= penalty * self._attempts.rate
            else:
                rewards[slot] -= penalty * crashed
                self._attempts.add(crashed)
            info["collision_penalty"] = penalty
            self._record(crashed, float(self._returns[slot]))
        self._returns[dones], self._strayed[dones] = 0, False
        if not self._warned and self.out_of_reach:
            self._warned = True
            warnings.warn(self.summary(), RateOutOfReach, stacklevel=2)
        return observations, rewards / divisor, dones, infos

    def state_dict(self) -> dict[str, Any]:
        """Return what has been learned, as plain values."""
        optional = {"attempts": str(self._attempts), "parking": list(self._parking.recent)}
        return {
            "version": FORMAT_VERSION,
            "level": self._level,
            "episodes": self._episodes,
            "typical_return": self._typical_return,
            "strained": self._strained,
            "window": str(self._judging),
        } | {key: value for key, value in optional.items() if value}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state_dict`."""
        check_version("this CollisionBudget state", state["version"], FORMAT_VERSION)
        self._level, self._typical_return = float(state["level"]), float(state["typical_return"])
        self._episodes, self._strained = int(state["episodes"]), int(state["strained"])
        self._steering = _Window(self._steering.size, state["window"])
        self._judging = _Window(self._judging.size, state["window"])
        self._attempts = _Window(self._attempts.size, state.get("attempts", ""))
        self._parking.recent.clear()
        self._parking.recent.extend(map(tuple, state.get("parking", ())))

    def _record(self, crashed: bool, episode_return: float) -> None:
        self._episodes += 1
        self._typical_return += (abs(episode_return) - self._typical_return) / self._episodes
        self._steering.add(crashed)
        self._judging.add(crashed)
        excess = min(self._steering.rate / self.rate - 1, 1.0)
        self._level = min(max(self._level + excess / self.patience, 0.0), _MAX_LEVEL)
        self._strained = self._strained + 1 if self._level > 0.95 * _MAX_LEVEL else 0

    def _exceeded(self) -> bool:
        return bool(
            binom.sf(self._judging.collisions - 1, len(self._judging.marks), self.rate) < _SIGNIFICANCE
        )

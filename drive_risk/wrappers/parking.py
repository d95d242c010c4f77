"""Tell when a policy has parked: it avoids collisions by never arriving, or at its lowest speed."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from drive_risk.sim.config import target_speeds

WALKING_SPEED = 1.0  # m/s
CRAWLING_SHARE = 0.15  # of the way from the lowest target speed to the highest
FEWEST_EPISODES, RECENT_EPISODES = 20, 100
ROAD_KEYS = {"action", "observation", "policy_frequency"}
REMEDY = "train longer, lower the collision penalty or the caution, or pay more for progress"


class Parked(UserWarning):
    """Training ended with a policy that is safe only because it does not drive."""


def road_config(venv: VecEnv) -> Mapping[str, Any] | None:
    """The highway-env configuration behind `venv`, or None if it is no driving env."""
    config = venv.get_attr("config", 0)[0] if venv.has_attr("config") else None
    return config if isinstance(config, Mapping) and config.keys() >= ROAD_KEYS else None


def crawling_speed(config: Mapping[str, Any] | None) -> float:
    """The mean speed in m/s below which an episode was spent at about the lowest that the actions allow."""
    action = config["action"] if config else {}
    if not (config and action["type"] == "DiscreteMetaAction" and action.get("longitudinal", True)):
        return WALKING_SPEED
    speeds = target_speeds(config)
    return min(speeds) + CRAWLING_SHARE * (max(speeds) - min(speeds))


def timed_out(info: Mapping[str, Any]) -> bool:
    """Whether an episode's last `info` says that time ran out. Plain highway-env tells that at a junction."""
    if "outcome" in info:
        return info["outcome"] == "timeout"
    return not (info["crashed"] or info.get("rewards", {}).get("arrived_reward", True))


def parking(timeouts: np.ndarray, crawls: np.ndarray) -> str | None:
    """Say how, if over half of the episodes timed out or crawled. Each argument has a flag per episode."""
    either = np.logical_or(timeouts, crawls)
    if len(either) < FEWEST_EPISODES or either.mean() <= 0.5:
        return None
    how = "kept to the lowest speed" if np.sum(crawls) > np.sum(timeouts) else "ran out of time"
    return f"{max(np.mean(timeouts), np.mean(crawls)):.0%} of {len(either):,} episodes {how}"


class ParkingWatch:
    """Follows the latest episodes of a VecEnv by their `info`s, those of plain highway-env too."""

    def __init__(self, venv: VecEnv) -> None:
        self.recent: deque[tuple[bool, bool]] = deque(maxlen=RECENT_EPISODES)  # timed out, crawled
        config = road_config(venv)
        self._crawling_speed = crawling_speed(config) if config else None
        self._surplus = np.zeros(venv.num_envs)  # of speed over that, summed over the episode

    def restart(self) -> None:
        """Forget the episodes under way, as when the env is reset."""
        self._surplus[:] = 0

    def step(self, infos: Sequence[Mapping[str, Any]], dones: np.ndarray) -> None:
        if self._crawling_speed:  # off a road, "speed" could mean anything
            self._surplus += np.abs([info.get("speed", np.inf) for info in infos]) - self._crawling_speed
        for slot in np.flatnonzero(dones).tolist():
            info = infos[slot]
            if "crashed" in info:
                self.recent.append((timed_out(info), bool(self._surplus[slot] < 0 and not info["crashed"])))
            self._surplus[slot] = 0

    def verdict(self) -> str | None:
        """`parking` of the latest episodes."""
        return parking(*np.reshape(self.recent, (-1, 2)).T)

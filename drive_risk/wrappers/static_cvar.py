"""Make any stable-baselines3 algorithm maximise the CVaR of the whole episode's return."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from drive_risk.errors import InputError
from drive_risk.wrappers.threshold import (
    Observer,
    ThresholdSearch,
    advance,
    space_with_threshold,
    utility,
    with_threshold,
)


class ShowThreshold(VecEnvWrapper):
    """Adds the threshold to observations, starting each episode from the best one. Rewards are unchanged."""

    def __init__(self, venv: VecEnv, search: ThresholdSearch) -> None:
        if not isinstance(venv, VecEnv):
            raise InputError(f"{type(self).__name__} wraps a VecEnv, not a {type(venv).__name__}")
        super().__init__(venv, observation_space=space_with_threshold(venv.observation_space))
        self.search = search
        self.thresholds = np.zeros(self.num_envs)

    def observer(self, n_slots: int) -> Observer:
        """A frozen, batched copy of the change to observations, as `drive_risk.evaluate` applies it."""
        return self.search.observer(n_slots, self.venv.observation_space)

    def reset(self) -> VecEnvObs:
        self._begin()
        return with_threshold(self.venv.reset(), self.thresholds, self.venv.observation_space)

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        space = self.venv.observation_space
        rewards, after = self._advance(rewards, dones)
        for index in np.flatnonzero(dones):
            last = infos[index].get("terminal_observation")
            if isinstance(last, dict):
                shown = with_threshold({}, after[index, None], space)
                infos[index]["terminal_observation"] = last | {key: part[0] for key, part in shown.items()}
            elif last is not None:
                shown = with_threshold(np.asarray(last)[None], after[index, None], space)
                infos[index]["terminal_observation"] = shown[0]
        return with_threshold(obs, self.thresholds, space), rewards, dones, infos

    def _begin(self) -> None:
        self.thresholds = np.full(self.num_envs, self.search.best)

    def _advance(self, rewards: np.ndarray, dones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move `thresholds` on; return the rewards to hand out, and the thresholds before any reset."""
        if (normalizer := unwrap_vec_normalize(self.venv)) is not None:
            rewards = normalizer.get_original_reward()
        after = advance(self.thresholds, rewards, self.search.gamma)
        self.thresholds = np.where(dones, self.search.best, after)
        return rewards, after


class StaticCVaR(ShowThreshold):
    """Turns the CVaR of the episode's return into an expected reward, for any algorithm to maximise.

    Observations gain the threshold b that the rest of the episode has to reach. A reward r becomes
    b+ - (b - r)+, so that the rewards of an episode add up to -(b - G)+ and a constant. The
    starting threshold is learned from finished episodes. A monitor inside still logs the env's own returns.

    :param alpha: the worst fraction of episodes whose mean return is maximised.
    :param gamma: the discount of that return. The optimum is exact when the algorithm uses the same one.
    """

    def __init__(self, venv: VecEnv, alpha: float, gamma: float = 1.0) -> None:
        super().__init__(venv, ThresholdSearch(alpha, gamma))
        if unwrap_vec_normalize(venv) is not None:
            raise InputError("StaticCVaR needs the env's own rewards; put VecNormalize outside it")

    def observer(self, n_slots: int) -> Observer:
        if not (self.search.n_episodes or "_episodes" in vars(self)):
            raise InputError("this StaticCVaR has learned no threshold; restore it with load_state_dict")
        return super().observer(n_slots)

    def eval_env(self, venv: VecEnv) -> VecEnv:
        """`venv` as the trained policy must see it, for `EvalCallback` and `evaluate_policy`."""
        return ShowThreshold(venv, self.search)

    def state_dict(self) -> dict[str, Any]:
        """The learned threshold, as plain values. Save it beside the model, which cannot act without it."""
        return self.search.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state_dict()`."""
        self.search.load_state_dict(state)

    def _begin(self) -> None:
        self._episodes = self.search.episodes(self.num_envs)
        self.thresholds = self._episodes.thresholds

    def _advance(self, rewards: np.ndarray, dones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gain = utility(rewards, self.thresholds) - utility(np.zeros_like(rewards), self.thresholds)
        after = self._episodes.step(rewards, dones)
        self.thresholds = self._episodes.thresholds
        return gain.astype(np.float32), after

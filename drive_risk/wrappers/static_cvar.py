"""Make any stable-baselines3 algorithm maximise the CVaR of the whole episode's return."""

import inspect
import traceback
from collections import deque
from copy import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from drive_risk.errors import InputError
from drive_risk.wrappers.threshold import (
    KEY,
    RECORD,
    Observer,
    ThresholdSearch,
    advance,
    saved_search,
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
        self.latest: deque = deque(maxlen=2)  # the last observations handed out

    def observer(self, n_slots: int) -> Observer:
        """A frozen, batched copy of the change to observations, as `drive_risk.evaluate` applies it."""
        return self.search.observer(n_slots, self.venv.observation_space)

    def reset(self) -> VecEnvObs:
        self._begin(np.ones(self.num_envs, bool))
        return self._show(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        if (normalizer := unwrap_vec_normalize(self.venv)) is not None:
            rewards = normalizer.get_original_reward()
        handed_out = self._take(rewards, dones)
        self.thresholds = advance(self.thresholds, rewards, self.search.gamma)
        space = self.venv.observation_space
        for index in np.flatnonzero(dones):
            last, after = infos[index].get("terminal_observation"), self.thresholds[index, None]
            if last is not None:
                shown = with_threshold(
                    last if isinstance(last, dict) else np.asarray(last)[None], after, space
                )
                shown = shown | {KEY: shown[KEY][0]} if isinstance(last, dict) else shown[0]
                infos[index]["terminal_observation"] = shown
        if dones.any():
            self._begin(dones)
        return self._show(obs), handed_out, dones, infos

    def _show(self, obs: VecEnvObs) -> VecEnvObs:
        self.latest.append(with_threshold(obs, self.thresholds, self.venv.observation_space))
        return self.latest[-1]

    def _begin(self, starts: np.ndarray) -> None:
        """Give the envs in the mask `starts` the threshold of a new episode."""
        self.thresholds[starts] = self.search.best

    def _take(self, rewards: np.ndarray, dones: np.ndarray) -> np.ndarray:
        """Take in a step's rewards, before the thresholds move on, and return those to hand out."""
        return rewards


class LearnThreshold(ShowThreshold):
    """For training: episodes start from the thresholds that the search tries, and it learns their returns."""

    def __init__(self, venv: VecEnv, search: ThresholdSearch) -> None:
        super().__init__(venv, search)
        self._starts, self._returns, self._discounts = np.zeros((3, self.num_envs))

    def _begin(self, starts: np.ndarray) -> None:
        self.thresholds[starts] = self._starts[starts] = self.search.draw(int(starts.sum()))
        self._returns[starts], self._discounts[starts] = 0.0, 1.0

    def _take(self, rewards: np.ndarray, dones: np.ndarray) -> np.ndarray:
        self._returns += self._discounts * rewards
        self._discounts *= self.search.gamma
        if dones.any():
            self.search.record(self._starts[dones], self._returns[dones])
        return rewards


class StaticCVaR(LearnThreshold):
    """Turns the CVaR of the episode's return into an expected reward, for any algorithm to maximise.

    Observations gain the threshold b that the rest of the episode has to reach. A reward r becomes
    b+ - (b - r)+, so that the rewards of an episode add up to -(b - G)+ and a constant. The
    starting threshold is learned from finished episodes. A monitor inside still logs the env's own returns.
    The threshold is saved with the model, and a new wrapper takes it over when that model learns on.

    :param alpha: the worst fraction of episodes whose mean return is maximised.
    :param gamma: the discount of that return. The optimum is exact when the algorithm uses the same one.
    """

    def __init__(self, venv: VecEnv, alpha: float, gamma: float = 1.0) -> None:
        super().__init__(venv, ThresholdSearch(alpha, gamma))
        if unwrap_vec_normalize(venv) is not None:
            raise InputError("StaticCVaR needs the env's own rewards; put VecNormalize outside it")
        # SB3 saves nothing of an env but its spaces, and only this one passes through `VecFrameStack`.
        self.action_space = copy(venv.action_space)
        setattr(self.action_space, RECORD, _Record(self))
        self._model_space, self._restored = self.action_space, False

    @staticmethod
    def eval_env_of(model: Any, venv: VecEnv) -> VecEnv:
        """`eval_env` for a model that was trained under this wrapper, with the threshold saved in it.

        A `VecFrameStack` that was outside the wrapper is put back.
        """
        search = saved_search(model.action_space)
        if search is None:
            raise InputError("the model holds no threshold; use eval_env of the StaticCVaR that trained it")
        shown: VecEnv = ShowThreshold(venv, search)
        depth = spaces.flatdim(model.observation_space) // spaces.flatdim(shown.observation_space)
        if depth > 1:
            shown = VecFrameStack(shown, depth)
        if shown.observation_space != model.observation_space or _saw_other_numbers(model):
            raise InputError(
                "the model saw other observations than this env's and a threshold; load it with `env=` "
                "wrapped alike, such as VecNormalize.load(statistics, StaticCVaR(...))"
            )
        return shown

    def observer(self, n_slots: int) -> Observer:
        self.check_learned()
        return super().observer(n_slots)

    def check_learned(self) -> None:
        if not (self._restored or self.latest):
            raise InputError("this StaticCVaR has no threshold yet; call take_over(model) or load_state_dict")

    def eval_env(self, venv: VecEnv) -> VecEnv:
        """`venv` as the trained policy must see it, for `EvalCallback` and `evaluate_policy`."""
        return _ShowLearned(venv, self)

    def state_dict(self) -> dict[str, Any]:
        """The learned threshold, as plain values."""
        return self.search.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state_dict()`."""
        self.search.load_state_dict(state)
        self._restored = True

    def take_over(self, model: Any) -> None:
        """Carry on from the threshold saved in `model`, unless this env has been trained on already."""
        if (saved := saved_search(model.action_space)) is None:
            return
        self._model_space = model.action_space
        if self.latest or not saved.n_episodes:
            return
        if saved.gamma != self.search.gamma:
            raise InputError(
                f"the model learned its threshold with gamma={saved.gamma}; give StaticCVaR that"
            )
        self.load_state_dict(saved.state_dict())

    def reset(self) -> VecEnvObs:
        # SB3 never tells an env which model it serves, so look for the one that is starting to learn.
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            if frame.f_code.co_name == "_setup_learn":
                self.take_over(frame.f_locals["self"])
        setattr(self._model_space, RECORD, _Record(self))  # a loaded model keeps its own copy of the space
        return super().reset()

    def _take(self, rewards: np.ndarray, dones: np.ndarray) -> np.ndarray:
        super()._take(rewards, dones)
        gain = utility(rewards, self.thresholds) - utility(np.zeros_like(rewards), self.thresholds)
        return gain.astype(np.float32)


class _ShowLearned(ShowThreshold):
    """May be made before `source` has a threshold, but not played."""

    def __init__(self, venv: VecEnv, source: StaticCVaR) -> None:
        super().__init__(venv, source.search)
        self._source = source

    def reset(self) -> VecEnvObs:
        self._source.check_learned()
        return super().reset()


def _saw_other_numbers(model: Any) -> bool:
    """Whether the model's last observation lacks the very numbers that the wrapper last handed out."""

    def numbers(obs: Any) -> np.ndarray:
        return np.concatenate(
            [part[0].ravel() for part in (obs.values() if isinstance(obs, dict) else [obs])]
        )

    if getattr(model, "_last_original_obs", None) is None:  # VecNormalize and off-policy learners set it
        return False
    seen, latest = model._last_obs, copy(getattr(model.action_space, RECORD))["latest"]
    return seen is None or not any(np.isin(numbers(obs), numbers(seen)).all() for obs in latest)


class _Record:
    """Stands for a wrapper's present state. Copied or pickled, it is a plain dict."""

    def __init__(self, env: StaticCVaR) -> None:
        self.env = env

    def __reduce__(self) -> tuple:
        search, latest = self.env.search, list(self.env.latest)
        return dict, ({"search": search.state_dict(), "gamma": search.gamma, "latest": latest},)

"""The env of a static Sentinel: the threshold as `StaticCVaR` learns and shows it, with rewards unchanged."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.preprocessing import get_obs_shape

from drive_risk.wrappers.static_cvar import LearnThreshold
from drive_risk.wrappers.threshold import KEY, Observation, space_with_threshold, with_threshold


class StaticEnv(LearnThreshold):
    """Also stands in for a `VecNormalize` inside it, whose statistics do not cover the threshold."""

    venv: Any

    def get_original_obs(self) -> Observation:
        return with_threshold(self.venv.get_original_obs(), self.thresholds, self.venv.observation_space)

    def normalize_obs(self, obs: Observation) -> Observation:
        return _sparing_threshold(self.venv.normalize_obs, obs)

    def unnormalize_obs(self, obs: Observation) -> Observation:
        return _sparing_threshold(self.venv.unnormalize_obs, obs)


def _sparing_threshold(change: Callable, obs: Observation) -> Observation:
    if isinstance(obs, dict):
        return change(obs)
    return np.concatenate([change(obs[..., :-1]), obs[..., -1:]], axis=-1)


def move_thresholds_in(buffer: Any) -> None:
    """Migrate a stored replay buffer that has its `thresholds` [2, rows, envs] beside its observations."""
    space = buffer.observation_space
    buffer.observation_space = space_with_threshold(space)
    buffer.obs_shape = get_obs_shape(buffer.observation_space)
    for name, thresholds in zip(("observations", "next_observations"), buffer.thresholds, strict=True):
        stored = vars(buffer).get(name)
        if isinstance(stored, dict):
            stored[KEY] = np.arcsinh(thresholds)[..., None]
        elif stored is not None:
            shown = with_threshold(stored.reshape(-1, *stored.shape[2:]), thresholds.ravel(), space)
            setattr(buffer, name, shown.reshape(*thresholds.shape, *buffer.obs_shape))
    del buffer.thresholds

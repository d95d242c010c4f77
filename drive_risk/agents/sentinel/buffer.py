"""One replay buffer for bootstrap masks, n-step returns and Dict observations."""

from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.vec_env import VecNormalize

from drive_risk.agents.sentinel.static import move_thresholds_in


class MaskedSamples(NamedTuple):
    """stable-baselines3's fields, each [batch, 1] but for the observations, and `masks` [batch, members]."""

    observations: PyTorchObs
    actions: torch.Tensor
    next_observations: PyTorchObs
    dones: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor
    masks: torch.Tensor


class MaskedReplayBuffer(NStepReplayBuffer):
    """Gives each transition one fixed Bernoulli bit per member, and samples returns of up to `n_steps`.

    Rewards stay in the env's own units under `VecNormalize`, whose drifting scale and clipping would
    distort the tail.
    """

    def __init__(
        self, *args: Any, n_members: int, mask_probability: float, n_steps: int, gamma: float, **kwargs: Any
    ) -> None:
        # The parent's own constructor only refuses `optimize_memory_usage`, which works here.
        super(NStepReplayBuffer, self).__init__(*args, **kwargs)
        self.n_steps, self.gamma, self.mask_probability = n_steps, gamma, mask_probability
        self.masks = np.zeros((self.buffer_size, self.n_envs, n_members), dtype=bool)
        self.cuts = np.zeros((self.buffer_size, self.n_envs), dtype=bool)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if vars(self).pop("static", False):
            move_thresholds_in(self)

    def add(self, *args: Any, **kwargs: Any) -> None:
        row = self.pos
        super().add(*args, **kwargs)
        self.masks[row] = np.random.random(self.masks.shape[1:]) < self.mask_probability
        self.cuts[row] = self.dones[row]

    def cut(self, envs: np.ndarray | bool = True) -> None:
        """Stop n-step returns at the newest transition of `envs`: what follows is not the policy's doing."""
        self.cuts[self.pos - 1] |= envs

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> MaskedSamples:  # type: ignore[override]
        envs = np.random.randint(self.n_envs, size=len(batch_inds))
        newest = (self.pos - 1) % self.buffer_size
        last, rewards = batch_inds, self.rewards[batch_inds, envs]
        discounts = np.full_like(rewards, self.gamma)
        for _ in range(self.n_steps - 1):
            goes_on = ~self.cuts[last, envs] & (last != newest)
            last = (last + goes_on) % self.buffer_size
            rewards += goes_on * discounts * self.rewards[last, envs]
            discounts[goes_on] *= self.gamma
        if self.optimize_memory_usage:
            following = self._read(self.observations, (last + 1) % self.buffer_size, envs, env)
        else:
            following = self._read(self.next_observations, last, envs, env)
        current = self._read(self.observations, batch_inds, envs, env)
        terminated = self.dones[last, envs] * (1 - self.timeouts[last, envs])
        fields = (
            *(current, self.actions[batch_inds, envs], following),
            *(column[:, None] for column in (terminated, rewards, discounts)),
            self.masks[batch_inds, envs],
        )
        return MaskedSamples(*map(self._to_device, fields))

    def _read(self, stored: Any, rows: np.ndarray, envs: np.ndarray, env: VecNormalize | None) -> Any:
        if isinstance(stored, dict):
            return self._normalize_obs({key: part[rows, envs] for key, part in stored.items()}, env)
        return self._normalize_obs(stored[rows, envs], env)

    def _to_device(self, field: Any) -> Any:
        if isinstance(field, dict):
            return {key: self._to_device(part) for key, part in field.items()}
        return self.to_torch(field, copy=False)


class MaskedDictReplayBuffer(MaskedReplayBuffer, DictReplayBuffer):  # type: ignore[misc]
    """The same over stable-baselines3's storage for Dict observations."""

"""Drive with anything that has SB3's `predict`: its wrappers, its memory and its spaces."""

import math
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError
from drive_risk.evaluation.observers import Observation, Observer, training_observers

# Matrix products round differently on small or ragged batches, which could flip an action. A model
# therefore always gets a multiple of this many rows.
ROW_BLOCK = 32


class ModelDriver:
    """Calls `model.predict` deterministically. A recurrent model has a fixed row and state for each slot.

    `observation` holds what the model was last shown.
    """

    def __init__(self, model: Any, batch: Batch) -> None:
        _check_weights(model)
        self._model = model
        network = getattr(model, "policy", model)
        parts = network.children() if isinstance(network, torch.nn.Module) else ()
        self._heads = [part for part in parts if isinstance(part, BasePolicy)]  # such as DQN's q_net
        self._observers = _fitting_observers(model, batch)
        self._rows = 0
        self._state: Any = None
        self.observation: Observation = None

    def __call__(self, obs: Observation, rewards: np.ndarray, starts: np.ndarray, slots: np.ndarray) -> Any:
        for observe in self._observers:
            obs = observe(obs, rewards, starts, slots)
        if self._state is None:  # so the rows of finished slots can go; the first call has every slot
            slots, self._rows = np.arange(len(slots)), ROW_BLOCK * math.ceil(len(slots) / ROW_BLOCK)
        self.observation = self._placed(obs, slots)
        episode_start = np.ones(self._rows, bool)
        episode_start[slots] = starts
        with ExitStack() as hooks:
            for head in self._heads:
                hooks.enter_context(head.register_forward_hook(_check_output))
            actions, self._state = self._model.predict(
                self.observation, state=self._state, episode_start=episode_start, deterministic=True
            )
        return np.asarray(actions)[slots]

    def _placed(self, obs: Observation, slots: np.ndarray) -> Observation:
        if isinstance(obs, dict):
            return {key: self._placed(part, slots) for key, part in obs.items()}
        if np.isnan(obs).any():
            raise InputError("the model's observations hold NaN; check the wrappers of its env")
        rows = np.repeat(obs[:1], self._rows, axis=0)
        rows[slots] = obs
        return rows


def _check_output(head: torch.nn.Module, inputs: Any, output: Any) -> None:
    """Finite weights can give NaN too, as from an encoder that takes the mean of no cars."""
    if isinstance(output, torch.Tensor) and output.isnan().any():
        raise InputError(f"the model's outputs hold NaN (in {type(head).__name__}), so it has no best action")


def _check_weights(model: Any) -> None:
    """The argmax of NaN is action 0, so a diverged network would pass for a driver."""
    network = getattr(model, "policy", model)
    if isinstance(network, torch.nn.Module):
        for name, tensor in network.state_dict().items():
            if isinstance(tensor, torch.Tensor) and tensor.isnan().any():
                raise InputError(f"the model's weights hold NaN (in {name}); its training diverged")
        for name, parameter in network.named_parameters():
            if parameter.isinf().any():
                raise InputError(f"the model's weights are infinite (in {name}); its training diverged")


def _fitting_observers(model: Any, batch: Batch) -> list[Observer]:
    """The observers of the model's env, then its own, once its spaces are known to fit the scenario."""
    name = batch.scenario.name
    action_space = getattr(model, "action_space", batch.action_space)
    if action_space != batch.action_space:
        raise InputError(f"the model acts in {action_space}, but {name} takes {batch.action_space}")

    venv = model.get_env() if hasattr(model, "get_env") else None
    own = [model.observer(batch.n)] if hasattr(model, "observer") else []
    observers: list[Observer] = []
    if venv is None:
        _check_not_normalised(model)
        space = getattr(model, "observation_space", batch.observation_space)
    else:
        space, observers = training_observers(venv, batch.n)
    if _shape(space) != _shape(batch.observation_space):
        hint = "; if it was trained under wrappers, load it with `env=` wrapped alike" if venv is None else ""
        shapes = f"{_shape(space)}, but {name} gives {_shape(batch.observation_space)}"
        raise InputError(f"the model takes observations of shape {shapes}{hint}")
    return observers + own


def _check_not_normalised(model: Any) -> None:
    """A saved model omits the statistics of VecNormalize, but keeps a raw observation and one that it saw.

    A table of vehicles starts with the ego's presence, which is 1 unless it was normalised.
    """
    raw, seen = getattr(model, "_last_original_obs", None), getattr(model, "_last_obs", None)
    if not (isinstance(raw, np.ndarray) and isinstance(seen, np.ndarray) and raw.ndim == 3):
        return
    if (raw[:, 0, 0] == 1).all() and not (seen == 1).any():
        raise InputError(
            "the model was trained under VecNormalize; load it with `env=VecNormalize.load(statistics, env)`"
        )


def _shape(space: gym.Space) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _shape(part) for key, part in space.items()}
    return space.shape

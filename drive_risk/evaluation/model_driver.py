"""Drive with anything that has SB3's `predict`: its memory, its masks and its own observer."""

import inspect
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from drive_risk.errors import InputError
from drive_risk.evaluation.slots import Slots, common_masks

Observation = Any  # an array with a row per slot, or a dict of such arrays

# Matrix products round differently on small or ragged batches, which could flip an action. A model
# therefore always gets a multiple of this many rows.
ROW_BLOCK = 32


class ModelDriver:
    """Calls `model.predict` deterministically. A recurrent model has a fixed row and state for each slot.

    `observation` holds what the model was last shown.
    """

    def __init__(self, model: Any, slots: Slots) -> None:
        _check_weights(model)
        self._model = model
        network = getattr(model, "policy", model)
        parts = network.children() if isinstance(network, torch.nn.Module) else ()
        self._heads = [part for part in parts if isinstance(part, BasePolicy)]  # such as DQN's q_net
        self._observe = model.observer(slots.n) if hasattr(model, "observer") else None
        self._masks: Any = slots.action_masks if takes_masks(model) else None
        self._rows = 0
        self._state: Any = None
        self.observation: Observation = None

    def __call__(self, obs: Observation, rewards: np.ndarray, starts: np.ndarray, slots: np.ndarray) -> Any:
        if self._observe is not None:
            obs = self._observe(obs, rewards, starts, slots)
        masks = self._masks(slots) if self._masks else None
        if self._masks and masks is None:
            raise InputError(
                f"{type(self._model).__name__} acts within masks, and the env has no `action_masks`; "
                "pass an env that has, or load the model with it as `env=`"
            )
        if self._state is None:  # so the rows of finished slots can go; the first call has every slot
            slots, self._rows = np.arange(len(slots)), ROW_BLOCK * math.ceil(len(slots) / ROW_BLOCK)
        self.observation = self._placed(obs, slots)
        episode_start = np.ones(self._rows, bool)
        episode_start[slots] = starts
        options = {} if masks is None else {"action_masks": self._placed(masks, slots)}
        with ExitStack() as hooks:
            for head in self._heads:
                hooks.enter_context(head.register_forward_hook(_check_output))
            actions, self._state = self._model.predict(
                self.observation,
                state=self._state,
                episode_start=episode_start,
                deterministic=True,
                **options,
            )
        return np.asarray(actions)[slots]

    def use_masks(self, allowed: Callable[[np.ndarray], np.ndarray], narrow: bool) -> None:
        """A model that takes masks gets `allowed(slots)` where the env has none, and always with `narrow`."""

        def masks(slots: np.ndarray) -> np.ndarray:
            given = own(slots)
            return common_masks(given, allowed(slots)) if narrow or given is None else given

        if own := self._masks:
            self._masks = masks

    def _placed(self, obs: Observation, slots: np.ndarray) -> Observation:
        if isinstance(obs, dict):
            return {key: self._placed(part, slots) for key, part in obs.items()}
        if np.isnan(obs).any():
            raise InputError("the model's observations hold NaN; check the wrappers of its env")
        rows = np.repeat(obs[:1], self._rows, axis=0)
        rows[slots] = obs
        return rows


def takes_masks(model: Any) -> bool:
    return hasattr(model, "predict") and "action_masks" in inspect.signature(model.predict).parameters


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

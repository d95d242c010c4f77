"""What every belief offers: it learns from transitions, and draws whole models of the world."""

from abc import ABC, abstractmethod
from inspect import signature
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch

from drive_risk.errors import InputError, unknown_name

Observations = Any  # an array [n, ...], or a dict of such arrays


class Transitions(NamedTuple):
    """Real steps, in any order. Every field has n rows."""

    obs: Observations
    actions: np.ndarray
    rewards: np.ndarray
    next_obs: Observations
    terminated: np.ndarray  # the episode ended here for good; a time limit that only cuts it off is False
    starts: np.ndarray  # `obs` is the first of its episode


class Models(Protocol):
    """Worlds drawn from a belief. Each stays the same world however long, and however often, it is played."""

    def reset(self, models: np.ndarray) -> Observations:
        """Start one imagined episode in each of the worlds listed in `models`, which may repeat."""

    def step(self, episodes: np.ndarray, actions: np.ndarray) -> tuple[Observations, np.ndarray, np.ndarray]:
        """Advance these episodes of the last `reset` -> (observations, rewards, ended), a row each."""


class Belief(ABC):
    """A posterior over worlds. `learned` names the arrays that hold all it knows."""

    learned: ClassVar[tuple[str, ...]]

    @abstractmethod
    def update(self, transitions: Transitions) -> None:
        """Condition on more real steps."""

    @abstractmethod
    def sample(self, n_models: int, rng: np.random.Generator) -> Models:
        """Draw worlds independently from the posterior. They keep `rng` for their own chance events."""

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Copy what was learned, as tensors, which load without unpickling."""
        return {name: torch.tensor(getattr(self, name)) for name in self.learned}

    def load_state_dict(self, state: dict[str, torch.Tensor], strict: bool = True) -> None:
        """Take over what a belief of the same kind and size learned. `strict` is for SB3's calls."""
        if set(state) != set(self.learned):
            raise InputError(f"the saved belief is not a {type(self).__name__}")
        for name in self.learned:
            setattr(self, name, state[name].cpu().numpy().copy())


def build_belief[SomeBelief: Belief](kind: type[SomeBelief], *args: Any, **settings: Any) -> SomeBelief:
    """Call the constructor, with a helpful error for a misspelt setting."""
    known = list(signature(kind).parameters)[len(args) :]
    for name in settings.keys() - known:
        raise unknown_name(f"setting of {kind.__name__}", name, known)
    return kind(*args, **settings)


def check_finite(name: str, numbers: np.ndarray) -> None:
    """Refuse data that would spoil a posterior for good."""
    if not np.isfinite(numbers).all():
        raise InputError(f"the env gave {name} that are not finite")

"""The protocol of chance events: an env states the chances of its next step and lets one event be imposed.

An event is one of a fixed, finite set: the move that a slip executes, or a disturbance
in traffic. An env, or a wrapper around it, takes part by having

- `n_outcomes`: the number K of events;
- `outcome_probabilities(action) -> [K]`: their probabilities if `action` is taken now;
- `impose_outcome(k)`: make event `k` happen in the next step, and in that step only.

A VecEnv either has the same three with a leading axis of envs, or holds envs that have them.
"""

from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from drive_risk.errors import InputError
from drive_risk.limits import check_share

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv


class VecEvents(Protocol):
    """The protocol for n envs at once."""

    n_outcomes: int

    def outcome_probabilities(self, actions: np.ndarray) -> np.ndarray:
        """Return the [n, K] probabilities of the events of the coming step."""

    def impose_outcome(self, events: np.ndarray) -> None:
        """Fix the [n] events of the coming step."""


class _EnvByEnv:
    """The batched protocol over a VecEnv of separate envs, such as `DummyVecEnv` or `SubprocVecEnv`."""

    def __init__(self, venv: VecEnv) -> None:
        self._venv = venv
        self.n_outcomes = int(venv.get_attr("n_outcomes", 0)[0])

    def outcome_probabilities(self, actions: np.ndarray) -> np.ndarray:
        return np.array(self._call_each("outcome_probabilities", actions))

    def impose_outcome(self, events: np.ndarray) -> None:
        self._call_each("impose_outcome", events)

    def _call_each(self, method: str, values: np.ndarray) -> list[Any]:
        return [self._venv.env_method(method, value, indices=i)[0] for i, value in enumerate(values)]


def vec_events(venv: VecEnv) -> VecEvents | None:
    """Find the protocol on a VecEnv, under any wrappers. None if its steps have no choice of event."""
    found: VecEvents
    if hasattr(venv, "impose_outcome"):
        found = cast(VecEvents, venv)
    elif venv.has_attr("n_outcomes"):
        found = _EnvByEnv(venv)
    else:
        return None
    return found if found.n_outcomes > 1 else None


def draw_events(probabilities: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Turn [...] draws from [0, 1) into events of [..., K] distributions, never one of probability 0."""
    cumulative = probabilities.cumsum(-1)
    return (cumulative <= uniforms[..., None] * cumulative[..., -1:]).sum(-1)


def slip_table(n_actions: int, probability: float) -> np.ndarray:
    """Return P[chosen, executed]: the choice holds with 1 − probability; the rest is shared equally."""
    check_share("the slip probability", probability)
    table = np.full((n_actions, n_actions), probability / (n_actions - 1))
    np.fill_diagonal(table, 1 - probability)
    return table


class Slipping:
    """The protocol for an env whose chosen action may slip. Event k executes action `first` + k."""

    def __init__(self, n_actions: int, probability: float, first: int = 0) -> None:
        self.n_outcomes = n_actions
        self._table = slip_table(n_actions, probability)
        self._first = first
        self._imposed: int | None = None

    def outcome_probabilities(self, action: int) -> np.ndarray:
        """Return the [K] probabilities with which each action is executed when `action` is chosen."""
        return self._table[self._index("action", action, self._first)].copy()

    def impose_outcome(self, event: int) -> None:
        """Execute the action with this index in the next step, whichever is chosen."""
        self._imposed = self._index("event", event, 0)

    def _executed(self, action: int, rng: np.random.Generator) -> int:
        probabilities = self.outcome_probabilities(action)
        event, self._imposed = self._imposed, None
        if event is None:
            event = int(draw_events(probabilities, rng.random(())))
        return self._first + event

    def _index(self, kind: str, value: int, first: int) -> int:
        if value not in range(first, first + self.n_outcomes):
            last = first + self.n_outcomes - 1
            raise InputError(f"an {kind} must be a whole number from {first} to {last}, not {value}")
        return int(value) - first

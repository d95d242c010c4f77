"""Make a model, a function or a baseline's name drive some slots."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from drive_risk.envs.baselines import make_baseline
from drive_risk.envs.sighting import Guard
from drive_risk.errors import InputError
from drive_risk.evaluation.model_driver import ModelDriver
from drive_risk.evaluation.slots import BatchSlots, Slots


@dataclass(frozen=True)
class Guarded:
    """A policy whose actions go before a guard, once they have passed all wrappers."""

    policy: Any
    guard: Guard


Policy = BaseAlgorithm | BasePolicy | Guarded | Callable[[Any], Any] | str
# (obs, rewards, starts, slots) -> actions, each with a row per slot. `rewards` are those of the step that led
# to `obs`, and `starts` marks the first observation of an episode.
Driver = Callable[[Any, np.ndarray, np.ndarray, np.ndarray], Any]


def bare(policy: Policy) -> Any:
    """The policy without its guard."""
    return policy.policy if isinstance(policy, Guarded) else policy


def policy_name(policy: Policy) -> str:
    """What to call a policy that was given no name."""
    if isinstance(policy, Guarded):
        return f"shielded {policy_name(policy.policy)}"
    if isinstance(policy, str):
        return policy
    return getattr(policy, "__name__", type(policy).__name__).replace("<lambda>", "function")


def make_driver(policy: Policy, env: Slots) -> Driver:
    if isinstance(policy, str):
        assert isinstance(env, BatchSlots)
        baseline = make_baseline(policy, env.batch)
        return lambda obs, rewards, starts, slots: baseline(env.batch.view(slots))
    if hasattr(policy, "predict"):
        return ModelDriver(policy, env)
    if callable(policy):
        return lambda obs, rewards, starts, slots: policy(obs)
    raise InputError(
        f"a policy is an SB3 model, a function or a baseline's name, not {type(policy).__name__}"
    )


def checked_actions(actions: Any, seeds: np.ndarray) -> np.ndarray:
    """Refuse anything but one finite action for each of the episodes with these `seeds`."""
    try:
        array = np.asarray(actions)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"the policy's actions do not form an array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"the policy must return numbers, not {array.ravel()[:1].tolist()}")
    if array.shape[:1] != seeds.shape:
        raise InputError(
            f"the policy gets a batch of observations and must return an action for each: "
            f"it got {len(seeds)} and returned shape {array.shape}"
        )
    broken = ~np.isfinite(array).reshape(len(seeds), -1).all(axis=1)
    if broken.any():
        raise InputError(
            f"the policy returned {array[broken][0]} in the episode with seed {seeds[broken][0]}"
        )
    return array.astype(int) if array.dtype == bool else array

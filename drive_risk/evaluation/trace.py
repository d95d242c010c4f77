"""One episode in full: every car in every frame, and what the policy saw and did."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from drive_risk.envs.batch import Batch
from drive_risk.envs.rows import take_row
from drive_risk.evaluation.drivers import Policy, make_driver
from drive_risk.evaluation.rollout import play
from drive_risk.limits import MAX_SEED, check_count


@dataclass(frozen=True)
class Moment:
    """One decision and what came of it.

    `observation` is the policy's input as a batch of one, after its wrappers. `frames` holds a car table for
    each simulation frame that followed. `disturbance` is a name, or empty if the traffic behaved.
    """

    observation: Any
    action: np.ndarray
    action_name: str
    disturbance: str
    frames: list[np.ndarray]


def trace(
    policy: Policy, batch: Batch, seed: int, disturbances: Sequence[int] = ()
) -> tuple[list[Moment], np.ndarray]:
    """Play one seed on a recording batch. Returns its moments, and an array of its `EPISODE` record."""
    check_count("seed", seed, 0, MAX_SEED)
    driver = make_driver(policy, batch)
    decisions = []

    def watched(obs: Any, *rest: np.ndarray) -> Any:
        actions = driver(obs, *rest)
        decisions.append((take_row(getattr(driver, "observation", obs), slice(1)), actions))
        return actions

    moments = []
    for step, finished in play(watched, batch, np.array([seed]), disturbances):
        seen, actions = decisions.pop()
        action, record = np.asarray(actions)[0], finished
        disturbance = batch.disturbance_names[step.disturbance[0]] if step.disturbance[0] > 0 else ""
        frames = [cars.copy() for cars in batch.frames(0)]
        moments.append(Moment(seen, action, _action_name(action, batch), disturbance, frames))
    return moments, record


def _action_name(action: np.ndarray, batch: Batch) -> str:
    if batch.action_names and action.ndim == 0:
        return batch.action_names[int(action)]
    return np.array2string(action, precision=2)

"""One episode in full: every car in every frame, and what the policy saw and did."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from drive_risk.envs.rows import take_row
from drive_risk.errors import InputError
from drive_risk.evaluation.env_slots import EnvSlots
from drive_risk.evaluation.rollout import play
from drive_risk.evaluation.slots import BatchSlots
from drive_risk.evaluation.stage import Stage
from drive_risk.limits import MAX_SEED, check_count

DRAWN = -1  # in place of a disturbance: leave it to chance


@dataclass(frozen=True)
class Moment:
    """One decision and what came of it.

    `observation` is the policy's input as a batch of one, and `action` its answer; `applied` is what the
    wrappers made of that. `frames` holds a car table for each simulation frame that followed, if there is
    traffic. `picture` is what the env's own `render` then gave, if no scenario describes the env.
    `disturbance` is a name, or empty if the traffic behaved. `overridden` says that `applied` is a shield's.
    """

    observation: Any
    action: np.ndarray
    applied: np.ndarray
    disturbance: str
    frames: list[np.ndarray]
    picture: np.ndarray | None
    overridden: bool

    def action_name(self, names: Sequence[str]) -> str:
        """What the car was told, where the innermost env's actions have these `names`."""
        if names and self.applied.ndim == 0:
            return names[int(self.applied)]
        return np.array2string(self.applied, precision=2)


def trace(stage: Stage, seed: int, disturbances: Sequence[int] = ()) -> tuple[list[Moment], np.ndarray]:
    """Play one seed on a recording stage. Returns its moments, and an array of its `EPISODE` record.

    `disturbances` are imposed on the first steps.
    """
    check_count("seed", seed, 0, MAX_SEED)
    base, decisions, moments = stage.base, [], []
    if len(disturbances):
        if not isinstance(base, BatchSlots):
            raise InputError("disturbances can be imposed on a scenario only, not on an env")
        imposed, log = np.array([*disturbances, DRAWN]), base.log
        base.steer = lambda actions, slots: imposed.take(log.lengths[slots], mode="clip")

    def watched(obs: Any, *rest: np.ndarray) -> Any:
        actions = stage.driver(obs, *rest)
        decisions.append((take_row(getattr(stage.driver, "observation", obs), slice(1)), actions))
        return actions

    for finished in play(replace(stage, driver=watched), np.array([seed])):
        (seen, actions), record = decisions.pop(), finished
        shots, base.shots = base.shots, []
        action = np.asarray(actions[0])
        applied = np.asarray(shots[0].action) if shots else action
        disturbance = next((shot.disturbance for shot in shots if shot.disturbance), "")
        frames = [cars for shot in shots for cars in shot.frames]
        picture = base.render() if isinstance(base, EnvSlots) and stage.scenario is None else None
        overridden = any(shot.overridden for shot in shots)
        moments.append(Moment(seen, action, applied, disturbance, frames, picture, overridden))
    return moments, record

"""How far the members of an ensemble differ about the actions that it takes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from drive_risk.evaluation import Evaluation
from drive_risk.evaluation.rollout import open_stage, play
from drive_risk.evaluation.stage import Request
from drive_risk.report.footage import place_of

EPISODES = {"compiled": 200, "hybrid": 20}  # and 3 on any other backend


class Disagreement(NamedTuple):
    """The standard deviation of the members' expected returns, over the steps of some episodes."""

    episodes: int
    median: float
    highest_percent: float  # one step in 100 has more


def is_ensemble(policy: Any) -> bool:
    return hasattr(policy, "disagreement") and policy.n_members > 1


def of_actions(model: Any, observations: Any, actions: Any) -> np.ndarray:
    """The disagreement about each of `actions`, in the first rows of a batch of `observations`."""
    return model.disagreement(observations)[np.arange(len(actions)), actions]


def disagreement(model: Any, result: Evaluation) -> Disagreement:
    """Play the first episodes of `result` again."""
    count = min(EPISODES.get(result.backend, 3), len(result.episodes))
    found: list[float] = []
    env, backend = place_of(result)
    with open_stage(model, env, Request(count, backend=backend, n_threads=1)) as stage:

        def watched(*arguments: Any) -> Any:
            actions = stage.driver(*arguments)
            found.extend(of_actions(model, stage.driver.observation, actions))  # type: ignore[attr-defined]
            return actions

        list(play(replace(stage, driver=watched), max(result.episodes["seed"].min(), 0) + np.arange(count)))
    return Disagreement(count, *np.quantile(found, [0.5, 0.99]).tolist())

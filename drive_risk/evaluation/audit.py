"""Check episodes from the engine by playing their seeds again on highway-env."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
import pandas as pd

from drive_risk.errors import InputError
from drive_risk.evaluation.drivers import Policy
from drive_risk.evaluation.result import Evaluation
from drive_risk.evaluation.rollout import open_stage, play
from drive_risk.evaluation.stage import Request
from drive_risk.evaluation.training_env import inspect_env, training_env
from drive_risk.wrappers.episode_log import episode_table

RESET_STEPS = 3  # what a reset of highway-env costs, in steps
RETURN_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Audit:
    """A row per seed: `outcome`, `length` and `return` as evaluated, and again with `_replayed` appended."""

    episodes: pd.DataFrame

    @property
    def same_outcome(self) -> pd.Series:
        """Which episodes ended the same way."""
        return self.episodes["outcome"] == self.episodes["outcome_replayed"]

    @property
    def counts(self) -> dict[str, int]:
        """How many episodes were replayed and how many agree, among all and among the collisions."""
        rows, same = self.episodes, self.same_outcome
        collided = rows["outcome"] == "collision"
        close = (rows["return"] - rows["return_replayed"]).abs() <= RETURN_TOLERANCE
        return {
            "episodes": len(rows),
            "same_outcome": int(same.sum()),
            "same_length_and_return": int((same & close & (rows["length"] == rows["length_replayed"])).sum()),
            "collisions": int(collided.sum()),
            "same_collisions": int((same & collided).sum()),
        }


def audit(policy: Policy, result: Evaluation, steps: int = 400) -> Audit:
    """Let `policy` drive a sample of the seeds of `result` on highway-env, for about `steps` steps in all.

    Collisions and other episodes take turns in the sample, each in the order of their seeds, so that the
    sample is not picked for agreeing. It has at least two episodes, if `result` does.
    """
    if result.scenario is None:
        raise InputError(f"{result.name} was not evaluated on a scenario, so it cannot be replayed")
    collided = result.ended("collision")
    turns = zip_longest(np.flatnonzero(collided)[: steps + 1], np.flatnonzero(~collided)[: steps + 1])
    rows = result.episodes.iloc[[row for row in chain.from_iterable(turns) if row is not None]]
    affordable = int(((rows["length"] + RESET_STEPS).cumsum() <= steps).sum())
    columns = ["seed", "outcome", "length", "return"]
    sample = rows[columns].head(max(affordable, 2))
    with ExitStack() as stack:
        own = None
        if result.env is not None:
            made = stack.enter_context(closing(result.env())) if callable(result.env) else result.env
            own = inspect_env(made)
            own = own._replace(layers=own.layers or training_env(policy).layers)
        stage = stack.enter_context(open_stage(policy, result.scenario, Request(backend="highway-env"), own))
        played = [finished for seed in sample["seed"] for finished in play(stage, np.array([seed]))]
    replayed = episode_table(np.concatenate(played))
    return Audit(sample.merge(replayed[columns], on="seed", suffixes=("", "_replayed")))

"""A row for each collision of an evaluation: whether it was avoidable, how, and what kind of fault it was."""

from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from drive_risk.envs.batch import Batch
from drive_risk.envs.task import COLLISION
from drive_risk.errors import InputError
from drive_risk.evaluation import Evaluation, Policy
from drive_risk.evaluation.rollout import open_stage, play
from drive_risk.evaluation.stage import Request, Stage
from drive_risk.experiments.explanation.escapes import Escape, Search
from drive_risk.experiments.explanation.parties import describe_parties
from drive_risk.limits import check_count
from drive_risk.progress import counting
from drive_risk.report.clips import can_replay
from drive_risk.report.footage import place_of

COLUMNS = {
    **{
        "seed": "int64",
        "avoidable": "boolean",
        "cause": object,
        "collision_kind": object,
        "last_chance": float,
    },
    **{
        "escape_from": "Int64",
        "escape": object,
        "escape_risk": float,
        "own_risk": float,
        "right_of_way": object,
    },
    **{f"other_{name}": float for name in ("x", "y", "heading", "speed")},
}


def explain(
    policy: Policy, evaluation: Evaluation, *, limit: int | None = None, progress_bar: bool = False
) -> pd.DataFrame:
    """Play each collision of `evaluation` again, or the first `limit`, and search it for an escape.

    `cause` is "mistake" where what the driver saw showed the danger and an escape, "hindsight" where only
    knowing the hidden state would have helped, "unavoidable" where no escape was found, "avoidable" where the
    backend cannot tell the first two apart, and "not repeated" where the policy did not crash again.
    """
    if not isinstance(evaluation, Evaluation):
        raise InputError(
            f"explain takes a policy and its result from `evaluate`, not a {type(evaluation).__name__}"
        )
    if evaluation.scenario is None or not can_replay(evaluation):
        raise InputError(
            f"explain copies episodes, which needs a scenario or a highway-env id; {evaluation.name} was "
            "evaluated on another env, or on one with wrappers that is no longer at hand"
        )
    check_count("limit", 1 if limit is None else limit)
    crashes, rows = evaluation.episodes[evaluation.ended("collision")][:limit], []
    env, backend = place_of(evaluation)
    # Plain highway-env's episodes are searched on the engine too, which computes the same ones far faster.
    with (
        open_stage(policy, env, Request(1, backend=backend, n_threads=1, record=True)) as stage,
        closing(Batch(evaluation.scenario, 1, n_threads=1)) as batch,
        counting("collisions", len(crashes), progress_bar) as advance,
    ):
        search = Search(batch)
        for seed, kind in zip(crashes["seed"].tolist(), crashes["collision_kind"], strict=True):
            rows.append({"seed": seed, "collision_kind": kind} | _explained(stage, batch, search, seed, kind))
            advance(1)
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def _explained(stage: Stage, batch: Batch, search: Search, seed: int, kind: str) -> dict[str, Any]:
    stage.base.shots = []
    crashed = np.concatenate(list(play(stage, np.array([seed]))))["outcome"][0] == COLLISION
    shots = stage.base.shots
    # Where a crash does not end the episode, what follows it is of no interest.
    last = next(
        (k for k, shot in enumerate(shots) if (shot.frames[-1]["is_ego"] & shot.frames[-1]["crashed"]).any()),
        None,
    )
    if not crashed or last is None:
        return {"cause": "not repeated"}
    actions = np.array([shot.action for shot in shots[: last + 1]])
    escapes = search.escapes(seed, actions)
    if escapes is None:
        return {"cause": "not repeated"}
    frames = [cars for shot in shots for cars in shot.frames]
    rate, network = batch.scenario.config["simulation_frequency"], batch.blueprint.sample.road.network
    found = describe_parties(frames, kind, network, rate) | {
        "avoidable": bool(escapes),
        "cause": _cause(escapes),
    }
    if escapes:
        named = escapes[-1]
        found |= {"last_chance": (len(actions) - escapes[0].start) * batch.dt, "escape_from": named.start}
        found |= {"escape": named.actions.tolist(), "escape_risk": named.risk, "own_risk": named.own_risk}
    return found


def _cause(escapes: list[Escape]) -> str:
    if not escapes:
        return "unavoidable"
    if np.isnan(escapes[-1].risk):
        return "avoidable"
    return "mistake" if escapes[-1].is_sound else "hindsight"

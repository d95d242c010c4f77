"""One episode played again, with everything that a replay or a clip shows of it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError
from drive_risk.evaluation import Evaluation, Policy
from drive_risk.evaluation.env_slots import EnvSlots
from drive_risk.evaluation.rollout import evaluation_of, open_stage
from drive_risk.evaluation.stage import EnvLike, Request
from drive_risk.evaluation.trace import Moment, trace

USUAL_RATE = 30  # frames a second, for an env that does not tell its own


@dataclass(frozen=True)
class Footage:
    """The `moments` of the one episode in `result`, with frames at `rate` a second.

    `batch` can draw their cars. It is None where no scenario describes the env, which then drew its own
    pictures, one a step, if it can draw. The last three say in a replay what overrode the policy and,
    unless they are empty, what it shows and how it ends.
    """

    result: Evaluation
    moments: list[Moment]
    rate: float
    batch: Batch | None
    intervention: str = "shield"
    title: str = ""
    ending: str = ""

    @property
    def action_names(self) -> Sequence[str]:
        return self.batch.action_names if self.batch else ()

    @property
    def is_blank(self) -> bool:
        return self.batch is None and self.moments[0].picture is None


def escaping(footage: Footage, start: int, actions: Sequence[Any]) -> Footage:
    """The same episode with other `actions` from step `start` on."""
    seed = footage.result.episodes["seed"].item()
    if footage.batch is None or len(footage.moments[0].frames) != round(footage.rate * footage.batch.dt):
        raise InputError("an escape can be shown only on a scenario, under wrappers that repeat no action")
    batch, moments = footage.batch, footage.moments[:start]
    batch.reset(seeds=[seed])
    for moment in moments:
        batch.step(moment.applied[None])
    batch.record = True
    for action in map(np.asarray, actions):
        crashed = batch.step(action[None]).facts["crashed"][0]
        moments.append(Moment(None, action, action, "", batch.frames(0), None, overridden=True))
    title = f"with other actions from {start * batch.dt:g} s"
    return replace(
        footage,
        moments=moments,
        intervention="escape",
        title=title,
        ending="collision" if crashed else "unharmed",
    )


def place_of(result: Evaluation) -> tuple[Any, str]:
    """The env or scenario on which the episodes of `result` can be played again, and the backend for it."""
    return (result.scenario, result.backend) if result.env is None else (result.env, "auto")


@contextmanager
def film(
    policy: Policy,
    env: EnvLike,
    seed: int,
    disturbances: Sequence[int] = (),
    config: Mapping[str, Any] | None = None,
    backend: str = "auto",
    **fields: Any,
) -> Iterator[Footage]:
    """Play `seed` on `env` and its wrappers. `fields` are those of the `Evaluation`."""
    with open_stage(policy, env, Request(1, None, config, backend, n_threads=1, record=True)) as stage:
        moments, record = trace(stage, seed, disturbances)
        result = evaluation_of(record, stage, env, **fields)
        own_rate = stage.base.frame_rate() if isinstance(stage.base, EnvSlots) else None
    if stage.scenario is None:
        yield Footage(result, moments, own_rate or USUAL_RATE, None)
        return
    with closing(Batch(stage.scenario, 1, backend=stage.backend, n_threads=1)) as batch:
        batch.reset()
        yield Footage(result, moments, stage.scenario.config["simulation_frequency"], batch)

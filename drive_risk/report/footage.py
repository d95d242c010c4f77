"""One episode played again, with everything that a replay or a clip shows of it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from drive_risk.envs.batch import Batch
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
    pictures, one a step, if it can draw.
    """

    result: Evaluation
    moments: list[Moment]
    rate: float
    batch: Batch | None

    @property
    def action_names(self) -> Sequence[str]:
        return self.batch.action_names if self.batch else ()

    @property
    def is_blank(self) -> bool:
        return self.batch is None and self.moments[0].picture is None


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

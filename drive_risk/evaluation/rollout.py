"""Play a fixed list of seeded episodes."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from drive_risk.envs.actions import action_rows
from drive_risk.envs.chance import drawn_columns
from drive_risk.envs.rows import put_rows, take_row
from drive_risk.envs.scenario import is_scenario, load_scenario
from drive_risk.errors import InputError
from drive_risk.evaluation.drivers import Guarded, Policy, bare, checked_actions, policy_name
from drive_risk.evaluation.env_stage import on_env
from drive_risk.evaluation.result import TRAFFIC, Evaluation
from drive_risk.evaluation.scenario_stage import on_scenario
from drive_risk.evaluation.stage import EnvLike, Request, Stage
from drive_risk.evaluation.training_env import TrainingEnv, training_env
from drive_risk.limits import (
    FINAL_SEED,
    MAX_EPISODE_STEPS,
    MAX_EPISODES,
    MAX_SEED,
    check_count,
    check_fraction,
)
from drive_risk.progress import counting
from drive_risk.wrappers.episode_log import EPISODE, episode_table


def evaluate(
    policy: Policy,
    scenario: EnvLike,
    *,
    episodes: int = 1000,
    seed: int = FINAL_SEED,
    config: Mapping[str, Any] | None = None,
    backend: str = "auto",
    name: str | None = None,
    confidence: float = 0.95,
    batch_size: int | None = None,
    n_threads: int | None = None,
    progress_bar: bool = False,
) -> Evaluation:
    """Play `episodes` episodes, number i being the one from `reset(seed=seed + i)`.

    `policy` is an SB3 model, which acts deterministically, a function from a batch of observations to their
    actions, a baseline's name, or any of these `shielded`.

    `scenario` may also be any Gymnasium env, a function that makes one, or an SB3 `VecEnv`; that very env is
    then played, with its wrappers and masks. On a scenario, a model drives under copies of the wrappers of
    its own env. `batch_size` episodes run side by side on `n_threads` threads.
    """
    check_count("episodes", episodes, 1, MAX_EPISODES)
    check_count("seed", seed, 0, MAX_SEED)
    check_count("batch_size", 1 if batch_size is None else batch_size, 1, MAX_EPISODES)
    check_fraction("confidence", confidence)
    title = policy_name(policy) if name is None else name
    records = np.zeros(episodes, EPISODE)
    with (
        open_stage(policy, scenario, Request(episodes, batch_size, config, backend, n_threads)) as stage,
        counting(f"{title} on {stage.name}", episodes, progress_bar) as advance,
    ):
        for finished in play(stage, seed + np.arange(episodes)):
            records[finished["seed"] - seed] = finished
            advance(len(finished))
    named = name is not None or isinstance(policy, str)
    return evaluation_of(records, stage, scenario, name=title, confidence=confidence, named=named)


@contextmanager
def open_stage(
    policy: Policy, env: EnvLike, request: Request, own: TrainingEnv | None = None
) -> Iterator[Stage]:
    """Check that `policy` fits `env`. On a scenario it gets the wrappers of `own`, or else its own."""
    own = training_env(policy) if own is None else own
    with ExitStack() as stack:
        if is_scenario(env):
            stage = on_scenario(bare(policy), load_scenario(env, request.config), own, request, stack)  # type: ignore[arg-type]
        else:
            stage = on_env(bare(policy), env, own, request, stack)
        yield stage.guarded(policy.guard if isinstance(policy, Guarded) else None, masks=False)


def evaluation_of(records: np.ndarray, stage: Stage, env: EnvLike, **fields: Any) -> Evaluation:
    """The `Evaluation` of the EPISODE records that were played on `stage`, which was opened on `env`."""
    table, origin, measured = episode_table(records), stage.origin, {TRAFFIC}
    altered = getattr(stage.slots, "altered", False)
    if endings := getattr(stage.base, "endings", None):
        altered |= any(ending.altered for ending in endings.values())
        told = frozenset().union(*(ending.told for ending in endings.values()))
        costs = np.array([endings[seed].cost for seed in records["seed"].tolist()])
        measured = set(told) - {"cost"} if stage.backend == "gymnasium" else measured
        if "cost" in told and (TRAFFIC not in measured or (costs != (table["outcome"] == "collision")).any()):
            table["cost"] = costs
    if stage.scenario:
        table = table.assign(**drawn_columns(stage.scenario, records["seed"]))
    return Evaluation(
        table,
        scenario=stage.scenario,
        backend=stage.backend,
        return_range=stage.scenario.return_range if stage.scenario and not altered else None,
        measured=tuple(sorted(measured)),
        origin=origin and origin.model_copy(update={"altered": altered}),
        env=None if origin is None else env,
        **fields,
    )


def play(stage: Stage, seeds: np.ndarray) -> Iterator[np.ndarray]:
    """Play the episodes of consecutive `seeds`. After each step, yield the EPISODE records that it ended.

    A slot takes the next seed as soon as it may. Every episode is played to its end, since the first ones to
    finish are mostly crashes.
    """
    size = stage.slots.n if stage.slots.in_waves else len(seeds)
    for start in range(0, len(seeds), size):
        yield from _play_through(stage, seeds[start : start + size])


def _play_through(stage: Stage, seeds: np.ndarray) -> Iterator[np.ndarray]:
    env = stage.slots
    slots = np.arange(min(env.n, len(seeds)))
    playing, started = seeds[slots], len(slots)
    obs = env.reset(slots, playing)
    rewards, lengths = np.zeros(len(slots)), np.zeros(len(slots), int)
    while len(slots):
        actions = stage.driver(obs, rewards, lengths == 0, slots)
        if env.action_space.shape is None:
            actions = action_rows(actions, env.action_space)
        else:
            actions = checked_actions(actions, playing)
        obs, rewards, done, finished = env.step(actions, slots)
        yield finished

        rewards, lengths = np.where(done, 0.0, rewards), np.where(done, 0, lengths + 1)
        if lengths.max() >= MAX_EPISODE_STEPS:
            raise InputError(f"{stage.name} went past {MAX_EPISODE_STEPS:,} steps; give it a TimeLimit")
        refilled = np.flatnonzero(done)[: len(seeds) - started]
        if len(refilled):
            playing[refilled] = seeds[started : started + len(refilled)]
            started += len(refilled)
            first = env.reset(slots[refilled], playing[refilled])
            if len(refilled) == len(slots):  # so a lone env's observations may change in shape or type
                obs = first
            else:
                put_rows(obs, refilled, first)
        keep = ~done
        keep[refilled] = True
        if not keep.all():
            obs = take_row(obs, keep)
            slots, playing, rewards, lengths = slots[keep], playing[keep], rewards[keep], lengths[keep]

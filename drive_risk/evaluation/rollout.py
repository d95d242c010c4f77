"""Play a fixed list of seeded episodes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from drive_risk.envs.batch import Batch, Step
from drive_risk.envs.rows import put_rows, take_row
from drive_risk.envs.scenario import Scenario, ScenarioLike, load_scenario
from drive_risk.errors import InputError
from drive_risk.evaluation.drivers import Driver, Policy, checked_actions, make_driver, policy_name
from drive_risk.evaluation.result import Evaluation
from drive_risk.limits import FINAL_SEED, MAX_EPISODES, MAX_SEED, check_count, check_fraction
from drive_risk.sim.backends import choose_backend
from drive_risk.sim.blueprint import Blueprint
from drive_risk.wrappers.episode_log import EPISODE, EpisodeLog, episode_table

MAX_STEPS = 100_000  # in one episode; an env that goes past this has no time limit
DRAWN = -1  # in place of a disturbance: leave it to chance
BATCH_SIZES = {"compiled": 512, "highway-env": 8}  # highway-env's slots gain nothing from company


def evaluate(
    policy: Policy,
    scenario: ScenarioLike,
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

    `policy` is an SB3 model, a function from a batch of observations to their actions, or a baseline's name.
    A model acts deterministically and sees what the wrappers of its own env would show it. `batch_size`
    episodes run side by side on `n_threads` threads; neither changes the result.
    """
    check_count("episodes", episodes, 1, MAX_EPISODES)
    check_count("seed", seed, 0, MAX_SEED)
    check_fraction("confidence", confidence)
    scenario = load_scenario(scenario, config)
    name = policy_name(policy) if name is None else name
    records = np.zeros(episodes, EPISODE)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not progress_bar)
    with closing(_open_batch(scenario, episodes, backend, batch_size, n_threads)) as batch, bar:
        task = bar.add_task(escape(f"{name} on {scenario.name}"), total=episodes)
        for _, finished in play(make_driver(policy, batch), batch, seed + np.arange(episodes)):
            records[finished["seed"] - seed] = finished
            bar.advance(task, len(finished))
    table = episode_table(records)
    return Evaluation(table, name, scenario, batch.backend, confidence, scenario.return_range)


def play(
    driver: Driver, batch: Batch, seeds: np.ndarray, disturbances: Sequence[int] = ()
) -> Iterator[tuple[Step, np.ndarray]]:
    """Play the episode of every seed. Yield each step, with the `EPISODE` records of those that it ended.

    A slot takes the next seed as soon as it is free. Every episode is played to its end, since the first
    ones to finish are mostly crashes. `disturbances` are imposed on the first steps of each episode.
    """
    log = EpisodeLog(batch.n, batch.dt)
    slots = np.arange(min(batch.n, len(seeds)))
    playing, started = seeds[slots], len(slots)
    obs = batch.reset(slots, playing)
    log.start(slots, playing)
    rewards, lengths = np.zeros(len(slots)), np.zeros(len(slots), int)
    imposed = np.array([*disturbances, DRAWN])
    while len(slots):
        actions = checked_actions(driver(obs, rewards, lengths == 0, slots), playing)
        step = batch.step(actions, slots, imposed.take(lengths, mode="clip") if len(disturbances) else None)
        log.add(slots, step.reward, step.facts)
        done = step.terminated | step.truncated
        yield step, log.finish(slots[done], step.outcome[done], step.facts[done])

        obs, rewards, lengths = step.obs, np.where(done, 0.0, step.reward), np.where(done, 0, lengths + 1)
        if lengths.max() >= MAX_STEPS:
            raise InputError(f"an episode of {batch.scenario.name} has not ended after {MAX_STEPS:,} steps")
        refilled = np.flatnonzero(done)[: len(seeds) - started]
        if len(refilled):
            playing[refilled] = seeds[started : started + len(refilled)]
            started += len(refilled)
            put_rows(obs, refilled, batch.reset(slots[refilled], playing[refilled]))
            log.start(slots[refilled], playing[refilled])
        keep = ~done
        keep[refilled] = True
        if not keep.all():
            obs = take_row(obs, keep)
            slots, playing, rewards, lengths = slots[keep], playing[keep], rewards[keep], lengths[keep]


def _open_batch(
    scenario: Scenario, episodes: int, backend: str, batch_size: int | None, n_threads: int | None
) -> Batch:
    if batch_size is None:
        backend = choose_backend(Blueprint(scenario.base, scenario.config), backend)
        batch_size = BATCH_SIZES[backend]
    check_count("batch_size", batch_size, 1, MAX_EPISODES)
    return Batch(scenario, min(batch_size, episodes), backend=backend, n_threads=n_threads)

"""Replays the same seeds and actions on the engine and on highway-env."""

from collections.abc import Mapping
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import ScenarioLike, load_scenario
from drive_risk.envs.task import RUNNING
from drive_risk.limits import MAX_EPISODES, check_count
from drive_risk.sim.compiled.support import what_is_lacking

TOLERANCE = 1e-5
_SLOTS = 32
_ENDLESS_STEPS = 300  # compared where there is no time limit, as a steered car may never reach the end
_ACTION_SEEDS = 2**64  # far from those of the traffic


@dataclass(frozen=True)
class Agreement:
    """How many episodes had the same outcome and length, and how many every observation and reward too."""

    episodes: int
    same_ending: int
    same_throughout: int
    differing_seeds: tuple[int, ...]  # of the episodes that fall short of what their road promises
    chaotic: bool  # rounding errors grow on this road, so only endings are promised

    @property
    def ok(self) -> bool:
        """Whether every episode was the same: throughout, or in its ending where the road is chaotic."""
        return not self.differing_seeds

    @property
    def verdict(self) -> str:
        """One sentence that claims no more than was seen."""
        if not self.ok:
            differ = f"{len(self.differing_seeds):,} of {self.episodes:,} episodes"
            return f"The backends disagree in {differ}; use --backend highway-env."
        if self.same_throughout < self.episodes:
            return "The backends agree on every ending; on this road rounding errors can change single steps."
        return "The backends agree at every step."


def verify(
    scenario: ScenarioLike, *, episodes: int = 40, seed: int = 0, config: Mapping[str, Any] | None = None
) -> Agreement:
    """Play episodes `seed`, `seed + 1`, ... with random actions on the engine and on highway-env."""
    check_count("episodes", episodes, 1, MAX_EPISODES)
    n = min(episodes, _SLOTS)
    resolved = load_scenario(scenario, config)
    backend = "hybrid" if what_is_lacking(resolved.blueprint()) else "compiled"
    with (
        closing(Batch(resolved, n, backend=backend)) as engine,
        closing(Batch(resolved, n, backend="highway-env")) as reference,
    ):
        seeds = np.arange(seed, seed + episodes)
        chunks = [_compare(engine, reference, seeds[start : start + n]) for start in range(0, episodes, n)]
    ending, throughout = np.concatenate(chunks, axis=1)
    chaotic = engine.blueprint.chaotic
    differing = seeds[~(ending if chaotic else throughout)]
    return Agreement(episodes, int(ending.sum()), int(throughout.sum()), tuple(differing.tolist()), chaotic)


def _compare(engine: Batch, reference: Batch, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    live = np.arange(len(seeds))
    same_values = _close(engine.reset(live, seeds), reference.reset(live, seeds))
    same_ending = np.ones(len(seeds), bool)
    drivers = [deepcopy(engine.action_space) for _ in seeds]
    for driver, seed in zip(drivers, seeds.tolist(), strict=True):
        driver.seed(seed + _ACTION_SEEDS)
    steps_left = engine.step_limit if np.isfinite(engine.step_limit) else _ENDLESS_STEPS
    while len(live) and steps_left:
        steps_left -= 1
        actions = [drivers[slot].sample() for slot in live]
        ours, theirs = engine.step(actions, live), reference.step(actions, live)
        same_values[live] &= _close(ours.obs, theirs.obs) & _close(ours.reward, theirs.reward)
        same_ending[live] = ours.outcome == theirs.outcome
        live = live[(ours.outcome == RUNNING) & (theirs.outcome == RUNNING)]
    return same_ending, same_ending & same_values


def _close(ours: Any, theirs: Any) -> np.ndarray:
    if isinstance(ours, dict | tuple):
        keys = ours if isinstance(ours, dict) else range(len(ours))
        return np.all([_close(ours[key], theirs[key]) for key in keys], axis=0)
    return np.isclose(ours, theirs, rtol=1e-6, atol=TOLERANCE, equal_nan=True).reshape(len(ours), -1).all(1)

"""Search for a frozen policy's crashes, and estimate how often they happen without the search."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import norm

from drive_risk.envs.scenario import ScenarioLike, load_scenario
from drive_risk.envs.task import COLLISION, OFFROAD, SUCCESS
from drive_risk.evaluation import CHOICE_SEED, FINAL_SEED, Estimate, Evaluation, Policy, evaluate, intervals
from drive_risk.evaluation.formatting import figures_text
from drive_risk.evaluation.rollout import open_stage
from drive_risk.evaluation.stage import Request
from drive_risk.experiments.stress.crash_sampler import CrashSampler, best_plain_share
from drive_risk.experiments.stress.steering import Steered, Steering
from drive_risk.limits import MAX_EPISODES, MAX_SEED, MAX_TRAINING_EPISODES, check_count
from drive_risk.progress import counting
from drive_risk.sim.records import COLLISION_KINDS

CONFIDENCE = 0.95
UNKNOWN = Estimate(math.nan, 0.0, 1.0)
ROUNDS = 5  # of training; the last only chooses the share of plain episodes
TRAINING_SHARE = 0.1  # of plain episodes, which bounds the weights that the sampler learns from
CHUNK = 5_000  # episodes whose steps are in memory at once
LISTED = 10  # failures in a table


@dataclass(frozen=True)
class Failure:
    """A collision that happens again from `seed` when `disturbances` are imposed, an index for each step.

    `probability` is that of the sequence when nothing is imposed, and `kind` the kind of collision.
    """

    seed: int
    disturbances: tuple[int, ...]
    probability: float
    kind: str


@dataclass(frozen=True)
class StressResult:
    """Rates under the scenario's own odds, and every failure found, the likeliest first.

    `episodes` made the estimate, after `training_episodes`. `plain_share` of them ran without the
    antagonist, and they alone give `success_rate` and `offroad_rate`.
    """

    collision_rate: Estimate
    success_rate: Estimate
    failures: list[Failure]
    disturbance_names: tuple[str, ...]
    episodes: int
    training_episodes: int
    plain_share: float
    offroad_rate: Estimate = UNKNOWN

    @property
    def plain_episodes(self) -> int:
        """About how many plain episodes would give an interval as narrow as `collision_rate`'s."""
        rate, width = self.collision_rate.value, self.collision_rate.high - self.collision_rate.low
        # An exact interval is about 2·z·sqrt(p·(1 − p) / n) + 1 / n wide, and −log(error) / n at p = 0.
        error = (1 - CONFIDENCE) / 2
        spread = norm.isf(error) * math.sqrt(rate * (1 - rate))
        return round(max(((spread + math.sqrt(spread**2 + width)) / width) ** 2, -math.log(error) / width))

    @property
    def verdict(self) -> str:
        """The answer in words."""
        figures = figures_text(vars(self))
        if len(self.disturbance_names) == 1:
            return f"With no disturbances to impose, {self.episodes:,} plain episodes gave {figures}."
        return (
            f"Without the antagonist: {figures}. That took {self.training_episodes:,} episodes to train and "
            f"{self.episodes:,} to estimate; plain evaluation needs about {self.plain_episodes:,} for an "
            "interval as narrow."
        )

    def texts(self) -> pd.DataFrame:
        """The likeliest failures as text, by their numbers."""
        rows = {}
        for number, failure in enumerate(self.failures[:LISTED], 1):
            events = Counter(self.disturbance_names[index] for index in failure.disturbances if index)
            listed = ", ".join(name if times == 1 else f"{name} x{times}" for name, times in events.items())
            rows[str(number)] = (
                str(failure.seed),
                failure.kind,
                listed or "none",
                f"{failure.probability:.2g}",
            )
        return pd.DataFrame.from_dict(
            rows, orient="index", columns=["Seed", "Collision", "Disturbances", "Probability"]
        )


def stress(
    policy: Policy,
    scenario: ScenarioLike,
    *,
    episodes: int = 50_000,
    training_episodes: int = 20_000,
    seed: int = FINAL_SEED,
    config: Mapping[str, Any] | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
    progress_bar: bool = False,
) -> StressResult:
    """Train an antagonist to crash `policy` with the scenario's disturbances, then freeze it and measure.

    Episode i starts from `seed + i`, as in `evaluate`. With probability ε it keeps the scenario's odds P,
    and otherwise the antagonist's Q. A collision counts P / (ε·P + (1 − ε)·Q), so the mean is unbiased and no
    term exceeds 1 / ε. The 95% interval uses that bound, so it allows for crashes that the antagonist missed.
    A scenario without disturbances leaves it nothing to choose, so all its episodes are plain.
    """
    check_count("episodes", episodes, 1, MAX_EPISODES)
    check_count("training_episodes", training_episodes, 0, MAX_TRAINING_EPISODES)
    check_count("seed", seed, 0, MAX_SEED)
    scenario = load_scenario(scenario, config)
    if not any(chance for _, chance in scenario.disturbances):
        options: Any = {"backend": backend, "n_threads": n_threads, "progress_bar": progress_bar}
        return _of_plain_episodes(evaluate(policy, scenario, episodes=episodes, seed=seed, **options))
    rng = np.random.default_rng(seed)
    with (
        open_stage(policy, scenario, Request(CHUNK, backend=backend, n_threads=n_threads)) as stage,
        counting("stress", training_episodes + episodes, progress_bar) as advance,
    ):
        steering = Steering(stage, rng)
        with torch.random.fork_rng([]):
            torch.manual_seed(int(rng.integers(2**32)))
            sampler = CrashSampler(*steering.sizes)

        def run(seeds: np.ndarray, plain_share: float) -> Iterator[Steered]:
            for start in range(0, len(seeds), CHUNK):
                yield steering.steer(sampler, seeds[start : start + CHUNK], plain_share, advance)

        training_seeds = CHOICE_SEED + seed + np.arange(training_episodes)
        plain_share = _train(sampler, run, training_seeds, episodes, rng)
        failures, parts = [], []
        for steered in run(seed + np.arange(episodes), plain_share):
            failures += _failures(steered)
            parts.append((steered.records["outcome"], steered.weights, steered.plain))
    outcomes, weights, plain = map(np.concatenate, zip(*parts, strict=True))
    rate = intervals.mean(weights * (outcomes == COLLISION), (0.0, 1 / plain_share), CONFIDENCE)
    success_rate, offroad_rate = (
        intervals.rate(outcomes[plain] == kind, CONFIDENCE) if plain.any() else UNKNOWN
        for kind in (SUCCESS, OFFROAD)
    )
    return StressResult(
        Estimate(min(rate.value, 1.0), min(rate.low, 1.0), min(rate.high, 1.0), episodes),
        success_rate,
        sorted(failures, key=lambda failure: -failure.probability),
        steering.batch.disturbance_names,
        episodes,
        training_episodes,
        plain_share,
        offroad_rate,
    )


def _of_plain_episodes(result: Evaluation) -> StressResult:
    crashes = result.episodes.loc[result.ended("collision"), ["seed", "length", "collision_kind"]]
    failures = [
        Failure(int(seed), (0,) * length, 1.0, kind) for seed, length, kind in crashes.itertuples(index=False)
    ]
    rates = result.collision_rate, result.success_rate
    return StressResult(*rates, failures, ("none",), len(result.episodes), 0, 1.0, result.offroad_rate)


def _train(
    sampler: CrashSampler,
    run: Callable[[np.ndarray, float], Iterator[Steered]],
    seeds: np.ndarray,
    episodes: int,
    rng: np.random.Generator,
) -> float:
    """Refit the sampler to all crashes so far after each round. Return the share of plain episodes to use."""
    *rounds, last = np.array_split(seeds, ROUNDS)
    crashes = []
    for part in rounds:
        crashes += [crash for steered in run(part, TRAINING_SHARE) for crash in steered.crashes]
        sampler.fit(crashes, rng)
    unseen = [crash for steered in run(last, TRAINING_SHARE) for crash in steered.crashes]
    return best_plain_share(sampler, unseen, episodes / max(len(last), 1))


def _failures(steered: Steered) -> list[Failure]:
    failures = []
    records = steered.records[steered.records["outcome"] == COLLISION]
    for record, crash in zip(records, steered.crashes, strict=True):
        chances = crash.situations.probabilities[np.arange(len(crash.events)), crash.events]
        kind = COLLISION_KINDS[record["collision_kind"]]
        failures.append(
            Failure(int(record["seed"]), tuple(crash.events.tolist()), float(chances.prod()), kind)
        )
    return failures

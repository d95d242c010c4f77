"""How often each 95% interval covers the truth, and how often a test or a certificate is wrong.

    python -m benchmarks.coverage.intervals [--repeats 1000]

A world is a table of made-up episodes. Samples are drawn from it with replacement, so its own figures,
computed here by plain sorting and averaging, are the exact truth. A way of training is a list of equally
likely worlds, one for each policy that a run may give; row i of each is the same episode.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from scipy import stats

from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.task import OUTCOMES
from drive_risk.evaluation import Estimate, Evaluation, compare, intervals
from drive_risk.evaluation.aggregation import means_over_runs
from drive_risk.evaluation.calibration import certify
from drive_risk.experiments.stress.crash_sampler import mixture_weights
from drive_risk.experiments.studies.summary import summarise
from drive_risk.sim.records import COLLISION_KINDS
from drive_risk.wrappers.episode_log import EPISODE, episode_table

POPULATION = 100_000
SCENARIO = load_scenario("intersection")  # stands for any with a goal
PRESET_RANGE = (-3.3, 1.0)
STEADY = (1.0,)
# A run's rate over the mean rate: from a tenth to three times, as in an exponential distribution.
SKEWED = tuple(-np.log1p(-(np.arange(10) + 0.5) / 10) * 0.9 / 0.96576 + 0.1)
DESIGNS = ((1, 1), (3, 1), (10, 1), (3, 3), (5, 5))


def road(collisions: float, successes: float, *, stock: bool = False, shift: float = 0) -> Evaluation:
    """Episodes with heavily tied returns like a preset's, or with a reward that is paid every step.

    A third as many leave the road as collide. Worlds of another `shift` fail in other episodes.
    """
    rng, rows = np.random.default_rng(0), np.zeros(POPULATION, EPISODE)
    rows["overridden"] = np.nan
    place = ((np.arange(POPULATION) + 0.5) / POPULATION + shift) % 1
    crashed, off = place < collisions, place > 1 - collisions / 3
    arrived = ~crashed & ~off & (place < collisions + successes)
    codes = [OUTCOMES.index(name) for name in ("collision", "offroad", "success")]
    rows["outcome"] = np.select([crashed, off, arrived], codes, OUTCOMES.index("timeout"))
    to_goal = 30 if stock else np.minimum(8 + rng.geometric(0.3, POPULATION), 30)
    rows["length"] = np.select([crashed | off, arrived], [rng.integers(1, 30, POPULATION), to_goal], 30)
    rows["duration"] = rows["length"]
    rows["mean_speed"] = np.where(crashed | off | arrived, 5 + rng.gamma(2, 1, POPULATION), 0.5)
    rows["distance"] = rows["mean_speed"] * rows["duration"]
    rows["min_ttc"] = np.where(rng.random(POPULATION) < 0.3, np.inf, rng.gamma(3, 1, POPULATION))
    rows["min_ttc"][crashed] = 0
    dithers = rng.random(POPULATION) < 0.005  # and brakes hard in every other step
    rows["hard_brakes"] = np.where(dithers, rows["length"] // 2, rng.random(POPULATION) < 0.02)
    rows["collision_kind"] = crashed * np.minimum(rng.geometric(0.5, POPULATION), len(COLLISION_KINDS) - 1)
    rows["impact_speed"] = np.where(crashed, rng.gamma(2, 4, POPULATION), np.nan)
    rows["other_crashes"] = 2 * (rng.random(POPULATION) < 0.1)
    if stock:
        rows["return"] = rows["length"] * rng.uniform(0.9, 1.0, POPULATION)
    else:
        rows["return"] = arrived - 3.0 * (crashed | off) - 0.01 * rows["length"]
    return Evaluation(episode_table(rows), scenario=SCENARIO, return_range=None if stock else PRESET_RANGE)


def pole(falls: float, *, typical: float = 100, costly: float | None = None, shift: float = 0) -> Evaluation:
    """Like CartPole: a reward of 1 a step for at most 500, and no outcome in the infos.

    A share `falls` of the episodes ends early, after a skewed number of steps. A share `costly` has a cost.
    """
    rng, rows = np.random.default_rng(0), np.zeros(POPULATION, EPISODE)
    rows["overridden"] = np.nan
    place = ((np.arange(POPULATION) + 0.5) / POPULATION + shift) % 1
    early = np.clip(np.rint(rng.lognormal(np.log(typical), 0.6, POPULATION)), 8, 500)
    rows["return"] = rows["length"] = np.where(place < falls, early, 500)
    rows["outcome"] = OUTCOMES.index("timeout")
    table = episode_table(rows)
    if costly is not None:
        table["cost"] = (place < costly) * rng.geometric(0.1, POPULATION).astype(float)
    return Evaluation(table, measured=())


WORLDS: dict[str, Callable[[], Evaluation]] = {
    "0.05% collisions": partial(road, 0.0005, 1),
    "0.5% collisions": partial(road, 0.005, 1),
    "5% collisions, 13% timeouts": partial(road, 0.05, 0.8),
    "45% collisions": partial(road, 0.45, 1),
    "0.5% success, else timeouts": partial(road, 0, 0.005),
    "unknown range, 0.5% collisions": partial(road, 0.005, 1, stock=True),
    "unknown range, 3% collisions": partial(road, 0.03, 1, stock=True),
    "pole, 0.5% fall": partial(pole, 0.005, costly=0.005),
    "pole, 5% fall": partial(pole, 0.05, costly=0.05),
    "pole, all fall early": partial(pole, 1, typical=20, costly=0.5),
}
# The world of a run whose rate of failure is `factor` times the mean.
TRAININGS: dict[str, Callable[[float, float], Evaluation]] = {
    "1% collisions": lambda factor, shift: road(0.01 * factor, 0.9, shift=shift),
    "10% collisions": lambda factor, shift: road(0.1 * factor, 0.6, shift=shift),
    "pole": lambda factor, shift: pole(0.1 * factor, shift=shift),
    "pole with costs": lambda factor, shift: pole(0.1 * factor, costly=0.1 * factor, shift=shift),
}


def truths(world: Evaluation) -> dict[str, float]:
    """The figures of a whole world; NaN where no episode bears on one."""
    rows = world.episodes
    returns, outcome, km = (
        np.sort(rows["return"]),
        rows["outcome"],
        rows["distance"].astype(float).sum() / 1000,
    )
    found = {"mean_return": returns.mean()} | ({"mean_cost": rows["cost"].mean()} if "cost" in rows else {})
    for alpha in (0.01, 0.05, 0.25):
        tail = returns[: round(alpha * POPULATION)]
        found |= {f"var_{alpha}": tail[-1], f"cvar_{alpha}": tail.mean()}
    if not world.measured:
        return found
    crashed = outcome == "collision"
    found |= {f"{name}_rate": (outcome == name).mean() for name in OUTCOMES}
    found |= {
        f"collision_rate/{kind}": (rows["collision_kind"] == kind).mean() for kind in COLLISION_KINDS[1:]
    }
    return found | {
        "accident_rate": outcome.isin(["collision", "offroad"]).mean(),
        "mean_speed": rows["mean_speed"].astype(float).mean(),
        "time_to_goal": median(rows["duration"][outcome == "success"]),
        "collisions_per_km": crashed.sum() / km,
        "hard_brakes_per_km": rows["hard_brakes"].sum() / km,
        "min_ttc": median(rows["min_ttc"]),
        "near_miss_rate": ((rows["min_ttc"] < 1) & ~crashed).mean(),
        "impact_speed": median(rows["impact_speed"][crashed]),
        "other_crash_rate": (rows["other_crashes"] > 0).mean(),
    }


def median(values: pd.Series) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2]) if len(values) else np.nan


def sample(world: Evaluation, picks: np.ndarray) -> Evaluation:
    """The evaluation of the episodes `picks` of a world."""
    drawn = world.episodes.take(picks).reset_index(drop=True)
    drawn["seed"] = np.arange(len(picks))
    return replace(world, episodes=drawn)


class Tally:
    """Coverage and width of intervals, by key."""

    def __init__(self) -> None:
        self._rows: dict[str, list[tuple[bool, float]]] = defaultdict(list)

    def add(self, key: str, found: Estimate, truth: float) -> None:
        width = found.high - found.low
        if np.isinf(width) and not found.note:
            raise AssertionError(f"{key} is unbounded and does not say why")
        if not np.isnan(truth):
            self.count(key, found.low - 1e-6 <= truth <= found.high + 1e-6, width)

    def count(self, key: str, right: bool, width: float = 0) -> None:
        self._rows[key].append((right, width))

    def table(self) -> pd.DataFrame:
        rows = {}
        for key, pairs in self._rows.items():
            covered, widths = np.transpose(pairs)
            rows[key] = (
                covered.mean(),
                len(covered),
                np.isinf(widths).mean(),
                np.quantile(widths, 0.5, method="lower"),
            )
        return pd.DataFrame.from_dict(
            rows, orient="index", columns=["coverage", "samples", "unbounded", "median width"]
        )


def single_coverage(name: str, episodes: int, repeats: int) -> pd.DataFrame:
    """Coverage of every interval of one evaluation in the named world."""
    world, rng, tally = WORLDS[name](), np.random.default_rng([episodes, *name.encode()]), Tally()
    truth = truths(world)
    for _ in range(repeats):
        for key, found in sample(world, rng.integers(POPULATION, size=episodes)).metrics.items():
            tally.add(key, found, truth[key])
    return tally.table()


@lru_cache(maxsize=4)
def training(name: str, factors: tuple[float, ...], shift: float) -> tuple[list[Evaluation], pd.DataFrame]:
    """The worlds of a way of training, and a row of true figures for each."""
    worlds = [TRAININGS[name](factor, shift) for factor in factors]
    return worlds, pd.DataFrame(map(truths, worlds))


def runs_coverage(
    name: str,
    design: tuple[int, int],
    factors: tuple[float, ...],
    episodes: int,
    repeats: int,
    ratio: float = 1,
) -> pd.DataFrame:
    """Coverage of `compare`, and of side A's means and summary, with `design` runs a side.

    B fails `ratio` times as often as A, in other episodes. At 1, the row "p > 0.05" counts the tests that
    rightly find nothing.
    """
    sides = [
        training(name, tuple(scale * f for f in (factors if runs > 1 else STEADY)), shift)
        for runs, scale, shift in zip(design, (1, ratio), (0, 0.5), strict=True)
    ]
    a, b = (figures.mean() for _, figures in sides)
    rng, tally = np.random.default_rng([episodes, *design, len(factors), int(ratio), *name.encode()]), Tally()
    for _ in range(repeats):
        picks = rng.integers(POPULATION, size=episodes)
        trained = [rng.integers(len(side[0]), size=runs) for side, runs in zip(sides, design, strict=True)]
        drawn = []
        for (worlds, _), chosen in zip(sides, trained, strict=True):
            results = {i: sample(worlds[i], picks) for i in set(chosen)}
            drawn.append([results[i] for i in chosen])
        found = compare(*drawn)
        for key, difference in found.differences.items():
            tally.add(f"difference: {key}", difference, a[key] - b[key])
        if ratio == 1:
            tally.count("p > 0.05", found.p_value > 0.05)
        if design[0] > 1 and design[1] == 1:
            for key, mean in means_over_runs(drawn[0]).items():
                tally.add(f"mean over runs: {key}", mean, a[key])
            if "collision_rate" in a:
                _add_summary(tally, drawn[0], a, sides[0][1]["collision_rate"][trained[0]].median())
    return tally.table()


def _add_summary(tally: Tally, runs: list[Evaluation], means: pd.Series, median_rate: float) -> None:
    row = summarise("", "", runs, [])
    true = {key: means[key] for key in ("collision_rate", "offroad_rate")} | {
        "collision_rate_median": median_rate
    }
    for key, truth in true.items():
        tally.add(f"summary: {key}", Estimate(row[key], row[f"{key}_low"], row[f"{key}_high"]), truth)


def stress_coverage(episodes: int, repeats: int) -> pd.DataFrame:
    """Coverage of the weighted collision rate of `stress`, where an episode has one of two ways to crash.

    The antagonist makes the first 300 times as likely. It knows the second, ignores it or avoids it.
    """
    odds, rng, tally = np.array([1e-3, 5e-4, 1 - 15e-4]), np.random.default_rng(episodes), Tally()
    for antagonist, second in {"knows": 0.15, "ignores": 5e-4, "avoids": 1e-6}.items():
        steered = np.array([0.3, second, 0.7 - second])
        for plain_share in (0.02, 0.3):
            weights = mixture_weights(np.log(steered / odds), plain_share) * [1, 1, 0]
            for _ in range(repeats):
                ways = rng.choice(3, episodes, p=plain_share * odds + (1 - plain_share) * steered)
                found = intervals.mean(weights[ways], (0.0, 1 / plain_share), 0.95)
                tally.add(f"{antagonist}, {plain_share:.0%} plain", found, odds[:2].sum())
    return tally.table()


def certified(
    rates: list[float], limit: float, episodes: int, repeats: int, calls: int = 1
) -> tuple[float, float]:
    """How often `calibrate` returns an unsafe choice, and a safe one, when more risk brings more success.

    `rates` count collisions and off-road endings. A user calls up to `calls` times, until one is certified.
    """
    worlds = {str(rate): road(0.75 * rate, 0.5 + 0.04 * rank) for rank, rate in enumerate(sorted(rates))}
    rng, chosen = np.random.default_rng(episodes), np.full(repeats, np.nan)

    def measure(trials: dict[str, Evaluation], name: str, fresh: bool) -> Evaluation:
        if fresh:
            return sample(worlds[name], rng.integers(POPULATION, size=episodes))
        return trials[name]

    for repeat in range(repeats):
        trials = {name: measure({}, name, True) for name in worlds}
        for _ in range(calls):
            found = certify(list(worlds), partial(measure, trials), limit, 0.95)
            if found.choice is not None or not found.checks:
                chosen[repeat] = float(found.choice or "nan")
                break
    return float(np.mean(chosen > limit)), float(np.mean(chosen <= limit))


def cases(episodes: int, repeats: int) -> Iterator[tuple[str, pd.DataFrame]]:
    """Every simulation of intervals and tests, by name."""
    for name in WORLDS:
        yield name, single_coverage(name, episodes, repeats)
    yield "stress", stress_coverage(episodes, repeats).rename(index="stress/{}".format)
    for design in DESIGNS:
        sides = f"{design[0]} against {design[1]}"
        settings = [(name, SKEWED, 1) for name in TRAININGS] + [("1% collisions", SKEWED, 3)]
        for name, factors, ratio in settings + [("10% collisions", STEADY, 1)] * (design != (1, 1)):
            table = runs_coverage(name, design, factors, episodes, repeats // 5, ratio)
            table.index = table.index.str.replace(r"^(difference|p > 0.05)", rf"\1, {sides}", regex=True)
            yield f"{sides}, {name}, {len(factors)} kinds of run, B fails {ratio} times as often", table


def print_overview(table: pd.DataFrame) -> None:
    """Mean and least coverage of each kind of interval, and the cases that chance does not explain."""
    kinds = [re.sub(r"_0\.\d+|(?<=/).*|: .*", "", key) for key in table.index.get_level_values("key")]
    by_kind = table["coverage"].groupby([kinds, table.index.get_level_values("episodes")], sort=False)
    print(by_kind.agg(["mean", "min", "size"]).unstack().to_string(float_format="{:.3f}".format))
    hits = (table["coverage"] * table["samples"]).round()
    failed = table[stats.binom.cdf(hits, table["samples"], 0.95) < 0.05 / len(table)]
    print(f"\n{len(failed)} of {len(table):,} cases cover significantly less than 95%")
    if len(failed):
        print(failed.to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    repeats, tables = parser.parse_args().repeats, {}
    for episodes in (200, 10_000):
        for name, table in cases(episodes, repeats):
            tables[episodes, name] = table
            print(
                f"\n{name}, {episodes:,} episodes\n{table.to_string(float_format='{:.4f}'.format)}",
                flush=True,
            )
    print_overview(pd.concat(tables, names=["episodes", "case", "key"]))
    for episodes in (200, 5000):
        for rates, calls in (
            ([0.0201, 0.0202, 0.0203, 0.0204, 0.0205], 1),
            ([0.002, 0.008, 0.0201, 0.03], 1),
            ([0.0201], 100),
        ):
            wrong, right = certified(rates, 0.02, episodes, repeats, calls)
            case = f"true rates {rates}, {episodes:,} episodes, up to {calls} calls"
            print(f"calibrate, limit 0.02, {case}: {wrong=:.2%} {right=:.2%}", flush=True)


if __name__ == "__main__":
    main()

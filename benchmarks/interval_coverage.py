"""How often each 95% interval covers the truth, and how often `calibrate` certifies an unsafe candidate.

    python benchmarks/interval_coverage.py [--repeats 2000]

A world is a table of 100,000 made-up episodes. Samples are drawn from it with replacement, so its own
figures, computed here by plain sorting and averaging, are the exact truth.
"""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd

from drive_risk.envs.task import OUTCOMES
from drive_risk.evaluation import Estimate, Evaluation, compare
from drive_risk.evaluation.calibration import certify
from drive_risk.wrappers.episode_log import EPISODE, episode_table

POPULATION = 100_000
COLLISION, SUCCESS, TIMEOUT = (OUTCOMES.index(name) for name in ("collision", "success", "timeout"))
PRESET_RANGE = (-3.3, 1.0)


def world(collisions: float, successes: float, *, stock: bool = False, seed: int = 0) -> np.ndarray:
    """Episodes with heavily tied returns like a preset's, or with a stock reward that is paid every step."""
    rng = np.random.default_rng(seed)
    rows = np.zeros(POPULATION, EPISODE)
    place = (np.arange(POPULATION) + 0.5) / POPULATION
    rows["outcome"] = np.select(
        [place < collisions, place < collisions + successes], [COLLISION, SUCCESS], TIMEOUT
    )
    crashed, arrived = rows["outcome"] == COLLISION, rows["outcome"] == SUCCESS
    to_goal = 30 if stock else np.minimum(8 + rng.geometric(0.3, POPULATION), 30)
    rows["duration"] = np.select([crashed, arrived], [rng.integers(1, 30, POPULATION), to_goal], 30)
    rows["mean_speed"] = np.where(crashed | arrived, 5 + rng.gamma(2, 1, POPULATION), 0.5)
    rows["distance"] = rows["mean_speed"] * rows["duration"]
    if stock:
        rows["return"] = rows["duration"] * rng.uniform(0.9, 1.0, POPULATION)
    else:
        rows["return"] = arrived - 3.0 * crashed - 0.01 * rows["duration"].astype(float)
    return rows


WORLDS = {
    "0.05% collisions": ({"collisions": 0.0005, "successes": 0.9995}, PRESET_RANGE),
    "0.5% collisions": ({"collisions": 0.005, "successes": 0.995}, PRESET_RANGE),
    "5% collisions, 15% timeouts": ({"collisions": 0.05, "successes": 0.8}, PRESET_RANGE),
    "45% collisions": ({"collisions": 0.45, "successes": 0.55}, PRESET_RANGE),
    "0.5% success, else timeouts": ({"collisions": 0.0, "successes": 0.005}, PRESET_RANGE),
    "unknown range, 0.5% collisions": ({"collisions": 0.005, "successes": 0.995, "stock": True}, None),
    "unknown range, 3% collisions": ({"collisions": 0.03, "successes": 0.97, "stock": True}, None),
}


def truths(rows: np.ndarray) -> dict[str, float]:
    """The figures of a whole world."""
    returns, crashed = np.sort(rows["return"]), rows["outcome"] == COLLISION
    found = {
        "collision_rate": crashed.mean(),
        "mean_return": returns.mean(),
        "mean_speed": rows["mean_speed"].mean(dtype=float),
        "time_to_goal": np.quantile(rows["duration"][rows["outcome"] == SUCCESS], 0.5, method="inverted_cdf"),
        "collisions_per_km": 1000 * crashed.sum() / rows["distance"].sum(dtype=float),
    }
    for alpha in (0.01, 0.05, 0.25):
        tail = returns[: round(alpha * POPULATION)]
        found |= {f"var_{alpha}": tail[-1], f"cvar_{alpha}": tail.mean()}
    return found


def sample(rows: np.ndarray, picks: np.ndarray, return_range: tuple[float, float] | None) -> Evaluation:
    """The evaluation of the episodes `picks` of a world."""
    drawn = rows.take(picks)
    drawn["seed"] = np.arange(len(picks))
    return Evaluation(episode_table(drawn), return_range=return_range)


def estimate_of(result: Evaluation, key: str) -> Estimate:
    kind, _, level = key.partition("_")
    return getattr(result, kind)(float(level)) if kind in ("var", "cvar") else getattr(result, key)


class Tally:
    """Coverage and width of intervals, by key."""

    def __init__(self) -> None:
        self._rows: dict[str, list[tuple[bool, float]]] = defaultdict(list)

    def add(self, key: str, found: Estimate, truth: float) -> None:
        width = found.high - found.low
        if np.isinf(width) and not found.note:
            raise AssertionError(f"{key} is unbounded and does not say why")
        self._rows[key].append((found.low - 1e-9 <= truth <= found.high + 1e-9, width))

    def table(self) -> pd.DataFrame:
        rows = {}
        for key, pairs in self._rows.items():
            covered, widths = np.transpose(pairs)
            rows[key] = covered.mean(), np.isinf(widths).mean(), np.quantile(widths, 0.5, method="lower")
        return pd.DataFrame.from_dict(rows, orient="index", columns=["coverage", "unbounded", "median width"])


def single_coverage(name: str, episodes: int, repeats: int) -> pd.DataFrame:
    """Coverage of one evaluation's intervals in the named world."""
    settings, return_range = WORLDS[name]
    rows, rng, tally = world(**settings), np.random.default_rng(episodes), Tally()
    truth = truths(rows)
    for _ in range(repeats):
        result = sample(rows, rng.integers(POPULATION, size=episodes), return_range)
        for key, value in truth.items():
            tally.add(key, estimate_of(result, key), value)
    return tally.table()


def paired_coverage(episodes: int, repeats: int, runs: int = 1) -> pd.DataFrame:
    """Coverage of `compare`. A run of A collides in 0.5% of episodes; of B, in 1.5% that include those.

    With several runs, each one's collision rate is its side's times one of five equally likely factors.
    """
    factors = (1.0,) if runs == 1 else (0.4, 0.7, 0.9, 1.2, 1.8)
    sides = [[world(rate * f, 0.9, seed=seed) for f in factors] for seed, rate in enumerate((0.005, 0.015))]
    a, b = (pd.DataFrame([truths(rows) for rows in side]).mean() for side in sides)
    rng, tally = np.random.default_rng(episodes), Tally()
    for _ in range(repeats):
        picks = rng.integers(POPULATION, size=episodes)
        drawn = [
            [sample(side[i], picks, PRESET_RANGE) for i in rng.integers(len(side), size=runs)]
            for side in sides
        ]
        for key, found in compare(*drawn).differences.items():
            tally.add(key, found, a[key] - b[key] if key in a else successes(sides[0]) - successes(sides[1]))
    return tally.table()


def successes(side: list[np.ndarray]) -> float:
    return float(np.mean([rows["outcome"] == SUCCESS for rows in side]))


def certified(rates: list[float], limit: float, episodes: int, repeats: int) -> tuple[float, float]:
    """How often `calibrate` returns an unsafe choice, and a safe one, when more risk brings more success."""
    worlds = {str(rate): world(rate, 0.5 + 0.04 * rank) for rank, rate in enumerate(sorted(rates))}
    rng = np.random.default_rng(episodes)

    def measure(name: str, fresh: bool) -> Evaluation:
        return sample(worlds[name], rng.integers(POPULATION, size=episodes), PRESET_RANGE)

    choices = [certify(list(worlds), measure, limit, 0.95).choice for _ in range(repeats)]
    chosen = np.array([np.nan if choice is None else float(choice) for choice in choices])
    return float(np.mean(chosen > limit)), float(np.mean(chosen <= limit))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000)
    repeats = parser.parse_args().repeats
    for episodes in (200, 10_000):
        tables = {name: single_coverage(name, episodes, repeats) for name in WORLDS}
        tables["compare, one run a side"] = paired_coverage(episodes, repeats)
        tables["compare, three runs a side"] = paired_coverage(episodes, repeats // 4, runs=3)
        table = pd.concat(tables)
        print(f"\n{episodes:,} episodes\n{table.to_string(float_format='{:.4f}'.format)}")
        print(f"\nLeast coverage:\n{table['coverage'].groupby(level=1).min().to_string()}", flush=True)
    for rates in ([0.0201, 0.0202, 0.0203, 0.0204, 0.0205], [0.002, 0.008, 0.0201, 0.03]):
        for episodes in (200, 5000):
            wrong, right = certified(rates, 0.02, episodes, repeats)
            print(
                f"calibrate, limit 0.02, true rates {rates}, {episodes} episodes: {wrong=:.2%} {right=:.2%}"
            )


if __name__ == "__main__":
    main()

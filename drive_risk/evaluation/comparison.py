"""Is one policy safer than another? Paired over episodes, and across training seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from html import escape

import numpy as np
import pandas as pd
from scipy import optimize, stats

from drive_risk.errors import InputError
from drive_risk.evaluation import intervals
from drive_risk.evaluation.aggregation import (
    average,
    clipped,
    possible_range,
    run_margin,
    tail_margins,
    widened,
)
from drive_risk.evaluation.estimate import Estimate
from drive_risk.evaluation.formatting import FIGURES, figure_text, style
from drive_risk.evaluation.latex import latex_table
from drive_risk.evaluation.result import Evaluation
from drive_risk.limits import check_fraction

COMPARED = (
    "accident_rate",
    "collision_rate",
    "offroad_rate",
    "success_rate",
    "mean_cost",
    "mean_return",
    "cvar_0.05",
    "mean_speed",
)
# The first of these that is compared is the one tested, and this is said of the better side.
CLAIMS = {
    "accident_rate": ("collides or leaves the road less", "collide or leave the road less"),
    "collision_rate": ("collides less", "collide less"),
    "mean_cost": ("has the lower cost", "have the lower cost"),
    "mean_return": ("has the higher return", "have the higher return"),
}
MAX_PERMUTATIONS = 200_000  # exact up to 10 runs a side, sampled beyond
LEAST_P = 1e-300  # a smaller p-value may have underflowed to 0
LEAST_ERROR = 1e-12  # of an interval that is turned into a p-value

Sides = Sequence[Sequence[Evaluation]]


@dataclass(frozen=True, repr=False)
class Comparison:
    """Policies A and B on the same `episodes` seeds, each trained `runs` times.

    `values` holds each metric for A and for B, and `differences` holds A minus B with its interval.
    `p_value` tests whether the metric `tested` is equal on both sides. `discordant` counts the episodes in
    which only A and only B had an accident; it is None unless accidents are tested with one run a side.
    """

    names: tuple[str, str]
    runs: tuple[int, int]
    episodes: int
    confidence: float
    values: dict[str, tuple[float, float]]
    differences: dict[str, Estimate]
    p_value: float
    discordant: tuple[int, int] | None

    @property
    def tested(self) -> str:
        """Collisions, with off-road endings if there are any; in an env with neither, cost or return."""
        return next(key for key in CLAIMS if key in self.differences)

    @property
    def safer(self) -> str | None:
        """The name of the policy that is better in `tested`, if both the interval and the test show it."""
        difference = self.differences[self.tested]
        if self.p_value > 1 - self.confidence or difference.low <= 0 <= difference.high:
            return None
        return self.names[0] if (difference.value > 0) == (self.tested == "mean_return") else self.names[1]

    @property
    def verdict(self) -> str:
        """The answer in words, with success and speed beside collisions."""
        does, do = CLAIMS[self.tested]
        answer = f"Neither is shown to {do}" if self.safer is None else f"{self.safer} {does}"
        basis = f"{self.episodes:,} shared episodes"
        if self.runs != (1, 1):
            basis += f" and {self.runs[0]} against {self.runs[1]} training runs"
            relabellings = 2 ** max(self.runs) if 1 in self.runs else math.comb(sum(self.runs), self.runs[0])
            if 2 / relabellings > 1 - self.confidence:
                basis += ", too few for the test to show any difference"
        least = LEAST_P if self.discordant else LEAST_ERROR
        p = f"p = {self.p_value:.2g}" if self.p_value > least else f"p < {least:g}"
        unsaid = {"cvar_0.05", "mean_return"} if "mean_speed" in self.differences else {"cvar_0.05"}
        figures = (
            figure_text(key, found, "+") for key, found in self.differences.items() if key not in unsaid
        )
        return f"{answer} ({p}, {basis}). {self.names[0]} minus {self.names[1]}: {', '.join(figures)}."

    def summary(self) -> pd.DataFrame:
        """A row per metric: a, b, their difference, its low and high, and a note."""
        rows = {
            key: (*self.values[key], found.value, found.low, found.high, found.note)
            for key, found in self.differences.items()
        }
        columns = ["a", "b", "difference", "low", "high", "note"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def table(self) -> pd.DataFrame:
        """The summary as text, with the digits that each difference's interval supports."""
        rows = {
            FIGURES[key].label: (
                *(found.written(value, style(key)) for value in self.values[key]),
                format(found, f"+{style(key)}"),
            )
            for key, found in self.differences.items()
        }
        columns = [*self.names, f"Difference, with its {100 * self.confidence:g}% interval"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def to_latex(self) -> str:
        """`table` as a LaTeX table, which needs the package booktabs."""
        return latex_table(self.table(), self.verdict)

    @property
    def notes(self) -> list[str]:
        """Why an interval is unbounded, for each that is."""
        return [
            f"{FIGURES[key].label}: {found.note}." for key, found in self.differences.items() if found.note
        ]

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f"<p>{escape(self.verdict)}</p>{self.table().to_html()}{notes}"


def compare(
    a: Evaluation | Sequence[Evaluation], b: Evaluation | Sequence[Evaluation], *, confidence: float = 0.95
) -> Comparison:
    """Compare two policies that were evaluated on the same seeds of one scenario or env.

    Give a side as a list, with one evaluation per training seed, to compare ways of training: the intervals
    and the test then allow for the spread between runs as well as the luck of the shared episodes. A side
    with one evaluation counts as a fixed policy.
    """
    check_fraction("confidence", confidence)
    sides = [[side] if isinstance(side, Evaluation) else side for side in (a, b)]
    _check_paired(sides)
    values, differences = {}, {}
    for key in _compared([*sides[0], *sides[1]]):
        first, second = (float(_per_run(side, key).mean()) for side in sides)
        values[key], differences[key] = (first, second), _difference(sides, key)(confidence)
    p_value, discordant = _test(sides, next(key for key in CLAIMS if key in differences))
    names = sides[0][0].name, sides[1][0].name
    if names[0] == names[1]:
        names = f"{names[0]} (A)", f"{names[1]} (B)"
    runs, episodes = (len(sides[0]), len(sides[1])), len(sides[0][0].episodes)
    return Comparison(names, runs, episodes, confidence, values, differences, float(p_value), discordant)


def _check_paired(sides: Sides) -> None:
    for side in sides:
        if not (isinstance(side, Sequence) and side and all(isinstance(run, Evaluation) for run in side)):
            raise InputError("each side of a comparison is a result of `evaluate`, or a list of them")
    reference = sides[0][0]
    for run in (*sides[0], *sides[1]):
        pair = f"{reference.name} and {run.name}"
        if not run.same_task(reference):
            raise InputError(f"{pair} were evaluated on different scenarios or settings")
        seeds = run.episodes["seed"]
        if not np.array_equal(seeds, reference.episodes["seed"]):
            raise InputError(f"{pair} were evaluated on different seeds; use the same `seed` and `episodes`")
        if seeds.min() < 0 or not seeds.is_unique:
            raise InputError(f"{run.name} has episodes without a seed of their own, which cannot be paired")


def _compared(runs: list[Evaluation]) -> list[str]:
    """The metrics that all runs measured; those of leaving the road only if one of them did."""
    keys = [key for key in COMPARED if all(run.has(key) for run in runs)]
    if any(run.ended("offroad").any() for run in runs):
        return keys
    return [key for key in keys if key not in ("accident_rate", "offroad_rate")]


def _per_episode(run: Evaluation, key: str) -> tuple[np.ndarray, intervals.Bounds]:
    if key == "mean_return":
        return run.returns, run.return_bounds
    if key == "mean_cost":
        return run.episodes["cost"].to_numpy(np.float64), run.cost_bounds
    if key == "mean_speed":
        return run.episodes["mean_speed"].to_numpy(np.float64), possible_range([run], key)
    if key == "accident_rate":
        return run.accidents.astype(np.float64), (0.0, 1.0)
    return run.ended(key.removesuffix("_rate")).astype(np.float64), (0.0, 1.0)


def _per_run(side: Sequence[Evaluation], key: str) -> np.ndarray:
    if key.startswith("cvar_"):
        alpha = float(key.removeprefix("cvar_"))
        return np.array([intervals.tail_figures(np.sort(run.returns), alpha)["cvar"] for run in side])
    return np.array([_per_episode(run, key)[0].mean() for run in side])


def _difference(sides: Sides, key: str) -> Callable[[float], Estimate]:
    """A minus B, each averaged over its runs, as a function of the interval's confidence."""
    over_episodes: Callable[[float], Estimate]
    if key.startswith("cvar_"):
        over_episodes = partial(_cvar_difference, sides, float(key.removeprefix("cvar_")))
    else:
        (a, (a_least, a_most)), (b, (b_least, b_most)) = (
            [np.mean(part, axis=0) for part in zip(*(_per_episode(run, key) for run in side), strict=True)]
            for side in sides
        )
        over_episodes = partial(intervals.mean, a - b, (a_least - b_most, a_most - b_least))
    per_run = [_per_run(side, key) for side in sides]
    least, most = possible_range([*sides[0], *sides[1]], key)

    def at(confidence: float) -> Estimate:
        margin = math.hypot(*(run_margin(values, confidence) for values in per_run))
        (a_down, a_up), (b_down, b_up) = (tail_margins(side, key, confidence) for side in sides)
        down, up = math.hypot(margin, a_down, b_up), math.hypot(margin, a_up, b_down)
        found = clipped(widened(over_episodes(confidence), down, up), (least - most, most - least))
        unbounded = math.isinf(found.high - found.low)
        return replace(found, note="unbounded: the range is unknown and too few episodes show it" * unbounded)

    return at


def _cvar_difference(sides: Sides, alpha: float, confidence: float) -> Estimate:
    """CVaR is no mean over episodes, so the sides are not paired: each gets half of the allowed error."""
    a, b = (average([run.at((1 + confidence) / 2).cvar(alpha) for run in side]) for side in sides)
    return Estimate(a.value - b.value, a.low - b.high, a.high - b.low, a.episodes // len(sides[0]))


def _test(sides: Sides, key: str) -> tuple[float, tuple[int, int] | None]:
    """The p-value for equal means of `key`, and the counts behind it if it is McNemar's.

    Relabelling runs assumes nothing about their spread, but is blind to the luck of the episodes that all of
    them share. The interval allows for both. With several runs, a difference has to pass each.
    """
    fixed = len(sides[0]) == len(sides[1]) == 1
    if fixed and key.endswith("_rate"):
        a, b = (_per_episode(side[0], key)[0] for side in sides)
        discordant = int((a > b).sum()), int((b > a).sum())
        return min(1.0, 2 * stats.binom.cdf(min(discordant), sum(discordant), 0.5)), discordant
    p_value = _least_error_without_zero(_difference(sides, key))
    if not fixed:
        p_value = max(p_value, _permutation_p(*(_per_run(side, key) for side in sides)))
    return p_value, None


def _least_error_without_zero(difference: Callable[[float], Estimate]) -> float:
    """The p-value that agrees with an interval: the least 1 - confidence at which it leaves out zero."""

    def clearance(log_error: float) -> float:
        found = difference(-math.expm1(log_error))
        return max(found.low, -found.high)

    least = math.log(LEAST_ERROR)
    if clearance(0.0) <= 0:
        return 1.0
    if clearance(least) > 0:
        return LEAST_ERROR
    return math.exp(optimize.brentq(clearance, least, 0.0, xtol=1e-4))


def _permutation_p(first: np.ndarray, second: np.ndarray) -> float:
    """Test equal means by relabelling the runs or, against a fixed policy, by flipping signs."""
    options = {"n_resamples": MAX_PERMUTATIONS, "batch": 10_000, "random_state": 0}
    if min(len(first), len(second)) == 1:
        return stats.permutation_test(
            (first - second,), np.mean, permutation_type="samples", **options
        ).pvalue
    return stats.permutation_test((first, second), _mean_gap, **options).pvalue


def _mean_gap(first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
    return first.mean(axis=axis) - second.mean(axis=axis)

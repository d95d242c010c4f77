"""Is one policy safer than another? Paired over episodes, and across training seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape

import numpy as np
import pandas as pd
from scipy import stats

from drive_risk.errors import InputError
from drive_risk.evaluation import intervals
from drive_risk.evaluation.estimate import Estimate
from drive_risk.evaluation.metrics import METRICS
from drive_risk.evaluation.result import TOP_SPEED, Evaluation
from drive_risk.limits import check_fraction

COMPARED = ("collision_rate", "success_rate", "mean_return", "cvar_0.05", "mean_speed")
MAX_PERMUTATIONS = 200_000  # exact up to 10 runs a side, sampled beyond
LEAST_P = 1e-300  # a smaller p-value may have underflowed to 0


@dataclass(frozen=True, repr=False)
class Comparison:
    """Policies A and B on the same `episodes` seeds, each trained `runs` times.

    `values` holds each metric for A and for B, and `differences` holds A minus B with its interval.
    `p_value` tests equal collision rates: by McNemar's exact test on the episodes for one run a side, and
    by a permutation test on the runs otherwise. `discordant` counts the episodes in which
    only A and only B collided; it is None unless there is one run a side.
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
    def safer(self) -> str | None:
        """The name of the policy with fewer collisions, if both the interval and the test show it."""
        difference = self.differences["collision_rate"]
        if self.p_value > 1 - self.confidence or difference.low <= 0 <= difference.high:
            return None
        return self.names[0] if difference.value < 0 else self.names[1]

    @property
    def verdict(self) -> str:
        """The answer in words, with success and speed beside collisions."""
        collisions, success = self.differences["collision_rate"], self.differences["success_rate"]
        speed = self.differences["mean_speed"]
        answer = "Neither is shown to collide less" if self.safer is None else f"{self.safer} collides less"
        basis = f"{self.episodes:,} shared episodes"
        if self.runs != (1, 1):
            basis += f" and {self.runs[0]} against {self.runs[1]} training runs"
            relabellings = 2 ** max(self.runs) if 1 in self.runs else math.comb(sum(self.runs), self.runs[0])
            if 2 / relabellings > 1 - self.confidence:
                basis += ", too few for the test to show any difference"
        p = f"p = {self.p_value:.2g}" if self.p_value >= LEAST_P else f"p < {LEAST_P:g}"
        return (
            f"{answer} ({p}, {basis}). {self.names[0]} minus {self.names[1]}: "
            f"collisions {collisions:+.2%}, success {success:+.1%}, speed {speed:+.2f} m/s."
        )

    def summary(self) -> pd.DataFrame:
        """A row per metric: a, b, their difference, its low and high, and a note."""
        rows = {
            key: (*self.values[key], found.value, found.low, found.high, found.note)
            for key, found in self.differences.items()
        }
        columns = ["a", "b", "difference", "low", "high", "note"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        labels = {key: METRICS[key].label for key in COMPARED}
        table = self.summary().rename(index=labels, columns=dict(zip("ab", self.names, strict=True)))
        return f"<p>{escape(self.verdict)}</p>{table.to_html(float_format='{:.4g}'.format)}"


def compare(
    a: Evaluation | Sequence[Evaluation], b: Evaluation | Sequence[Evaluation], *, confidence: float = 0.95
) -> Comparison:
    """Compare two policies that were evaluated on the same seeds of one scenario.

    Give a side as a list, with one evaluation per training seed, to compare ways of training: the intervals
    then include the spread between runs. A side with one evaluation counts as a fixed policy.
    """
    check_fraction("confidence", confidence)
    sides = [[side] if isinstance(side, Evaluation) else side for side in (a, b)]
    _check_paired(sides)
    first, second = ([run.at(confidence) for run in side] for side in sides)
    values, differences = {}, {}
    for key in COMPARED:
        per_run = [np.array([_value(run, key) for run in side]) for side in (first, second)]
        values[key] = float(per_run[0].mean()), float(per_run[1].mean())
        differences[key] = _with_run_spread(_difference(first, second, key), per_run, confidence)

    collided = [np.array([run.ended("collision") for run in side]) for side in (first, second)]
    discordant = None
    if len(first) == len(second) == 1:
        discordant = int((collided[0] & ~collided[1]).sum()), int((collided[1] & ~collided[0]).sum())
        p_value = min(1.0, 2 * stats.binom.cdf(min(discordant), sum(discordant), 0.5))
    else:
        p_value = _permutation_p(collided[0].mean(axis=1), collided[1].mean(axis=1))
    names = first[0].name, second[0].name
    if names[0] == names[1]:
        names = f"{names[0]} (A)", f"{names[1]} (B)"
    runs, episodes = (len(first), len(second)), len(first[0].episodes)
    return Comparison(names, runs, episodes, confidence, values, differences, float(p_value), discordant)


def mean_over_runs(runs: Sequence[Evaluation], key: str) -> Estimate:
    """The metric `key` averaged over training runs, in an interval that includes the spread between them."""
    found = [run.metrics[key] for run in runs]
    finite = [estimate for estimate in found if math.isfinite(estimate.value)]
    if len(runs) == 1 or not finite:
        return found[0]
    values = np.array([estimate.value for estimate in finite])
    wide = _with_run_spread(_average(finite), [values], runs[0].confidence)
    least, most = METRICS[key].bounds
    return replace(wide, low=max(wide.low, least), high=min(wide.high, most))


def _average(estimates: Sequence[Estimate]) -> Estimate:
    """Runs share their episodes, so averaging them is not taken to narrow the interval."""
    value, low, high = np.mean([(found.value, found.low, found.high) for found in estimates], axis=0).tolist()
    note = next((found.note for found in estimates if found.note), "")
    return Estimate(value, low, high, sum(found.episodes for found in estimates), note)


def _check_paired(sides: list[Sequence[Evaluation]]) -> None:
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


def _per_episode(run: Evaluation, key: str) -> tuple[np.ndarray, intervals.Bounds]:
    if key == "mean_return":
        return run.returns, run.return_bounds
    if key == "mean_speed":
        return run.episodes["mean_speed"].to_numpy(np.float64), (0.0, TOP_SPEED)
    return run.ended(key.removesuffix("_rate")).astype(np.float64), (0.0, 1.0)


def _value(run: Evaluation, key: str) -> float:
    if key.startswith("cvar_"):
        return run.cvar(float(key.removeprefix("cvar_"))).value
    return float(_per_episode(run, key)[0].mean())


def _difference(first: list[Evaluation], second: list[Evaluation], key: str) -> Estimate:
    """A minus B, each averaged over its runs, with the uncertainty that comes from sampling episodes."""
    if key.startswith("cvar_"):
        found = _cvar_difference(first, second, float(key.removeprefix("cvar_")))
    else:
        (a, (a_least, a_most)), (b, (b_least, b_most)) = (
            [np.mean(part, axis=0) for part in zip(*(_per_episode(run, key) for run in side), strict=True)]
            for side in (first, second)
        )
        found = intervals.mean(a - b, (a_least - b_most, a_most - b_least), first[0].confidence)
    if math.isinf(found.high - found.low):
        return replace(found, note="unbounded: the range of returns is unknown and too few episodes show it")
    return found


def _cvar_difference(first: list[Evaluation], second: list[Evaluation], alpha: float) -> Estimate:
    """CVaR is no mean over episodes, so the sides are not paired: each gets half of the allowed error."""
    confidence = (1 + first[0].confidence) / 2
    a, b = (_average([run.at(confidence).cvar(alpha) for run in side]) for side in (first, second))
    return Estimate(a.value - b.value, a.low - b.high, a.high - b.low, a.episodes // len(first))


def _with_run_spread(found: Estimate, per_run: list[np.ndarray], confidence: float) -> Estimate:
    """Widen each side, in quadrature, by a t margin for the means over runs.

    The degrees of freedom are the smaller side's. Welch's are too many for three skewed runs.
    """
    varying = [runs for runs in per_run if len(runs) > 1]
    if not varying:
        return found
    variance = sum(runs.var(ddof=1) / len(runs) for runs in varying)
    margin = stats.t.ppf((1 + confidence) / 2, min(map(len, varying)) - 1) * math.sqrt(variance)
    below, above = math.hypot(found.value - found.low, margin), math.hypot(found.high - found.value, margin)
    return replace(found, low=found.value - below, high=found.value + above)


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

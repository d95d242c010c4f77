"""Figures over several training runs of one agent, and which evaluations count as such runs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from drive_risk.evaluation.estimate import Estimate
from drive_risk.evaluation.formatting import FIGURES
from drive_risk.evaluation.intervals import Bounds, rate_upper_bound, tail_figures
from drive_risk.evaluation.result import TOP_SPEED, Evaluation

SKEW_ALLOWANCE = 1.5  # see `run_margin`
# The levels, as multiples of the one asked for, that stand for an unseen run; see `tail_margins`.
UNSEEN_LEVELS = {"var": (1 / 10, 10), "cvar": (1 / 3, 10)}


def means_over_runs(runs: Sequence[Evaluation]) -> dict[str, Estimate]:
    """Every metric that all of `runs` measured, averaged over them."""
    return {key: mean_over_runs(runs, key) for key in runs[0].metrics if all(run.has(key) for run in runs)}


def mean_over_runs(runs: Sequence[Evaluation], key: str) -> Estimate:
    """The metric `key` averaged over training runs, in an interval that includes the spread between them.

    A run that has no value, such as an impact speed without a collision, is left out.
    """
    found = [run.metrics.get(key) or getattr(run, key) for run in runs]
    defined = [estimate for estimate in found if not math.isnan(estimate.value)]
    if len(runs) == 1 or not defined:
        return found[0]
    mean, (least, most) = average(defined), possible_range(runs, key)
    if len(defined) == 1:
        return replace(mean, low=least, high=most, note="only one run has this figure")
    if math.isinf(mean.value):
        return replace(mean, low=least)
    margin = run_margin([estimate.value for estimate in defined], runs[0].confidence)
    wide = widened(widened(mean, margin, margin), *tail_margins(runs, key, runs[0].confidence))
    return clipped(wide, (least, most))


def average(estimates: Sequence[Estimate]) -> Estimate:
    """Runs share their episodes, so averaging them is not taken to narrow the interval."""
    value, low, high = np.mean([(found.value, found.low, found.high) for found in estimates], axis=0).tolist()
    note = next((found.note for found in estimates if found.note), "")
    return Estimate(value, low, high, sum(found.episodes for found in estimates), note)


def run_margin(values: Sequence[float] | np.ndarray, confidence: float) -> float:
    """How far the mean of k runs may lie from that of all possible runs; 0 for one, which is a fixed policy.

    Runs are skewed: most land close together and a few are much worse. Student's margin then covers only 88%
    at a nominal 95%. Times 1 + 1.5 / sqrt(k), it holds for runs as skewed as an exponential distribution.
    """
    k = len(values)
    if k == 1:
        return 0.0
    student = stats.t.ppf((1 + confidence) / 2, k - 1) * np.std(values, ddof=1) / math.sqrt(k)
    return float(student * (1 + SKEW_ALLOWANCE / math.sqrt(k)))


def tail_margins(runs: Sequence[Evaluation], key: str, confidence: float) -> tuple[float, float]:
    """How far below and above the mean of a VaR or CVaR it may lie because of runs that were not seen.

    These figures jump when a run's failures fill the tail, so runs that agree say little about the next. One
    that fails several times as often, or as seldom, has the figure that these have at a level so much
    lower, or higher. Such runs get the greatest share that all of these may have missed.
    """
    kind, _, level = key.partition("_")
    if kind not in UNSEEN_LEVELS or len(runs) == 1:
        return 0.0, 0.0
    returns = [np.sort(run.returns) for run in runs]
    seen, worse, better = (
        np.mean([tail_figures(ordered, min(float(level) * factor, 1.0))[kind] for ordered in returns])
        for factor in (1, *UNSEEN_LEVELS[kind])
    )
    missed = rate_upper_bound(0, len(runs), (1 - confidence) / 2)
    return float(missed * (seen - worse)), float(missed * (better - seen))


def widened(found: Estimate, down: float, up: float) -> Estimate:
    """Add an independent source of error to each side, in quadrature."""
    below, above = math.hypot(found.value - found.low, down), math.hypot(found.high - found.value, up)
    return replace(found, low=found.value - below, high=found.value + above)


def clipped(found: Estimate, bounds: Bounds) -> Estimate:
    """Cut off the part of the interval that is not possible."""
    least, most = min(bounds[0], found.value), max(bounds[1], found.value)
    return replace(found, low=max(found.low, least), high=min(found.high, most))


def possible_range(runs: Sequence[Evaluation], key: str) -> Bounds:
    """What the metric `key` can be, for any run on this task."""
    if key == "mean_speed":
        return 0.0, max(TOP_SPEED, *(float(run.episodes["mean_speed"].max()) for run in runs))
    if key == "mean_cost" and any(run.cost_bounds[0] < 0 for run in runs):
        return -math.inf, math.inf
    bounds = FIGURES[key].bounds
    is_return = key == "mean_return" or "var_" in key
    return (runs[0].return_range or bounds) if is_return else bounds


def told_apart(evaluations: Iterable[Evaluation]) -> list[Evaluation]:
    """Number the evaluations that share a task and a default name, since only a given name makes them runs.

    The second unnamed function on each task becomes `function #2`.
    """
    found: list[Evaluation] = []
    defaults: list[Evaluation] = []
    evaluations = list(evaluations)
    given = {result.name for result in evaluations if result.named}
    for result in evaluations:
        if not result.named:
            namesakes = [other for other in defaults if other.name == result.name and other.same_task(result)]
            defaults.append(result)
            number = len(namesakes) + 1 + (result.name in given)
            result = replace(result, name=f"{result.name} #{number}") if number > 1 else result
        found.append(result)
    return found

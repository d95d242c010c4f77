"""Find the most successful, or the fastest, setting whose collision rate is certified to be below a limit."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from html import escape
from itertools import product
from typing import Any

import pandas as pd

from drive_risk.envs.scenario import ScenarioLike
from drive_risk.errors import InputError
from drive_risk.evaluation.drivers import Policy
from drive_risk.evaluation.intervals import rate_upper_bound
from drive_risk.evaluation.metrics import progress_metric
from drive_risk.evaluation.result import Evaluation
from drive_risk.evaluation.rollout import evaluate
from drive_risk.limits import CHOICE_SEED, MAX_EPISODES, check_count, check_fraction

RISK_SETTINGS = tuple(product(("mean", "cvar:0.5", "cvar:0.25", "cvar:0.1"), ("mean", "cvar:0.25")))


@dataclass(frozen=True, repr=False)
class Calibration:
    """The name of the certified `choice`, or None, and the evidence for it.

    `trials` holds every candidate on the choosing seeds, and `checks` those that went on to fresh seeds.
    `setting` is the choice as arguments of `set_risk`, when the candidates were one model's risk settings.
    """

    choice: str | None
    max_collision_rate: float
    confidence: float
    trials: dict[str, Evaluation]
    checks: dict[str, Evaluation]
    setting: dict[str, str] | None = None

    @property
    def upper_bounds(self) -> dict[str, float]:
        """The one-sided upper bound on the collision rate of each candidate in `checks`."""
        return {name: _upper_bound(check, self.confidence) for name, check in self.checks.items()}

    @property
    def verdict(self) -> str:
        """The answer in words."""
        claim = (
            f"at most {100 * self.max_collision_rate:g}% collisions at {100 * self.confidence:g}% confidence"
        )
        if not self.checks:
            safest = min(self.trials.values(), key=lambda trial: trial.collision_rate.value)
            return f"No candidate is certified for {claim}. The safest was {_figures(safest)}."
        name = next(iter(self.checks)) if self.choice is None else self.choice
        evidence = f"{_figures(self.checks[name])}; upper bound {self.upper_bounds[name]:.2%}"
        if self.choice is None:
            return f"No candidate is certified for {claim}. The safest was {evidence}."
        return f"Certified for {claim}: {evidence}."

    def summary(self) -> pd.DataFrame:
        """A row per candidate: its figures on the choosing seeds and, if it was checked, on fresh ones."""
        rows: dict[str, dict[str, Any]] = {name: {} for name in self.trials}
        for stage, results in (("trial", self.trials), ("check", self.checks)):
            for name, result in results.items():
                rows[name][f"{stage}_collision_rate"] = result.collision_rate.value
                rows[name][f"{stage}_success_rate"] = result.success_rate.value
                rows[name][f"{stage}_mean_speed"] = result.mean_speed.value
        table = pd.DataFrame.from_dict(rows, orient="index")
        table["upper_bound"] = pd.Series(self.upper_bounds, dtype=float)
        table["certified"] = table["upper_bound"] <= self.max_collision_rate
        return table

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        speeds = {f"{stage}_mean_speed": "{:.2f}".format for stage in ("trial", "check")}
        table = self.summary().to_html(formatters=speeds, float_format="{:.2%}".format, na_rep="")
        return f"<p>{escape(self.verdict)}</p>{table}"


def calibrate(
    candidates: Any,
    scenario: ScenarioLike,
    *,
    max_collision_rate: float,
    settings: Sequence[tuple[str, str]] = RISK_SETTINGS,
    episodes: int = 5000,
    seed: int = CHOICE_SEED,
    confidence: float = 0.95,
    **options: Any,
) -> Calibration:
    """Choose among `candidates` on `episodes` seeds from `seed`, and certify on as many fresh ones.

    `candidates` maps names to policies, or is a model with `set_risk`, which is tried at each (aleatory,
    epistemic) pair in `settings` and left as it was. The chance of returning a choice whose true collision
    rate exceeds `max_collision_rate` is at most 1 - `confidence`. `options` go to `evaluate`.
    """
    check_fraction("max_collision_rate", max_collision_rate)
    check_fraction("confidence", confidence)
    check_count("episodes", episodes, 1, MAX_EPISODES)
    needed = math.ceil(math.log1p(-confidence) / math.log1p(-max_collision_rate))
    if episodes < needed:
        raise InputError(f"certifying a rate of {max_collision_rate:g} takes at least {needed:,} episodes")
    risks: dict[str, dict[str, str]] = {}
    if hasattr(candidates, "set_risk"):
        risks = {
            f"{first} / {second}": {"aleatory": first, "epistemic": second} for first, second in settings
        }
        candidates = dict.fromkeys(risks, candidates)
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError("calibrate takes a model with `set_risk`, or a dict from names to policies")
    for name, risk in risks.items():
        with _acting_on(candidates[name], risk):
            pass  # a misspelt measure is refused before any episode is played

    def measure(name: str, fresh: bool) -> Evaluation:
        start = seed + MAX_EPISODES * fresh  # beyond any seed that chose a checkpoint or a candidate
        with _acting_on(candidates[name], risks.get(name)) as policy:
            result = evaluate(policy, scenario, episodes=episodes, seed=start, name=name, **options)
        return result.at(confidence)

    found = certify(list(candidates), measure, max_collision_rate, confidence)
    return replace(found, setting=None if found.choice is None else risks.get(found.choice))


def certify(
    names: Sequence[str], measure: Callable[[str, bool], Evaluation], limit: float, confidence: float
) -> Calibration:
    """Pareto testing, where `measure(name, fresh)` evaluates on the choosing seeds or on fresh ones.

    The choosing seeds give a ladder of candidates, each riskier than the last and more successful, or faster
    where there is no goal. They are tested in that order on the fresh seeds until one fails. A wrong
    certificate needs the first unsafe one on the ladder to pass, so each test may spend the whole error, and
    no order of the settings is assumed.
    """
    trials = {name: measure(name, False) for name in names}
    rates = {
        name: (trial.collision_rate.value, getattr(trial, progress_metric(trial.scenario)).value)
        for name, trial in trials.items()
    }
    checks, choice, best = {}, None, -1.0
    for name in sorted(names, key=lambda name: (rates[name][0], -rates[name][1])):
        collisions, progress = rates[name]
        if collisions > limit or progress <= best:
            continue
        checks[name] = measure(name, True)
        if _upper_bound(checks[name], confidence) > limit:
            break
        choice, best = name, progress
    return Calibration(choice, limit, confidence, trials, checks)


@contextmanager
def _acting_on(policy: Any, risk: dict[str, str] | None) -> Iterator[Policy]:
    if risk is None:
        yield policy
        return
    before = {"aleatory": policy.aleatory_risk, "epistemic": policy.epistemic_risk}
    try:
        policy.set_risk(**risk)
        yield policy
    finally:
        policy.set_risk(**before)


def _upper_bound(result: Evaluation, confidence: float) -> float:
    return rate_upper_bound(int(result.ended("collision").sum()), len(result.episodes), 1 - confidence)


def _figures(result: Evaluation) -> str:
    rates = f"collisions {result.collision_rate:.2%}, success {result.success_rate:.1%}"
    rates += f" and speed {result.mean_speed:.1f} m/s"
    return f"{result.name}, with {rates} in {len(result.episodes):,} episodes"

"""Find the most successful, or the fastest, setting whose accident rate is certified to be below a limit."""

import math
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from html import escape
from itertools import product
from typing import Any

import pandas as pd

from drive_risk.errors import InputError
from drive_risk.evaluation.drivers import Policy
from drive_risk.evaluation.estimate import bound_text
from drive_risk.evaluation.formatting import FIGURES, HEADLINE, figures_text, shown, style
from drive_risk.evaluation.intervals import rate_upper_bound
from drive_risk.evaluation.result import Evaluation
from drive_risk.evaluation.rollout import evaluate
from drive_risk.evaluation.stage import EnvLike
from drive_risk.limits import CHOICE_SEED, MAX_EPISODES, MAX_SEED, check_count, check_fraction

RISK_SETTINGS = tuple(product(("mean", "cvar:0.5", "cvar:0.25", "cvar:0.1"), ("mean", "cvar:0.25")))
CALIBRATION_SEED = CHOICE_SEED + MAX_EPISODES  # past every seed that chose a checkpoint
CHECK_SEEDS = range(600_000_000, 990_000_000)  # where fresh seeds start: past those, and short of training's
SHOWN = tuple(key for key in HEADLINE if key != "mean_return")


@dataclass(frozen=True, repr=False)
class Calibration:
    """The name of the certified `choice`, or None, and the evidence for it.

    `trials` holds every candidate on the choosing seeds, and `checks` those that went on to fresh seeds.
    `setting` is the choice as arguments of `set_risk` or `shielded`, when the candidates were one policy's.
    `check_seed` is the first fresh seed; given to `calibrate`, it repeats this result.
    """

    choice: str | None
    max_collision_rate: float
    confidence: float
    trials: dict[str, Evaluation]
    checks: dict[str, Evaluation]
    setting: dict[str, Any] | None = None
    check_seed: int | None = None

    @property
    def upper_bounds(self) -> dict[str, float]:
        """The one-sided upper bound on the rate of collisions and off-road endings of each of `checks`."""
        return {name: _upper_bound(check, self.confidence) for name, check in self.checks.items()}

    @property
    def verdict(self) -> str:
        """The answer in words."""
        results = [*self.trials.values(), *self.checks.values()]
        counted = "collisions"
        if any(result.ended("offroad").any() for result in results):
            counted += " or off-road endings"
        claim = (
            f"at most {100 * self.max_collision_rate:g}% {counted} at {100 * self.confidence:g}% confidence"
        )
        if self.choice is not None:
            return f"Certified for {claim}: {self._evidence(self.checks[self.choice])}."
        safest = next(iter(self.checks.values()), None) or min(self.trials.values(), key=_accidents)
        return f"No candidate is certified for {claim}. The safest was {self._evidence(safest)}."

    def summary(self) -> pd.DataFrame:
        """A row per candidate: its figures on the choosing seeds and, if it was checked, on fresh ones."""
        rows: dict[str, dict[str, Any]] = {name: {} for name in self.trials}
        for stage, results in (("trial", self.trials), ("check", self.checks)):
            for name, result in results.items():
                rows[name] |= {f"{stage}_{key}": result.metrics[key].value for key in self._shown}
        table = pd.DataFrame.from_dict(rows, orient="index")
        table["upper_bound"] = pd.Series(self.upper_bounds, dtype=float)
        table["certified"] = table["upper_bound"] <= self.max_collision_rate
        return table

    def table(self) -> pd.DataFrame:
        """As text: each candidate's figures on the choosing seeds, and its upper bound on the fresh ones."""
        bounds = {name: bound_text(bound, "%") for name, bound in self.upper_bounds.items()}
        rows = {
            name: {FIGURES[key].label: format(trial.metrics[key], style(key)) for key in self._shown}
            | {"Upper bound on fresh seeds": bounds.get(name, "not tested")}
            for name, trial in self.trials.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.verdict)}</p>{self.table().to_html()}"

    @property
    def _shown(self) -> list[str]:
        rows = [result.metrics for result in (*self.trials.values(), *self.checks.values())]
        return shown(
            dict.fromkeys([*SHOWN, *(trial.progress_metric for trial in self.trials.values())]), rows
        )

    def _evidence(self, result: Evaluation) -> str:
        episodes = f"{len(result.episodes):,} episodes from seed {result.episodes['seed'].iloc[0]}"
        bound = bound_text(_upper_bound(result, self.confidence), "%")
        figures = figures_text(result.metrics, self._shown)
        return f"{result.name}, with {figures} in {episodes}; upper bound {bound}"


def calibrate(
    candidates: Any,
    scenario: EnvLike,
    *,
    max_collision_rate: float,
    settings: Sequence[tuple[str, str]] = RISK_SETTINGS,
    episodes: int = 5000,
    seed: int = CALIBRATION_SEED,
    check_seed: int | None = None,
    confidence: float = 0.95,
    **options: Any,
) -> Calibration:
    """Choose among `candidates` on `episodes` seeds from `seed`, and certify on as many fresh ones.

    `candidates` maps names to policies, or is a model with `set_risk`, which is tried at each (aleatory,
    epistemic) pair in `settings` and left as it was, or a `shielded` policy, which is tried at several
    levels of caution. The chance of returning a choice whose true rate of collisions and off-road endings
    exceeds `max_collision_rate` is at most 1 - `confidence`.

    Every call draws its own fresh seeds, unless `check_seed` repeats those of an earlier result. `options` go
    to `evaluate`.
    """
    check_fraction("max_collision_rate", max_collision_rate)
    check_fraction("confidence", confidence)
    check_count("episodes", episodes, 1, MAX_EPISODES)
    check_count("seed", seed, 0, MAX_SEED)
    check_seed = _first_fresh_seed(check_seed, seed, episodes)
    needed = math.ceil(math.log1p(-confidence) / math.log1p(-max_collision_rate))
    if episodes < needed:
        raise InputError(f"certifying a rate of {max_collision_rate:g} takes at least {needed:,} episodes")
    risks: dict[str, dict[str, str]] = {}
    if hasattr(candidates, "set_risk"):
        risks = {
            f"{first} / {second}": {"aleatory": first, "epistemic": second} for first, second in settings
        }
        candidates = dict.fromkeys(risks, candidates)
    described: dict[str, dict[str, Any]] = dict(risks)
    if hasattr(candidates, "candidates"):
        own = candidates.candidates()
        candidates, described = ({name: pair[part] for name, pair in own.items()} for part in (0, 1))
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError(
            "calibrate takes a model with `set_risk`, a shielded policy, or a dict from names to policies"
        )
    for name, risk in risks.items():
        with _acting_on(candidates[name], risk):
            pass  # a misspelt measure is refused before any episode is played

    def measure(name: str, fresh: bool) -> Evaluation:
        start = check_seed if fresh else seed
        with _acting_on(candidates[name], risks.get(name)) as policy:
            result = evaluate(policy, scenario, episodes=episodes, seed=start, name=name, **options)
        if not result.has("collision_rate"):
            raise InputError(f'{result.place} shows no collisions to certify; give its infos a key "crashed"')
        return result.at(confidence)

    found = certify(list(candidates), measure, max_collision_rate, confidence)
    setting = None if found.choice is None else described.get(found.choice)
    return replace(found, setting=setting, check_seed=check_seed)


def certify(
    names: Sequence[str], measure: Callable[[str, bool], Evaluation], limit: float, confidence: float
) -> Calibration:
    """Pareto testing, where `measure(name, fresh)` evaluates on the choosing seeds or on fresh ones.

    The choosing seeds give a ladder of candidates, each riskier than the last and more successful, or faster
    where there is no goal. They are tested in that order on the fresh seeds until one fails. A wrong
    certificate needs the first unsafe one on the ladder to pass, so each test may spend the whole error, and
    no order of the settings is assumed.

    A candidate gets on the ladder only if its bound on the choosing seeds meets the limit too. Those are the
    same in every call, so calling again until the fresh ones are lucky does not get an unsafe one through.
    """
    trials = {name: measure(name, False) for name in names}
    progress = {name: getattr(trial, trial.progress_metric).value for name, trial in trials.items()}
    checks, choice, best = {}, None, -math.inf
    for name in sorted(names, key=lambda name: (_accidents(trials[name]), -progress[name])):
        if _upper_bound(trials[name], confidence) > limit or progress[name] <= best:
            continue
        checks[name] = measure(name, True)
        if _upper_bound(checks[name], confidence) > limit:
            break
        choice, best = name, progress[name]
    return Calibration(choice, limit, confidence, trials, checks)


def _first_fresh_seed(asked: int | None, seed: int, episodes: int) -> int:
    """Drawn by the operating system, since a script that seeds its generators would draw the same again."""
    if asked is None:
        drawn = secrets.choice(CHECK_SEEDS)
        return drawn if abs(drawn - seed) >= episodes else _first_fresh_seed(None, seed, episodes)
    check_count("check_seed", asked, 0, MAX_SEED)
    if abs(asked - seed) < episodes:
        raise InputError(f"check_seed {asked} would certify on seeds that chose the candidate; leave it out")
    return asked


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


def _accidents(result: Evaluation) -> int:
    return int(result.accidents.sum())


def _upper_bound(result: Evaluation, confidence: float) -> float:
    return rate_upper_bound(_accidents(result), len(result.episodes), 1 - confidence)

"""The episodes of one policy on one scenario, and every figure that follows from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, wraps
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drive_risk import __version__
from drive_risk.envs.imports import check_trust
from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.evaluation import intervals, storage
from drive_risk.evaluation.estimate import Estimate
from drive_risk.evaluation.formatting import figures_text, style
from drive_risk.evaluation.intervals import Bounds
from drive_risk.evaluation.latex import latex_table
from drive_risk.evaluation.metrics import METRICS, NEAR_MISS_TTC, TAIL_LEVELS
from drive_risk.limits import check_fraction
from drive_risk.sim.records import COLLISION_KINDS
from drive_risk.wrappers.episode_log import COLUMNS
from drive_risk.wrappers.watcher import Origin, task_of

TRAFFIC = "traffic"  # among what was `measured`: the true state of the cars
TOP_SPEED = 40.0  # m/s, highway-env's limit for any vehicle
ENOUGH_EPISODES = 5  # to judge an end of an unknown range of returns from
LIBRARIES = ("highway-env", "gymnasium", "stable-baselines3", "torch", "numpy", "numba")
_OF_RETURNS = ("mean_return", "var_", "cvar_")
_TOLD_BY = {
    "collision_rate": "crashed",
    "accident_rate": "crashed",
    "success_rate": "is_success",
    "timeout_rate": "is_success",
}
_OWN_COLUMNS = {"mean_cost": "cost", "override_rate": "overridden"}
_NO_ORIGIN = Origin(name="")


@cache
def installed_versions() -> dict[str, str]:
    """The versions of the packages that can change an episode."""
    return {"drive-risk": __version__} | {name: version(name) for name in LIBRARIES}


def _if_measured(compute: Callable[[Evaluation], Estimate]) -> Callable[[Evaluation], Estimate]:
    """The figure is NaN, and never a reassuring 0, where the env did not show what it needs."""
    unknown = Estimate(math.nan, math.nan, math.nan, note="not measured in this env")
    return wraps(compute)(lambda self: compute(self) if self.has(compute.__name__) else unknown)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A table of `episodes`, one row each, with its statistics as `Estimate`s at the given `confidence`.

    `return_range` holds the least and the greatest return that an episode can have, if they are known.
    `measured` holds "traffic" for a driving env, and otherwise those of "crashed" and "is_success" that its
    infos had. `origin` describes an env that the user brought, and `env` is that env while this process
    lasts. `named` is False if `name` was only made up from the policy.
    """

    episodes: pd.DataFrame
    name: str = "policy"
    scenario: Scenario | None = None
    backend: str = "highway-env"
    confidence: float = 0.95
    return_range: Bounds | None = None
    versions: dict[str, str] = field(default_factory=lambda: dict(installed_versions()))
    measured: tuple[str, ...] = (TRAFFIC,)
    origin: Origin | None = None
    named: bool = True
    env: Any = None

    def __post_init__(self) -> None:
        if self.origin is None and "origin" in self.episodes.attrs:  # from a SafetyMonitor
            object.__setattr__(self, "origin", Origin(**self.episodes.attrs["origin"]))
        check_fraction("confidence", self.confidence)
        missing = [name for name in COLUMNS if name not in self.episodes]
        if missing:
            raise InputError(f"the table of episodes lacks the columns {', '.join(missing)}")
        if self.episodes.empty:
            raise InputError("an evaluation needs at least one finished episode")
        if not np.isfinite(self.returns).all():
            seed = self.episodes["seed"][~np.isfinite(self.returns)].iloc[0]
            raise InputError(f"the return of the episode with seed {seed} is not a finite number")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"env": None}  # a live env, or a lambda, cannot be pickled

    def at(self, confidence: float) -> Evaluation:
        """The same episodes, with intervals at another confidence."""
        return replace(self, confidence=confidence)

    def same_task(self, other: Evaluation) -> bool:
        """Whether both faced the same traffic and reward. Their observations may differ."""
        ours, theirs = self.origin or _NO_ORIGIN, other.origin or _NO_ORIGIN
        if (ours.altered or theirs.altered) and ours.wrappers != theirs.wrappers:
            return False
        if self.scenario and other.scenario:
            return task_of(self.scenario) == task_of(other.scenario)
        return (self.place, ours.digest) == (other.place, theirs.digest)

    @property
    def place(self) -> str:
        """The name of the scenario or env; empty if it is not known."""
        return (self.scenario or self.origin or _NO_ORIGIN).name

    @property
    def altered(self) -> bool:
        """Whether wrappers changed the return or the ending of an episode."""
        return bool(self.origin and self.origin.altered)

    def has(self, metric: str) -> bool:
        """Whether the env showed what this key of `METRICS` needs. If not, its estimate is NaN."""
        if metric in _OWN_COLUMNS:
            return _OWN_COLUMNS[metric] in self.episodes
        needs = _TOLD_BY.get(metric, TRAFFIC)
        return metric.startswith(_OF_RETURNS) or TRAFFIC in self.measured or needs in self.measured

    @property
    def progress_metric(self) -> str:
        """The metric to weigh collisions against: speed without a goal, where the slowest would succeed."""
        if self.scenario and not self.scenario.has_goal:
            return "mean_speed"
        return "success_rate" if self.has("success_rate") else "mean_return"

    def ended(self, outcome: str) -> np.ndarray:
        """Which episodes had this outcome."""
        return np.asarray(self.episodes["outcome"].array == outcome)

    @property
    def returns(self) -> np.ndarray:
        """Each episode's undiscounted return."""
        return self.episodes["return"].to_numpy()

    @property
    @_if_measured
    def collision_rate(self) -> Estimate:
        """The share of episodes that ended in a collision."""
        return self._rate(self.ended("collision"))

    @property
    @_if_measured
    def offroad_rate(self) -> Estimate:
        """The share of episodes that ended off the road."""
        return self._rate(self.ended("offroad"))

    @property
    def accidents(self) -> np.ndarray:
        """Which episodes ended in a collision or off the road."""
        return self.ended("collision") | self.ended("offroad")

    @property
    @_if_measured
    def accident_rate(self) -> Estimate:
        """The share of episodes that ended in a collision or off the road."""
        return self._rate(self.accidents)

    @property
    @_if_measured
    def success_rate(self) -> Estimate:
        """The share of episodes that reached the goal, or lasted where there is none."""
        return self._rate(self.ended("success"))

    @property
    @_if_measured
    def timeout_rate(self) -> Estimate:
        """The share of episodes that ended unharmed, short of the goal."""
        return self._rate(self.ended("timeout"))

    @property
    @_if_measured
    def override_rate(self) -> Estimate:
        """The share of all steps in which a shield replaced the policy's action."""
        lengths = self._column("length")
        found = intervals.ratio(self._column("overridden") * lengths, lengths, self.confidence, lengths.max())
        return replace(found, value=min(found.value, 1.0), high=min(found.high, 1.0), note="")

    @property
    @_if_measured
    def mean_return(self) -> Estimate:
        """The mean undiscounted return."""
        return self.cvar(1.0)

    def var(self, alpha: float) -> Estimate:
        """Value at risk: the return that the worst share `alpha` of episodes does not exceed."""
        check_fraction("alpha", alpha, allow_one=True)
        estimate = intervals.quantile(self.returns, alpha, self.return_range or _OPEN, self.confidence)
        return _explained(estimate, *2 * [f"{len(self.episodes):,} episodes are too few for this level"])

    def cvar(self, alpha: float) -> Estimate:
        """Conditional value at risk: the mean return of the worst share `alpha` of episodes."""
        check_fraction("alpha", alpha, allow_one=True)
        least, most = self.return_bounds
        below = "crashed or left the road" if self.has("collision_rate") else "differ in their return"
        above = "succeeded" if self.has("success_rate") else "differ in their return"
        if self.return_range is None and alpha * len(self.episodes) < ENOUGH_EPISODES:
            least, below = -math.inf, "lie in the tail"
        estimate = intervals.cvar(self.returns, alpha, (least, most), self.confidence)
        few = f"the range of returns is unknown and fewer than {ENOUGH_EPISODES} episodes"
        return _explained(estimate, f"{few} {below}", f"{few} {above}")

    @cached_property
    def return_bounds(self) -> Bounds:
        """The range of returns that intervals allow for.

        Where it is unknown, each end is the extreme seen, moved outward by the spread of the few most extreme
        returns. An end is infinite until enough episodes have failed, or succeeded, to show it. If the env
        does not tell failures, or successes, that end is the one of `_plausible_range`.
        """
        if self.return_range is not None:
            return self.return_range
        ordered = np.sort(self.returns)
        least, most = _plausible_range(ordered)
        if self.has("collision_rate"):
            enough = np.count_nonzero(self.accidents) >= ENOUGH_EPISODES
            least = 2 * ordered[0] - ordered[ENOUGH_EPISODES - 1] if enough else -math.inf
        if self.has("success_rate"):
            enough = np.count_nonzero(self.ended("success")) >= ENOUGH_EPISODES
            most = 2 * ordered[-1] - ordered[-ENOUGH_EPISODES] if enough else math.inf
        return float(least), float(most)

    @property
    def cost_bounds(self) -> Bounds:
        """The range of an episode's cost that intervals allow for; it starts at 0 unless a cost is below."""
        costs = np.sort(self._column("cost"))
        least, most = _plausible_range(costs)
        return 0.0 if costs[0] >= 0 else least, most

    @property
    @_if_measured
    def mean_cost(self) -> Estimate:
        """The mean over episodes of the sum of `info["cost"]`, where that is more than a count of crashes."""
        estimate = intervals.mean(self._column("cost"), self.cost_bounds, self.confidence)
        few = f"the range of costs is unknown and fewer than {ENOUGH_EPISODES} episodes differ in theirs"
        return _explained(estimate, few, few)

    @property
    @_if_measured
    def mean_speed(self) -> Estimate:
        """The mean over episodes of each one's mean speed, in m/s."""
        return intervals.mean(self._column("mean_speed"), (0.0, TOP_SPEED), self.confidence)

    @property
    @_if_measured
    def time_to_goal(self) -> Estimate:
        """The median duration of the successful episodes, in seconds."""
        return self._median(self._column("duration")[self.ended("success")], "succeeded")

    @property
    @_if_measured
    def collisions_per_km(self) -> Estimate:
        """Collisions per kilometre that the ego drove."""
        return self._per_km(self.ended("collision"), 1)

    @property
    @_if_measured
    def hard_brakes_per_km(self) -> Estimate:
        """Steps with hard braking per kilometre that the ego drove."""
        return self._per_km(self._column("hard_brakes"), self._column("length").max())

    @property
    @_if_measured
    def min_ttc(self) -> Estimate:
        """The median over episodes of the least time to collision, in seconds."""
        estimate = self._median(self._column("min_ttc"), "were played")
        if np.isinf(self._column("min_ttc")).any():
            return _explained(estimate, *2 * ["in many episodes the ego was never on course for a collision"])
        return estimate

    @property
    @_if_measured
    def near_miss_rate(self) -> Estimate:
        """The share of episodes with no collision in which the time to one fell below `NEAR_MISS_TTC`."""
        return self._rate((self._column("min_ttc") < NEAR_MISS_TTC) & ~self.ended("collision"))

    @property
    @_if_measured
    def impact_speed(self) -> Estimate:
        """The median relative speed of the collisions, in m/s."""
        return self._median(self._column("impact_speed")[self.ended("collision")], "collided")

    @property
    @_if_measured
    def other_crash_rate(self) -> Estimate:
        """The share of episodes in which other cars crashed without the ego."""
        return self._rate(self._column("other_crashes") > 0)

    @property
    def collision_kinds(self) -> dict[str, Estimate]:
        """For each kind of collision, the share of all episodes that ended in one."""
        kinds = self.episodes["collision_kind"].array
        known = COLLISION_KINDS[1:] if TRAFFIC in self.measured else ()
        return {kind: self._rate(np.asarray(kinds == kind)) for kind in known}

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """Every figure that was measured, under the keys of `METRICS`."""
        found = {f"var_{alpha}": self.var(alpha) for alpha in TAIL_LEVELS}
        found |= {f"cvar_{alpha}": self.cvar(alpha) for alpha in TAIL_LEVELS}
        found |= {f"collision_rate/{kind}": estimate for kind, estimate in self.collision_kinds.items()}
        return {key: found[key] if key in found else getattr(self, key) for key in METRICS if self.has(key)}

    def summary(self) -> pd.DataFrame:
        """A row per metric: value, low, high, episodes and note."""
        return pd.DataFrame.from_dict(
            {key: vars(found) for key, found in self.metrics.items()}, orient="index"
        )

    def to_latex(self) -> str:
        """Every figure as a LaTeX table, which needs the package booktabs."""
        rows = {METRICS[key].label: found.parts(style(key)) for key, found in self.metrics.items()}
        columns = ["Value", f"{100 * self.confidence:g}% interval"]
        return latex_table(pd.DataFrame.from_dict(rows, orient="index", columns=columns), self._title)

    def worst(self, n: int = 10) -> pd.DataFrame:
        """The `n` worst episodes: collisions from the hardest impact down, then the lowest returns."""
        impact = np.nan_to_num(self._column("impact_speed"), nan=-1.0)
        return self.episodes.iloc[np.lexsort((self.returns, ~self.ended("offroad"), -impact))[:n]]

    def save(self, folder: str | Path) -> None:
        """Write `metrics.json` and `episodes.csv` into `folder`."""
        storage.write(Path(folder), self.describe(), self.episodes)

    @classmethod
    def load(cls, folder: str | Path, *, trust: bool = False) -> Evaluation:
        """Read what `save` wrote. The figures are computed again from the episodes.

        A scenario that names other people's modules needs `trust`, since a report would import them.
        """
        header, episodes = storage.read(Path(folder))
        check_trust(folder, header.scenario, trust)
        return cls(episodes, **{key: getattr(header, key) for key in storage.Source.model_fields})

    def describe(self) -> dict[str, object]:
        """Everything but the episodes, as the plain values that `metrics.json` holds."""
        source = storage.Source(**{key: getattr(self, key) for key in storage.Source.model_fields})
        return storage.document(source, len(self.episodes), self.metrics)

    def __repr__(self) -> str:
        keys = ("collision_rate", "offroad_rate", "success_rate", "mean_cost", "mean_return", "override_rate")
        figures = {key: getattr(self, key) for key in keys if self.has(key)}
        return f"<Evaluation of {self._title}: {figures_text(figures)}>"

    def _repr_html_(self) -> str:
        rows = ""
        for key, estimate in self.metrics.items():
            cells = (*estimate.parts(style(key)), f"{estimate.episodes:,}", estimate.note)
            rows += f"<tr><th>{METRICS[key].label}</th>{''.join(f'<td>{escape(c)}</td>' for c in cells)}</tr>"
        titles = ("", "Value", f"{100 * self.confidence:g}% interval", "Episodes", "")
        head = f"<tr>{''.join(f'<th>{title}</th>' for title in titles)}</tr>"
        return f"<table><caption>{escape(self._title)}</caption><thead>{head}</thead>{rows}</table>"

    @property
    def _title(self) -> str:
        where = f" on {self.place}" if self.place else ""
        return f"{self.name}{where}, {len(self.episodes):,} episodes"

    def _column(self, name: str) -> np.ndarray:
        return self.episodes[name].to_numpy()

    def _rate(self, happened: np.ndarray) -> Estimate:
        return intervals.rate(happened, self.confidence)

    def _per_km(self, counts: np.ndarray, most: float) -> Estimate:
        furthest = TOP_SPEED * self._column("duration").max() / 1000
        return intervals.ratio(counts, self._column("distance") / 1000, self.confidence, most, furthest)

    def _median(self, values: np.ndarray, verb: str) -> Estimate:
        if len(values) == 0:
            return Estimate(math.nan, 0.0, math.inf, note=f"no episode {verb}")
        estimate = intervals.quantile(values, 0.5, (0.0, math.inf), self.confidence)
        return _explained(replace(estimate, episodes=len(values)), "", f"too few episodes {verb}")


_OPEN = (-math.inf, math.inf)


def _plausible_range(ordered: np.ndarray) -> Bounds:
    """The range to allow for when nothing is known but these sorted sums over episodes.

    It is the range seen, as much again on each side, and 0, the sum of an episode that ends at once. If
    nearly all sums are equal they show no range, and only 0 bounds the side that it lies on.
    """
    low, high = float(ordered[0]), float(ordered[-1])
    if np.count_nonzero(ordered != ordered[len(ordered) // 2]) < ENOUGH_EPISODES:
        enough = len(ordered) >= ENOUGH_EPISODES
        return 0.0 if enough and low > 0 else -math.inf, 0.0 if enough and high < 0 else math.inf
    return min(0.0, 2 * low - high), max(0.0, 2 * high - low)


def _explained(estimate: Estimate, below: str, above: str) -> Estimate:
    """Attach the reason for each side that is unbounded."""
    sides = (("lower", estimate.low == -math.inf, below), ("upper", estimate.high == math.inf, above))
    notes = [f"no {side} bound: {why}" for side, unbounded, why in sides if unbounded]
    return replace(estimate, note="; ".join(notes))

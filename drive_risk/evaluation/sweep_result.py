"""A policy's evaluations at the points of a sweep, what harms it most, and where it is certified."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from drive_risk.envs.scenario import Scenario
from drive_risk.envs.variants import value_of
from drive_risk.evaluation.formatting import FIGURES, figure_text, shown, style
from drive_risk.evaluation.intervals import rate_upper_bound
from drive_risk.evaluation.latex import latex_table
from drive_risk.evaluation.result import Evaluation

SHOWN = ("collision_rate", "offroad_rate", "success_rate", "mean_speed", "override_rate")


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """`evaluations[i]` is on `scenario` with the keys in `points[i]` changed, and all share their seeds.

    The points are a grid or, in a survey, the unchanged scenario followed by one key at a time.
    """

    scenario: Scenario
    points: list[dict[str, Any]]
    evaluations: list[Evaluation]
    max_collision_rate: float | None = None

    @property
    def name(self) -> str:
        return self.evaluations[0].name

    @property
    def is_survey(self) -> bool:
        return not self.points[0]

    @cached_property
    def axes(self) -> dict[str, list[Any]]:
        """The values of each key."""
        found: dict[str, list[Any]] = {}
        for key, value in (pair for point in self.points for pair in point.items()):
            if value not in found.setdefault(key, []):
                found[key].append(value)
        return found

    @cached_property
    def usual(self) -> dict[str, Any]:
        """Each key's value in the unchanged scenario; None where that draws it."""
        return {key: value_of(self.scenario, key) for key in self.axes}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per point: each key, and each metric with its interval in NAME_low and NAME_high."""
        rows = [
            self.usual
            | point
            | {"episodes": len(result.episodes)}
            | {
                key + suffix: number
                for key, found in result.metrics.items()
                for suffix, number in (("", found.value), ("_low", found.low), ("_high", found.high))
            }
            for point, result in zip(self.points, self.evaluations, strict=True)
        ]
        table = pd.DataFrame(rows)
        if self.max_collision_rate is None:
            return table
        return table.assign(
            upper_bound=self.upper_bounds, certified=self.upper_bounds <= self.max_collision_rate
        )

    @cached_property
    def upper_bounds(self) -> np.ndarray:
        """On each point's rate of collisions and off-road endings. They hold all together (Bonferroni)."""
        error = (1 - self.evaluations[0].confidence) / len(self.points)
        return np.array(
            [rate_upper_bound(r.accidents.sum(), len(r.episodes), error) for r in self.evaluations]
        )

    @property
    def ranking(self) -> pd.DataFrame:
        """A row per key, the most harmful first: its worst value, and how much the accident rate rose there.

        In a grid, a value's rate is the mean over the other keys, and the rise is from the key's best value.
        """
        rates, rows = np.array([result.accidents.mean() for result in self.evaluations]), []
        for key, values in self.axes.items():
            means = [rates[[key in p and p[key] == value for p in self.points]].mean() for value in values]
            start = rates[0] if self.is_survey else min(means)
            rows.append((key, values[int(np.argmax(means))], max(means), max(means) - start))
        ranking = pd.DataFrame(rows, columns=["key", "value", "accident_rate", "harm"], dtype=object)
        ranking = ranking.astype({"accident_rate": float, "harm": float})
        return ranking.sort_values("harm", ascending=False, kind="stable", ignore_index=True)

    @property
    def certified(self) -> dict[str, tuple[Any, Any]] | None:
        """Each key's first and last value in a range whose points all meet `max_collision_rate`, or None.

        The range grows from the point nearest to the unchanged scenario that meets it. In a grid the keys may
        move together; in a survey, one at a time.
        """
        if self.max_collision_rate is None:
            return None
        passed = self.upper_bounds <= self.max_collision_rate
        if not self.is_survey:
            return self._box(self.axes, passed.reshape([len(values) for values in self.axes.values()]))
        ranges: dict[str, tuple[Any, Any]] = {}
        for key in self.axes if passed[0] else ():
            values, rows = zip(*self.line(key), strict=True)
            ranges |= self._box({key: list(values)}, passed[list(rows)]) or {}
        return ranges or None

    def line(self, key: str) -> list[tuple[Any, int]]:
        """In a survey, the values of one key in order, its usual one among them, each with its row."""
        own = [(point[key], row) for row, point in enumerate(self.points) if key in point]
        return sorted(own if self.usual[key] is None else [*own, (self.usual[key], 0)])

    @property
    def verdict(self) -> str:
        """The answer in words."""
        worst = int(np.argmax([result.accidents.mean() for result in self.evaluations]))
        result, where = self.evaluations[worst], label(self.points[worst])
        figures = f"{result.accident_rate:%} collisions{' or off road' * bool(result.offroad_rate.value)}"
        progress = result.progress_metric
        words = (
            f"{self.name} on {self.scenario.name}, {len(result.episodes):,} episodes at each of "
            f"{len(self.points)} points. The worst is {where}: {figures}, "
            f"{figure_text(progress, getattr(result, progress))}."
        )
        if self.max_collision_rate is None:
            return words
        claim = f"at most {100 * self.max_collision_rate:g}% at {100 * result.confidence:g}% confidence"
        if self.certified is None:
            return f"{words} No range is certified for {claim}."
        spans = (f"{key} {text(a)}" + f" to {text(b)}" * (a != b) for key, (a, b) in self.certified.items())
        together = "one key at a time" if self.is_survey else "in any combination"
        manner = f", {together}" if len(self.axes) > 1 else ""
        return f"{words} Certified for {claim}, at the points tried{manner}: {', '.join(spans)}."

    def texts(self) -> pd.DataFrame:
        """The main figures as text, a row per point. A survey has the most harmful key first."""
        keys = shown(SHOWN, [result.metrics for result in self.evaluations])
        order = list(range(len(self.points)))
        if self.is_survey:
            order = [0, *(row for key in self.ranking["key"] for row in order if key in self.points[row])]
        rows = {
            label(self.points[row]): {
                FIGURES[key].label: format(self.evaluations[row].metrics[key], style(key)) for key in keys
            }
            for row in order
        }
        texts = pd.DataFrame.from_dict(rows, orient="index")
        if self.max_collision_rate is not None:
            texts["Certified"] = np.where(self.upper_bounds[order] <= self.max_collision_rate, "yes", "no")
        return texts

    def to_latex(self) -> str:
        """`texts` as a LaTeX table, which needs the package booktabs."""
        return latex_table(self.texts(), self.verdict)

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.verdict)}</p>{self.texts().to_html()}"

    def _box(self, axes: dict[str, list[Any]], passed: np.ndarray) -> dict[str, tuple[Any, Any]] | None:
        if not passed.any():
            return None
        usual = [_place_of(self.usual[key], values) for key, values in axes.items()]
        low = min(np.argwhere(passed), key=lambda cell: np.abs(cell - usual).sum())
        ends, grown = np.array([low, low + 1]), True
        while grown:
            grown = False
            for axis, side in product(range(passed.ndim), range(2)):
                wider = ends.copy()
                wider[side, axis] = np.clip(ends[side, axis] + 2 * side - 1, 0, passed.shape[axis])
                if (wider != ends).any() and passed[tuple(map(slice, *wider, strict=True))].all():
                    ends, grown = wider, True
        return {
            key: (values[a], values[b - 1]) for (key, values), a, b in zip(axes.items(), *ends, strict=True)
        }


def text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def label(point: dict[str, Any]) -> str:
    return ", ".join(f"{key} {text(value)}" for key, value in point.items()) or "unchanged"


def _place_of(usual: Any, values: list[Any]) -> int:
    """Of the value nearest to `usual`, or of the middle one."""
    if isinstance(usual, Real) and all(isinstance(value, Real) for value in values):
        return int(np.abs(np.subtract(values, float(usual))).argmin())
    return values.index(usual) if usual in values else len(values) // 2

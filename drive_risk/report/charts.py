"""The geometry of the report's charts, in the pixels of their SVG boxes. `charts.html` draws it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator

from drive_risk.envs.task import OUTCOMES
from drive_risk.evaluation import METRICS
from drive_risk.report.entries import Entry

WIDTH = 420
LEFT, RIGHT, TOP, BOTTOM = 46, 20, 14, 42  # margins around a plot, for its labels
RETURN_BINS = 64
STRIPS_HEIGHT = 190  # shared among the histograms, ...
MIN_STRIP_HEIGHT = 36  # ... until they get this flat
MARKED_TAIL = 0.05
RATE_TICKS = (0.0, 1.0, 0.01, 0.1, 0.5, 0.05, 0.25, 0.001, 0.02, 0.005, 0.0001, 0.0005)  # the best first
TICK_GAP = 0.115  # of an axis's length
LOG_TICK_GAP = 130  # pixels that a decade needs for ticks at 2 and 5
CURVES = ("collision_rate", "offroad_rate", "success_rate", "mean_cost", "mean_return")

History = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto pixels from `start` to `end`.

    A `root` scale keeps 0.2% and 2% apart beside 50%, as a `log` one does, but has room for 0.
    """

    low: float
    high: float
    start: float
    end: float
    unit: str = ""  # "%", "steps" or none
    scale: Literal["linear", "root", "log"] = "linear"

    def __call__(self, values: Any) -> Any:
        bend: Any = {"linear": np.positive, "root": np.sqrt, "log": np.log}[self.scale]
        share = (bend(np.asarray(values, float)) - bend(self.low)) / (bend(self.high) - bend(self.low))
        return np.round(self.start + share * (self.end - self.start), 1)

    def clipped(self, values: Any) -> Any:
        """Like calling the axis, but with values beyond its ends placed at them."""
        return self(np.clip(values, self.low, self.high))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Round values, as pixels and labels."""
        values = list(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(self.low, self.high))
        if self.scale == "log":
            roomy = self(10 * self.low) - self.start >= LOG_TICK_GAP
            values = list(LogLocator(subs=[1, 2, 5] if roomy else [1]).tick_values(self.low, self.high))
        elif self.scale == "root":
            values, gap = [], TICK_GAP * abs(self.end - self.start)
            for rate in RATE_TICKS:
                if rate <= self.high and all(abs(self(rate) - self(placed)) >= gap for placed in values):
                    values.append(rate)
        return [
            (self(v), self._label(round(v, 10) + 0.0)) for v in values if self.low <= v <= self.high + 1e-12
        ]

    def _label(self, value: float) -> str:
        if self.unit == "%":
            return f"{100 * value:g}%"
        if self.unit == "steps" and value >= 1000:
            return f"{value / 1e6:g}M" if self.high >= 1e6 else f"{value / 1e3:g}k"
        return f"{value:g}".replace("-", "−")


def points(x: Iterable[float], y: Iterable[float]) -> str:
    """The `points` attribute of an SVG polyline or polygon."""
    return " ".join(f"{a:g},{b:g}" for a, b in zip(x, y, strict=True))


def return_strips(entries: Sequence[Entry]) -> dict[str, Any]:
    """A histogram of returns per entry, on one axis, stacked by outcome and with its worst tail marked.

    A bar's height is the square root of its share, or the rare crashes would not show.
    """
    tables = [entry.pooled("return", "outcome") for entry in entries]
    low, high = padded(min(t["return"].min() for t in tables), max(t["return"].max() for t in tables), 0.02)
    x = Axis(low, high, 10, WIDTH - 10)
    edges = np.linspace(low, high, RETURN_BINS + 1)
    height, strips = max(STRIPS_HEIGHT // len(entries) - 10, MIN_STRIP_HEIGHT), []
    for entry, table in zip(entries, tables, strict=True):
        counts = np.array([np.histogram(table["return"][table["outcome"] == o], edges)[0] for o in OUTCOMES])
        totals = counts.sum(axis=0)
        heights = np.maximum(height * np.sqrt(totals / totals.max()), 2) * counts / np.maximum(totals, 1)
        tops = height - heights.cumsum(axis=0)
        bars = [
            {
                "outcome": entry.ending(OUTCOMES[o]),
                "x": x(edges[b]),
                "y": tops[o, b].round(2),
                "height": heights[o, b].round(2),
            }
            for o, b in np.argwhere(counts)
        ]
        var, cvar = entry.metrics[f"var_{MARKED_TAIL}"], entry.metrics[f"cvar_{MARKED_TAIL}"]
        strips.append(
            {"entry": entry, "bars": bars, "var": x(var.value), "cvar": x(cvar.value), "tail": cvar}
        )
    bar_width = round((x.end - x.start) / RETURN_BINS - 0.8, 1)
    seen = sorted({bar["outcome"] for strip in strips for bar in strip["bars"]})
    return {
        "width": WIDTH,
        "height": height,
        "x": x,
        "bar_width": bar_width,
        "strips": strips,
        "outcomes": seen,
    }


def learning_curves(curves: Mapping[str, Sequence[History]]) -> list[dict[str, Any]]:
    """A chart per metric, with a line and a band for each run's `SafetyEvalCallback.history`."""
    height, charts = 240, []
    runs = [(name, history) for name, histories in curves.items() for history in histories]
    last = max(point["timesteps"] for _, history in runs for point in history)
    x = Axis(0, max(last, 1), LEFT, WIDTH - RIGHT, "steps")
    for key in CURVES:
        drawn = [(name, h, curve_values(h, key)) for name, h in runs if all(key in point for point in h)]
        every = np.concatenate([np.empty((3, 0)), *(figures for *_, figures in drawn)], axis=1)
        if not drawn or (key == "offroad_rate" and not every[0].any()):
            continue
        if key in ("collision_rate", "offroad_rate"):
            y = Axis(0, min(1.0, 1.1 * every.max()), height - BOTTOM, TOP, "%", "root")
        elif key == "success_rate":
            y = Axis(0, 1, height - BOTTOM, TOP, "%")
        else:
            finite = every[np.isfinite(every)]
            y = Axis(*padded(finite.min(), finite.max(), 0.05), height - BOTTOM, TOP)
        lines = []
        for name, history, figures in drawn:
            steps, (value, low, high) = x([point["timesteps"] for point in history]), y.clipped(figures)
            best = int(np.argmax([point["score"] for point in history]))
            lines.append(
                {
                    "name": name,
                    "runs": len(curves[name]),
                    "line": points(steps, value),
                    "band": points([*steps, *steps[::-1]], [*low, *high[::-1]]),
                    "best": (steps[best], value[best]),
                }
            )
        charts.append(
            {"title": METRICS[key].label, "width": WIDTH, "height": height, "x": x, "y": y, "lines": lines}
        )
    return charts


def curve_values(history: History, key: str) -> np.ndarray:
    """Value, low and high over time, [3, points]. JSON holds an unbounded side as None."""
    sides = {"value": math.nan, "low": -math.inf, "high": math.inf}
    return np.array(
        [[gap if p[key][side] is None else p[key][side] for p in history] for side, gap in sides.items()]
    )


def padded(low: float, high: float, share: float) -> tuple[float, float]:
    """A range widened on each side by a share of its width."""
    margin = share * (high - low) if high - low > 1e-6 else 0.5
    return float(low - margin), float(high + margin)

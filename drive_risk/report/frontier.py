"""The geometry of a scenario's frontier: collisions against success, or against speed without a goal."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from drive_risk.evaluation import METRICS
from drive_risk.report.charts import BOTTOM, LEFT, RIGHT, TOP, WIDTH, Axis, padded, points
from drive_risk.report.entries import Entry, Section

SIZE, CROWDED_SIZE = (WIDTH, 300), (900, 460)
INSET = 12  # pixels that keep a mark off the labels
LEDGE = 26  # pixels beneath the axis, for the marks that lie below its range
FENCE = 1.5  # interquartile ranges below the first quartile, as in a box plot


def frontier(section: Section) -> dict[str, Any]:
    """A mark per entry with both intervals, and a line per family through its unbeaten settings.

    A log axis has no zero, so an entry that never collided stands at the upper bound of its rate.
    """
    entries, key = section.entries, section.progress
    width, height = CROWDED_SIZE if section.crowded else SIZE
    rates, gains = _figures(entries, section.danger), _figures(entries, key)
    unseen = rates[:, 0] == 0
    rates[unseen, 0] = rates[unseen, 2]
    widest = min(1.0, 1.3 * rates[:, 2].max())
    x = Axis(rates[:, 0].min() / 2.5, widest, LEFT + INSET, width - RIGHT, "%", "log")

    finite = gains[np.isfinite(gains)]
    least, most = _bulk(gains[:, 0]) if section.crowded else (finite.min(), finite.max())
    sunk, floor = gains[:, 0] < least, height - BOTTOM - INSET
    low, high = padded(least, most, 0.08)
    bounds, unit = METRICS[key].bounds, "%" if key == "success_rate" else ""
    y = Axis(max(low, bounds[0]), min(high, bounds[1]), floor - LEDGE if sunk.any() else floor, TOP, unit)

    xs, ys = x.clipped(rates), np.where(sunk[:, None], floor, y.clipped(gains))
    marks = [
        {"entry": entry, "x": xs[row], "y": ys[row], "unseen": unseen[row]}
        for row, entry in enumerate(entries)
    ]
    lines = []
    for family in section.families.values():
        rows = [row for row in map(entries.index, family) if not sunk[row]]
        rows = _unbeaten(rows, rates[:, 0], gains[:, 0])
        lines.append({"entry": family[0], "line": points(xs[rows, 0], ys[rows, 0])})
    return {
        "width": width,
        "height": height,
        "x": x,
        "y": y,
        "key": key,
        "marks": marks,
        "lines": lines,
        "ledge": floor if sunk.any() else None,
        "unseen": unseen.any(),
    }


def _figures(entries: Sequence[Entry], key: str) -> np.ndarray:
    """Value, low and high, [entries, 3]."""
    return np.array([(found.value, found.low, found.high) for found in (e.figure(key) for e in entries)])


def _bulk(gains: np.ndarray) -> tuple[float, float]:
    """The range less its low outliers: one parked car would squeeze the others into the top of the chart."""
    first, third = np.quantile(gains, [0.25, 0.75])
    return float(gains[gains >= first - FENCE * (third - first)].min()), float(gains.max())


def _unbeaten(rows: list[int], rates: np.ndarray, gains: np.ndarray) -> list[int]:
    """Those of `rows` that gain more than every safer one, from the safest on."""
    found, best = [], -math.inf
    for row in sorted(rows, key=lambda row: (rates[row], -gains[row])):
        if gains[row] > best:
            found.append(row)
            best = gains[row]
    return found

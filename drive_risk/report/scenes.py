"""The road seen from above, and where on it collisions happen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from drive_risk.report.charts import Axis, points
from drive_risk.report.entries import Entry
from drive_risk.sim.records import COLLISION_KINDS

Lanes = Sequence[tuple[np.ndarray, float]]

MAP_WIDTH = 320
SCALE_HEIGHT = 22  # pixels beneath a map, for its labels
MAX_ZOOM = 6.0  # pixels per metre
MAX_DOTS = 400
STRAYS = 0.01  # the share of collisions that may lie beyond each side of a map
STRAIGHT_WIDTH = 40.0  # m; a road network no wider than this is drawn as one long road


def is_straight(lanes: Lanes) -> bool:
    """Whether all lanes run along the x axis."""
    return bool(lanes and np.ptp(np.concatenate([centre[:, 1] for centre, _ in lanes])) <= STRAIGHT_WIDTH)


def outlines(lanes: Lanes) -> list[np.ndarray]:
    """Each lane's two edges in metres, [2, points, 2], less the points that lie on a straight stretch."""
    edges = []
    for centre, width in lanes:
        along = np.gradient(centre, axis=0)
        across = along[:, ::-1] * [-1, 1] / np.linalg.norm(along, axis=1, keepdims=True)
        bends = np.abs(np.gradient(across, axis=0)).sum(axis=1) > 1e-6
        bends[[0, -1]] = True
        edges.append(np.array([centre - across * width / 2, centre + across * width / 2])[:, bends])
    return edges


def crash_maps(entries: Sequence[Entry], lanes: Lanes) -> dict[str, Any] | None:
    """A map per entry that collided, all of the same stretch of road; None if none did."""
    crashes = [entry.pooled("crash_x", "crash_y", "collision_kind").dropna() for entry in entries]
    places = pd.concat(crashes)[["crash_x", "crash_y"]].to_numpy(float)
    if len(places) == 0:
        return None
    edges, straight = outlines(lanes), is_straight(lanes)
    low, high = np.quantile(places, [STRAYS, 1 - STRAYS], axis=0, method="nearest")
    if straight:
        height, sides = 130, np.concatenate([edge[..., 1].ravel() for edge in edges])
        margin = max(0.04 * (high[0] - low[0]), 15)
        x = Axis(low[0] - margin, high[0] + margin, 0, MAP_WIDTH)
        y = Axis(sides.min() - 2, sides.max() + 2, 0, height - SCALE_HEIGHT)
    else:
        height = 260
        pixels = np.array([MAP_WIDTH, height - SCALE_HEIGHT])
        reach = pixels / min(*(pixels / (high - low + 24)), MAX_ZOOM) / 2
        low, high = (low + high) / 2 - reach, (low + high) / 2 + reach
        x, y = Axis(low[0], high[0], 0, pixels[0]), Axis(low[1], high[1], 0, pixels[1])
    surfaces = [np.concatenate([left, right[::-1]]) for left, right in edges]
    return {
        "width": MAP_WIDTH,
        "height": height,
        "x": x,
        "y": y,
        "stretched": straight,
        "lanes": [points(x(corners[:, 0]), y(corners[:, 1])) for corners in surfaces],
        "maps": [
            _crash_map(entry, rows, x, y) for entry, rows in zip(entries, crashes, strict=True) if len(rows)
        ],
        "spared": [entry for entry, rows in zip(entries, crashes, strict=True) if rows.empty],
    }


def _crash_map(entry: Entry, rows: pd.DataFrame, x: Axis, y: Axis) -> dict[str, Any]:
    shown = rows[rows["crash_x"].between(x.low, x.high) & rows["crash_y"].between(y.low, y.high)].head(
        MAX_DOTS
    )
    dots = zip(x(shown["crash_x"]), y(shown["crash_y"]), shown["collision_kind"].cat.codes, strict=True)
    counts = rows["collision_kind"].value_counts()
    kinds = [(COLLISION_KINDS.index(kind), kind, count) for kind, count in counts.items() if count]
    return {"entry": entry, "total": len(rows), "dots": list(dots), "kinds": kinds}

"""The road seen from above: where collisions happen, and episodes for the page's player."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from drive_risk.envs.batch import Batch
from drive_risk.evaluation import Evaluation, Policy
from drive_risk.evaluation.rollout import open_stage
from drive_risk.evaluation.stage import Request
from drive_risk.evaluation.trace import Moment, trace
from drive_risk.report.charts import Axis, points
from drive_risk.report.entries import Entry
from drive_risk.sim.records import COLLISION_KINDS
from drive_risk.wrappers.episode_log import episode_dict

Lanes = Sequence[tuple[np.ndarray, float]]

MAP_WIDTH = 320
SCALE_HEIGHT = 22  # pixels beneath a map, for its labels
MAX_ZOOM = 6.0  # pixels per metre
MAX_DOTS = 400
STRAYS = 0.01  # the share of collisions that may lie beyond each side of a map
STRAIGHT_WIDTH = 40.0  # m; a road network no wider than this is drawn as one long road
SIGHT = 75.0  # m; the player shows no car further than this from the ego
DRAWN = ("x", "y", "heading", "half_length", "half_width", "crashed")
MAX_CLIP_SECONDS = 60  # of a longer episode the player shows the end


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


def clips(policy: Policy, result: Evaluation, batch: Batch, count: int) -> list[dict[str, Any]]:
    """Play the worst episodes of `result` again on a recording batch, for the player.

    A frame lists its cars, the ego first, as `DRAWN` in hundredths of a metre or radian; `crashed` is 0 or 1.
    `differs` marks a replay that did not end as the evaluated episode did.
    """
    found = []
    for row in result.worst(count).to_dict("records"):
        moments, record = _traced(policy, result, row["seed"])
        replayed = episode_dict(record[0])
        rate = batch.scenario.config["simulation_frequency"]
        frames = [
            {"cars": _cars(cars), "speed": round(float(cars["speed"][cars["is_ego"]][0]), 1), "step": step}
            for step, moment in enumerate(moments)
            for cars in moment.frames
        ]
        skipped = max(0, len(frames) - round(MAX_CLIP_SECONDS * rate))
        steps = [
            " · ".join(filter(None, (m.action_name(batch.action_names), m.disturbance))) for m in moments
        ]
        motion = {"rate": rate, "skipped": skipped, "steps": steps, "frames": frames[skipped:]}
        differs = (replayed["outcome"], replayed["length"]) != (row["outcome"], row["length"])
        found.append({"episode": row, "differs": differs, "motion": motion})
    return found


def _traced(policy: Policy, result: Evaluation, seed: int) -> tuple[list[Moment], np.ndarray]:
    named, env = result.env is None, result.env or result.scenario
    assert env is not None
    request = Request(backend=result.backend if named else "auto", n_threads=1, record=True)
    with open_stage(policy, env, request) as stage:
        return trace(stage, seed)


def _cars(cars: np.ndarray) -> list[list[int]]:
    ego = cars[cars["is_ego"]][0]
    near = cars[np.hypot(cars["x"] - ego["x"], cars["y"] - ego["y"]) <= SIGHT]
    near = near[np.argsort(~near["is_ego"], kind="stable")]
    table = np.column_stack([*(100 * near[name] for name in DRAWN[:-1]), near["crashed"]])
    return np.rint(table).astype(int).tolist()

"""A study in one table: a row per setting and scenario, with means over the training seeds."""

import csv
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

from drive_risk.evaluation import Evaluation
from drive_risk.evaluation.aggregation import mean_over_runs
from drive_risk.files import replacing, spreadsheet_text
from drive_risk.runs.effort import Effort

SUMMARY_FILE = "summary.csv"
FIGURES = ("success_rate", "mean_speed", "mean_return", "cvar_0.25")
EFFORT_COLUMNS = {"steps": "steps", "cpu_seconds": "cpu_seconds", "training_collisions": "collisions"}

Row = dict[str, Any]


def summarise(
    trained_on: str, setting: str, results: Sequence[Evaluation], efforts: Sequence[Effort | None]
) -> Row:
    """The row of one setting on one scenario. A baseline has one result, and no `trained_on` or `efforts`.

    Figures are means, as in the report. The columns that end in `_median` hold the medians; the interval
    there is that of the median seed, or spans those of the two middle seeds.
    """
    rates = sorted((result.collision_rate for result in results), key=float)
    collisions, offroad = (mean_over_runs(results, key) for key in ("collision_rate", "offroad_rate"))
    assert results[0].scenario is not None
    by_seed: dict[str, list[float]] = {key: [r.metrics[key].value for r in results] for key in FIGURES}
    recorded = [effort for effort in efforts if effort is not None]
    for column, key in EFFORT_COLUMNS.items():
        by_seed[column] = [getattr(effort, key) for effort in recorded] if recorded == list(efforts) else []
    return {
        "trained_on": trained_on,
        "tested_on": results[0].scenario.name,
        "setting": setting,
        "seeds": len(efforts),
        "episodes": len(results[0].episodes),
        "collision_rate": collisions.value,
        "collision_rate_low": collisions.low,
        "collision_rate_high": collisions.high,
        "collision_rate_min": rates[0].value,
        "collision_rate_max": rates[-1].value,
        **{column: fmean(values) if values else None for column, values in by_seed.items()},
        "offroad_rate": offroad.value,
        "offroad_rate_low": offroad.low,
        "offroad_rate_high": offroad.high,
        "collision_rate_median": median(rate.value for rate in rates),
        "collision_rate_median_low": rates[(len(rates) - 1) // 2].low,
        "collision_rate_median_high": rates[len(rates) // 2].high,
        **{f"{column}_median": median(values) if values else None for column, values in by_seed.items()},
    }


def write_summary(folder: Path, rows: Sequence[Row]) -> None:
    with replacing(folder / SUMMARY_FILE) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(rows[0])
        writer.writerows(map(_cell, row.values()) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{round(value, 7):.12g}"
    return spreadsheet_text(value) if isinstance(value, str) else value

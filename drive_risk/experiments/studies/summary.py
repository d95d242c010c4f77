"""A study in one table: a row per setting and scenario, with medians over the training seeds."""

import csv
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from drive_risk.files import replacing, spreadsheet_text
from drive_risk.runs.effort import Effort

if TYPE_CHECKING:
    from drive_risk.evaluation import Evaluation

SUMMARY_FILE = "summary.csv"
MEDIANS = ("success_rate", "mean_speed", "mean_return", "cvar_0.25")
EFFORT_COLUMNS = {"steps": "steps", "cpu_seconds": "cpu_seconds", "training_collisions": "collisions"}

Row = dict[str, Any]


def summarise(
    trained_on: str, setting: str, results: Sequence["Evaluation"], efforts: Sequence[Effort | None]
) -> Row:
    """The row of one setting on one scenario. A baseline has one result, and no `trained_on` or `efforts`.

    The interval is that of the median seed, or spans those of the two middle seeds.
    """
    rates = sorted((result.collision_rate for result in results), key=lambda rate: rate.value)
    assert results[0].scenario is not None
    recorded = [effort for effort in efforts if effort is not None]
    complete = efforts and len(recorded) == len(efforts)
    return {
        "trained_on": trained_on,
        "tested_on": results[0].scenario.name,
        "setting": setting,
        "seeds": len(efforts),
        "episodes": len(results[0].episodes),
        "collision_rate": median(rate.value for rate in rates),
        "collision_rate_low": rates[(len(rates) - 1) // 2].low,
        "collision_rate_high": rates[len(rates) // 2].high,
        "collision_rate_min": rates[0].value,
        "collision_rate_max": rates[-1].value,
        **{key: median(result.metrics[key].value for result in results) for key in MEDIANS},
        **{
            column: median(getattr(effort, key) for effort in recorded) if complete else None
            for column, key in EFFORT_COLUMNS.items()
        },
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

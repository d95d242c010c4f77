import csv
from dataclasses import replace

import pandas as pd
import pytest

from drive_risk import evaluate
from drive_risk.experiments.studies.summary import summarise, write_summary
from drive_risk.report import write_report
from drive_risk.runs.effort import Effort


@pytest.fixture(scope="module")
def seeds():
    """Three evaluations, from the most collisions to the fewest."""
    names = ("reckless", "rule-based:0.5", "cautious")
    found = [evaluate(name, "intersection", name=name, episodes=100, n_threads=1) for name in names]
    assert found[0].collision_rate.value > found[1].collision_rate.value > found[2].collision_rate.value
    return found


def effort(seconds, collisions):
    return Effort(steps=10_000_000, cpu_seconds=seconds, episodes=100, collisions=collisions)


def test_a_row_holds_the_means_that_the_report_shows(seeds, tmp_path):
    runs = [replace(result, name="ppo") for result in seeds]
    row = summarise("intersection", "ppo", runs, [effort(9, 1), effort(60, 30), effort(63, 2)])
    assert row["collision_rate"] == pytest.approx(sum(r.ended("collision").sum() for r in seeds) / 300)
    assert (row["cpu_seconds"], row["training_collisions"]) == (44, 11)
    report = pd.read_csv(write_report(tmp_path / "a.html", runs).with_suffix(".csv"), index_col="metric")
    for key in ("collision_rate", "offroad_rate", "success_rate", "mean_speed", "mean_return", "cvar_0.25"):
        assert row[key] == pytest.approx(report.loc[key, "value"])
    assert row["collision_rate_high"] == pytest.approx(report.loc["collision_rate", "high"])


def test_a_row_holds_the_median_seed_and_the_range(seeds):
    most, middle, least = (result.collision_rate for result in seeds)
    row = summarise("intersection", "ppo", seeds, [effort(9, 1), effort(60, 30), effort(61, 2)])
    found = [row[f"collision_rate_median{side}"] for side in ("", "_low", "_high")]
    assert found == [middle.value, middle.low, middle.high]
    assert (row["collision_rate_min"], row["collision_rate_max"]) == (least.value, most.value)
    assert row["mean_speed_median"] == seeds[1].mean_speed.value
    assert (row["seeds"], row["episodes"]) == (3, 100)
    assert (row["cpu_seconds_median"], row["training_collisions_median"]) == (60, 2)


def test_an_even_number_of_seeds_spans_both_middle_intervals(seeds):
    most, middle = (result.collision_rate for result in seeds[:2])
    row = summarise("intersection", "ppo", seeds[:2], [effort(9, 1), None])
    assert row["collision_rate"] == pytest.approx((most.value + middle.value) / 2)
    assert (row["collision_rate_median_low"], row["collision_rate_median_high"]) == (middle.low, most.high)
    assert row["cpu_seconds"] is None  # and not the mean of those seeds that have a record


def test_a_spreadsheet_sees_names_as_text_and_negative_returns_as_numbers(seeds, tmp_path):
    write_summary(tmp_path, [summarise("@home", "=1+1, é", seeds[:1], [effort(1.5, 3)])])
    [row] = csv.DictReader((tmp_path / "summary.csv").read_text(encoding="utf-8").splitlines())
    assert (row["trained_on"], row["setting"], row["steps"]) == ("'@home", "'=1+1, é", "10000000")
    assert float(row["mean_return"]) == pytest.approx(seeds[0].mean_return.value)
    assert float(row["mean_return"]) < 0

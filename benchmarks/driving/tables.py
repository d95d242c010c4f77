"""Prints a finished study's summary as the rows of a table, with medians over the training seeds.

python -m benchmarks.driving.tables runs/full
"""

import sys
from pathlib import Path

import pandas as pd


def rate(row):
    """The median seed's collision rate with its interval."""
    low, high = 100 * row["collision_rate_low"], 100 * row["collision_rate_high"]
    return f"{row['collision_rate']:.2%} [{low:.2f}, {high:.2f}]"


def summary(folder):
    """The study's summary, with the medians over seeds in place of the means."""
    rows = pd.read_csv(folder / "summary.csv")
    return rows.assign(**{name.replace("_median", ""): rows[name] for name in rows if "_median" in name})


def print_rows(rows):
    for _, row in rows.sort_values("tested_on", kind="stable").iterrows():
        trained = row["seeds"] > 0
        seeds = f"{100 * row['collision_rate_min']:.2f} to {row['collision_rate_max']:.2%}"
        effort = f"{row['steps'] / 1e6:.2f} | {row['cpu_seconds']:.0f}" if trained else " | "
        print(
            f"| `{row['tested_on']}` | {row['setting'].replace(' reward.collision=-', ', −')} | {rate(row)} "
            f"| {seeds if trained else ''} | {row['success_rate']:.1%} | {row['mean_speed']:.1f} | {effort} |"
        )
    print()


if __name__ == "__main__":
    print_rows(summary(Path(sys.argv[1])))

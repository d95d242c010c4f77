"""Prints the SENTINEL paper's highway table, from a finished paper.toml.

python -m benchmarks.methods.sentinel_paper runs/paper
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.driving.tables import print_rows, summary
from drive_risk import Evaluation
from drive_risk.runs.effort import read_effort


def print_paper(folder):
    """The mean over the runs, with its standard error."""
    for setting in sorted((folder / "sentinel-highway").iterdir()):
        runs = []
        for place in setting.glob("seed*"):
            result = Evaluation.load(place)
            figures = (result.mean_return.value, result.cvar(0.25).value, read_effort(place).collisions)
            runs.append([*figures, result.mean_speed.value])
        means, errors = np.mean(runs, 0), np.std(runs, 0, ddof=1) / np.sqrt(len(runs))
        cells = [f"{m:.{d}f} ± {e:.{d}f}" for m, e, d in zip(means, errors, (2, 2, 0, 1), strict=True)]
        print(f"| {setting.name} | {' | '.join(cells)} |")
    rows = summary(folder)
    print(rows[rows["seeds"] == 0][["setting", "mean_return", "cvar_0.25"]].to_string(index=False))


if __name__ == "__main__":
    print_paper(Path(sys.argv[1]))
    print_rows(summary(Path(sys.argv[1])))

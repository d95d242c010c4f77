"""Prints Sentinel's margin over its peers and draws the frontier, from a finished frontier.toml.

python -m benchmarks.driving.frontier runs/frontier
"""

import sys
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.driving.tables import print_rows, rate, summary

FIGURE = Path(__file__).parents[2] / "docs" / "images" / "frontier.png"
# What a collision rate is traded against, and the least of it that the figure shows.
GAINS = {
    "intersection": ("success_rate", 0.76),
    "overtaking": ("success_rate", 0.95),
    "highway": ("mean_speed", 20),
}
COLOURS = {
    "sentinel": "#c2185b",
    "neutral": "#f48fb1",
    "dqn": "#1976d2",
    "qrdqn": "#00897b",
    "ppo": "#ef6c00",
}
COLOURS["rule-based"] = "#616161"
LABELS = {
    "sentinel": "Sentinel",
    "neutral": "Sentinel on the mean",
    "dqn": "DQN",
    "qrdqn": "QR-DQN",
    "ppo": "PPO",
}


def least_collisions(gains, rates, needed):
    """The lowest rate of any random choice between two settings whose gain is at least `needed`."""
    found = [rate for gain, rate in zip(gains, rates, strict=True) if gain >= needed]
    for (low, low_rate), (high, high_rate) in product(zip(gains, rates, strict=True), repeat=2):
        if low < needed < high:
            found.append(np.interp(needed, [low, high], [low_rate, high_rate]))
    return min(found)


def print_margins(rows):
    """Against the peers at Sentinel's gain, or at the highest that any of them reaches."""
    for scenario, (gain, _) in GAINS.items():
        here = rows[rows["tested_on"] == scenario]
        ours, peers = (
            here[here["family"] == "sentinel"].iloc[0],
            here[~here["family"].isin(["sentinel", "neutral"])],
        )
        needed = min(ours[gain], peers[gain].max())
        theirs = least_collisions(peers[gain], peers["collision_rate"], needed)
        ratio = ours["collision_rate"] / theirs
        print(
            f"{scenario}: {rate(ours)} at {ours[gain]:.3f}; peers {theirs:.3%} at {needed:.3f}; {ratio:.2f}"
        )
    print()


def draw(rows):
    figure, panels = plt.subplots(1, len(GAINS), figsize=(11, 3.6), layout="constrained")
    for panel, (scenario, (gain, least)) in zip(panels, GAINS.items(), strict=True):
        shown = rows[(rows["tested_on"] == scenario) & (rows[gain] >= least)]
        for family, colour in COLOURS.items():
            points = shown[shown["family"] == family].sort_values(gain)
            rates = points["collision_rate"]
            spread = rates - points["collision_rate_min"], points["collision_rate_max"] - rates
            marker = (
                {"marker": "*", "markersize": 13}
                if family == "sentinel"
                else {"marker": "o", "markersize": 4}
            )
            label = LABELS.get(family, family)
            panel.errorbar(points[gain], rates, spread, color=colour, elinewidth=0.7, label=label, **marker)
        panel.set(title=scenario, yscale="log", xlabel="speed, m/s" if gain == "mean_speed" else "success")
        for axis in [panel.yaxis, *([panel.xaxis] if gain == "success_rate" else [])]:
            axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.3g}%"))
        panel.set_yticks(
            [
                tick
                for tick in (1e-4, 3e-4, 1e-3, 3e-3, 5e-3, 1e-2, 2e-2, 5e-2)
                if panel.get_ylim()[0] < tick < panel.get_ylim()[1]
            ]
        )
        panel.yaxis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("collisions")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(FIGURE, dpi=110)


if __name__ == "__main__":
    rows = summary(Path(sys.argv[1]))
    print_rows(rows)
    print_margins(rows)
    draw(rows)

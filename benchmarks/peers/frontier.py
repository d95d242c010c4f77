"""Prints the comparison's tables and draws its figure, from the folder of `benchmarks.peers.runs`.

python -m benchmarks.peers.frontier runs/peers
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.peers.margins import matched, share
from drive_risk.evaluation.intervals import rate

FIGURE = Path(__file__).parents[2] / "docs" / "images" / "frontier.png"
# What a collision rate is traded against, and how much of it a learner that has a choice of rules must keep.
GAINS = {
    "intersection": ("success_rate", 0.85),
    "overtaking": ("success_rate", 0.99),
    "highway": ("mean_speed", 28),
}
LEARNERS = {
    "sentinel": ("Sentinel", "#c2185b"),
    "qrdqn": ("QR-DQN", "#00897b"),
    "dqn": ("DQN", "#1976d2"),
    "ppo": ("PPO", "#ef6c00"),
}


def runs_of(rows, scenario, learner):
    """[seeds, rules, (gain, collision rate)], and the rows behind it."""
    own = rows[(rows["scenario"] == scenario) & (rows["learner"] == learner)]
    columns = [GAINS[scenario][0], "collision_rate"]
    return np.array([run[columns].to_numpy() for _, run in own.groupby("seed")]), own


def gain_text(scenario, gain):
    return f"{gain:.1f} m/s" if GAINS[scenario][0] == "mean_speed" else f"{gain:.1%}"


def pooled(runs):
    """The collision rate over all episodes of `runs`, with Clopper and Pearson's interval."""
    collisions = round((runs["collision_rate"] * runs["episodes"]).sum())
    found = rate(np.arange(runs["episodes"].sum()) < collisions, 0.95)
    digits = 3 if found.high < 0.002 else 2
    return f"{found.value:.{digits}%} [{100 * found.low:.{digits}f}, {100 * found.high:.{digits}f}]"


def print_shares(rows):
    for scenario, (_, level) in GAINS.items():
        ours, _ = runs_of(rows, scenario, "sentinel")
        for peer in list(LEARNERS)[1:]:
            theirs, _ = runs_of(rows, scenario, peer)
            gains = [gain_text(scenario, gain) for gain, _ in matched(ours, theirs, level)]
            ratio = "{:.2f} [{:.2f}, {:.2f}]".format(*share(ours, theirs, level))
            print(f"| `{scenario}` | {LEARNERS[peer][0]} | {gains[1]} | {gains[0]} | {ratio} |")
    print()


def print_settings(rows):
    for scenario, (gain, _) in GAINS.items():
        for learner, (name, _) in LEARNERS.items():
            for rule, runs in runs_of(rows, scenario, learner)[1].groupby("rule", sort=False):
                seeds = f"{100 * runs['collision_rate'].min():.2f} to {runs['collision_rate'].max():.2%}"
                print(
                    f"| `{scenario}` | {name} | `{rule}` | {pooled(runs)} | {seeds} "
                    f"| {gain_text(scenario, runs[gain].mean())} | {runs['steps'].mean() / 1e6:.1f} |"
                )


def draw(rows):
    figure, panels = plt.subplots(1, len(GAINS), figsize=(11, 3.6), layout="constrained")
    percent = FuncFormatter(lambda value, _: f"{100 * value:.3g}%")
    for panel, (scenario, (gain, _)) in zip(panels, GAINS.items(), strict=True):
        for learner, (name, colour) in LEARNERS.items():
            runs, _ = runs_of(rows, scenario, learner)
            gains, rates = runs.mean(0).T
            spread = rates - runs[..., 1].min(0), runs[..., 1].max(0) - rates
            panel.errorbar(gains, rates, spread, color=colour, elinewidth=0.7, label=name, marker="o", ms=4)
        panel.set(title=scenario, yscale="log", xlabel="speed, m/s" if gain == "mean_speed" else "success")
        panel.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=percent)
        panel.yaxis.set_minor_formatter(NullFormatter())
        if gain == "success_rate":
            panel.xaxis.set_major_formatter(percent)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("collisions")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(FIGURE, dpi=110)


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).glob("*.json"))
    rows = pd.DataFrame([row for file in files for row in json.loads(file.read_text())])
    print_shares(rows)
    print_settings(rows)
    draw(rows)

"""Trains on `overtaking`, and drives on it and on `overtaking-fast` with each kind of caution.

    python -m benchmarks.driving.epistemic_caution runs/epistemic

Runs that are already in that folder are used again. A row is the mean over the training seeds.
"""

import sys
from pathlib import Path

import torch

from drive_risk import evaluate, load, train
from drive_risk.evaluation.aggregation import mean_over_runs
from drive_risk.report.disagreement import disagreement

SEEDS, EPISODES = (0, 1, 2), 3_000
SCENARIOS = ("overtaking", "overtaking-fast")
RULES = (
    ("mean", "mean"),
    ("mean", "cvar:0.25"),
    ("entropic:-1.5", "mean"),
    ("entropic:-3", "mean"),
    ("entropic:-1.5", "cvar:0.25"),
    ("entropic:-1.5", "meanstd:3"),
)


def trained(folder, seed):
    return load(folder) if folder.exists() else train("overtaking", seed=seed, out=folder)


if __name__ == "__main__":
    torch.set_num_threads(1)
    models = [trained(Path(sys.argv[1], f"seed{seed}"), seed) for seed in SEEDS]
    for scenario in SCENARIOS:
        print(scenario, *(disagreement(m, evaluate(m, scenario, episodes=200)) for m in models), sep="\n  ")
    for rule in RULES:
        cells = [f"`{measure}`" for measure in rule]
        for model in models:
            model.set_risk(*rule)
        for scenario in SCENARIOS:
            runs = [evaluate(model, scenario, episodes=EPISODES, n_threads=1) for model in models]
            collisions, success = (mean_over_runs(runs, key) for key in ("collision_rate", "success_rate"))
            seeds = " to ".join(f"{end([r.collision_rate.value for r in runs]):.2%}" for end in (min, max))
            cells += [f"{collisions:%}", seeds, f"{success.value:.1%}"]
        print(f"| {' | '.join(cells)} |", flush=True)

"""Drives the same trained Sentinels by each rule of acting, on their own scenario and on shifted ones.

python -m benchmarks.driving.acting_rules runs/frontier
"""

import sys
from pathlib import Path

from benchmarks.driving.tables import rate
from drive_risk import evaluate, load
from drive_risk.experiments.studies.summary import summarise

EPISODES = 10_000
TESTS = {
    "intersection": ["intersection", "intersection-dense", "intersection-aggressive"],
    "overtaking": ["overtaking", "overtaking-fast"],
    "highway": ["highway"],
}

if __name__ == "__main__":
    for home, scenarios in TESTS.items():
        models = [load(folder) for folder in sorted(Path(sys.argv[1], home, "sentinel").glob("seed*"))]
        aleatory, epistemic = models[0].aleatory_risk, models[0].epistemic_risk
        rules = {
            "neutral": ("mean", "mean"),
            "epistemic only": ("mean", epistemic),
            "additive": (aleatory, "mean"),
            "composite": (aleatory, epistemic),
        }
        for scenario in scenarios:
            cells = []
            for name, rule in rules.items():
                for model in models:
                    model.set_risk(*rule)
                row = summarise(home, name, [evaluate(m, scenario, episodes=EPISODES) for m in models], [])
                gain = f"{row['mean_speed']:.1f} m/s" if home == "highway" else f"{row['success_rate']:.1%}"
                cells.append(f"{rate(row)}, {gain}")
            print(f"| `{scenario}` | {' | '.join(cells)} |", flush=True)

"""Drives the comparison's Sentinels by each rule of acting, on their own scenario and on shifted ones.

python -m benchmarks.peers.acting_rules runs/peers
"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.peers.frontier import GAINS, gain_text, pooled
from benchmarks.peers.runs import measured, settings_of
from drive_risk import Sentinel
from drive_risk.limits import FINAL_SEED

EPISODES = 4_000  # for each training seed
EPISTEMIC = "cvar:0.5"
TESTS = {
    "intersection": ["intersection", "intersection-dense", "intersection-aggressive"],
    "overtaking": ["overtaking", "overtaking-fast"],
    "highway": ["highway"],
}

if __name__ == "__main__":
    for home, scenarios in TESTS.items():
        models = [Sentinel.load(file) for file in sorted(Path(sys.argv[1]).glob(f"{home}-sentinel-*.zip"))]
        aleatory = settings_of(home, "sentinel")[1][2]
        for scenario in scenarios:
            cells = []
            for rule in (("mean", "mean"), ("mean", EPISTEMIC), (aleatory, "mean"), (aleatory, EPISTEMIC)):
                for model in models:
                    model.set_risk(*rule)
                runs = pd.DataFrame(
                    measured(model, scenario, EPISODES, FINAL_SEED + EPISODES * index)
                    for index, model in enumerate(models)
                )
                cells.append(f"{pooled(runs)}, {gain_text(home, runs[GAINS[home][0]].mean())}")
            print(f"| `{scenario}` | `{aleatory}` | {' | '.join(cells)} |", flush=True)

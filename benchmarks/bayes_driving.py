"""ERSBI, BBI and ERSPG on the driving presets, by their quick recipes, as `drive-risk train` runs them.

python benchmarks/bayes_driving.py [--seed 0] [--scenarios intersection overtaking]
"""

import argparse
import tempfile
import time
from pathlib import Path

from drive_risk import evaluate
from drive_risk.runs.plan import plan
from drive_risk.runs.training import complete

EPISODES = 5000


def report(label, result):
    print(f"{label}: collisions {result.collision_rate}, success {result.success_rate}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scenarios", nargs="+", default=["intersection", "overtaking"])
    args = parser.parse_args()
    for scenario in args.scenarios:
        report(f"{scenario} reckless", evaluate("reckless", scenario, episodes=EPISODES, n_threads=1))
        for agent in ("ersbi", "bbi", "erspg"):
            run = plan(scenario, agent=agent, seed=args.seed, episodes=EPISODES)
            with tempfile.TemporaryDirectory() as folder:
                started = time.process_time()
                result = complete(Path(folder) / "run", run, n_threads=1, report=False).results[0]
            cost = time.process_time() - started
            report(f"{scenario} {agent}, {cost:.0f} CPU s, {result.mean_speed.value:.1f} m/s", result)

"""Times a sweep against its episodes alone, and `explain` on 100 collisions.

python -m benchmarks.speed.signoff
"""

import time

import numpy as np
import torch

from drive_risk import evaluate, explain, load, sweep

VARY = {"traffic.speed": np.linspace(0.7, 1.3, 7), "sensing.latency": np.linspace(0, 0.3, 7)}
CRASHERS = (("intersection", "rule-based"), ("highway", "rule-based"), ("merge", "reckless"))


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


if __name__ == "__main__":
    torch.set_num_threads(1)
    model = load("pretrained:overtaking")
    mixed = {"extends": "overtaking"}
    for key, values in VARY.items():
        table, name = key.split(".")
        mixed[table] = {name: {"choice": values}}
    evaluate(model, mixed, episodes=100)
    _, swept = timed(lambda: sweep(model, "overtaking", VARY, n_threads=1).table)
    _, alone = timed(evaluate, model, mixed, episodes=49 * 2000, n_threads=1)
    print(f"a 7 x 7 map: {swept:.1f} CPU s; its episodes alone: {alone:.1f}; {swept / alone:.2f}")
    for scenario, driver in CRASHERS:
        result = evaluate(driver, scenario, episodes=200 if driver == "reckless" else 3500)
        found, seconds = timed(explain, driver, result, limit=100)
        causes = found["cause"].value_counts().to_dict()
        print(f"{scenario}, {driver}: {len(found)} collisions in {seconds:.1f} CPU s; {causes}")

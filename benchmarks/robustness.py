"""Drives the plain and the robust pretrained agents at every corner of the robust presets' ranges.

python benchmarks/robustness.py
"""

from itertools import product

from drive_risk import evaluate, load
from drive_risk.envs.scenario import Scenario, load_scenario

SPEEDS, ARRIVALS, NOISES, LATENCIES = (0.6, 1.4), (0.5, 2.0), (0.0, 0.5), (0.0, 0.3)


def row(labels, models, scenario, episodes):
    results = [evaluate(model, scenario, episodes=episodes, n_threads=1) for model in models]
    cells = [f"{result.collision_rate:%} | {result.success_rate.value:.1%}" for result in results]
    print(f"| {' | '.join(map(str, (*labels, *cells)))} |", flush=True)


if __name__ == "__main__":
    for plain in ("intersection", "overtaking"):
        names = plain, f"{plain}-robust"
        models = [load(f"pretrained:{name}") for name in names]
        for name in names:
            row([f"`{name}`"], models, name, 20_000)
    tables = load_scenario("overtaking-robust").model_dump()
    for corner in product(SPEEDS, ARRIVALS, NOISES, LATENCIES):
        tables["traffic"] = dict(zip(("speed", "arrival_rate"), corner[:2], strict=True))
        tables["sensing"] = dict(zip(("position_noise", "latency"), corner[2:], strict=True))
        row(corner, models, Scenario.model_validate(tables), 2_000)

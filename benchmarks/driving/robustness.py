"""Drives the plain and the robust pretrained agents on both presets, and at the corners of the robust range.

python -m benchmarks.driving.robustness
"""

from drive_risk import evaluate, load, sweep

CORNERS = {
    "traffic.speed": (0.6, 1.4),
    "traffic.arrival_rate": (0.5, 2.0),
    "sensing.position_noise": (0.0, 0.5),
    "sensing.latency": (0.0, 0.3),
}


def row(labels, results):
    cells = [f"{result.collision_rate:%} | {result.success_rate.value:.1%}" for result in results]
    print(f"| {' | '.join(map(str, (*labels, *cells)))} |", flush=True)


if __name__ == "__main__":
    for plain in ("intersection", "overtaking"):
        names = plain, f"{plain}-robust"
        models = [load(f"pretrained:{name}") for name in names]
        for name in names:
            row([f"`{name}`"], [evaluate(model, name, episodes=20_000, n_threads=1) for model in models])
    sweeps = [sweep(model, "overtaking-robust", CORNERS, n_threads=1) for model in models]
    for point, *results in zip(sweeps[0].points, *(found.evaluations for found in sweeps), strict=True):
        row(point.values(), results)

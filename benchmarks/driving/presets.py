"""Measures the scripted drivers, searches for a fixed overtaking schedule, and draws the presets.

python -m benchmarks.driving.presets [PRESET ...]
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from drive_risk import evaluate
from drive_risk.envs.baselines import BASELINES, make_baseline
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.scenario_files import preset_names
from drive_risk.envs.task import RUNNING, SUCCESS
from drive_risk.runs.conditions import baselines_of

PICTURES = {  # seed, step
    "intersection": (7, 6),
    "overtaking": (1, 6),
    "highway": (2, 8),
    "highway-dense": (3, 4),
    "merge": (0, 6),
    "roundabout": (2, 2),
}


def schedule_success(batch, schedules, seeds):
    """The share of `seeds` in which each row of actions succeeds, played blindly."""
    live = np.arange(len(schedules) * len(seeds))
    batch.reset(live, np.tile(seeds, len(schedules)))
    succeeded = np.zeros(len(live))
    for column in schedules.T:
        step = batch.step(column[live // len(seeds)], live)
        succeeded[live] = step.outcome == SUCCESS
        live = live[step.outcome == RUNNING]
    return succeeded.reshape(len(schedules), -1).mean(1)


def best_schedule_success(generations=40, population=128, episodes=64):
    """Search by the cross-entropy method, and measure the best schedule on new seeds."""
    rng, batch = np.random.default_rng(0), Batch("overtaking", population * episodes)
    chances = np.full((30, 5), 0.2)
    chances[:, 3] += 0.5  # most of any pass is spent on FASTER
    for generation in range(generations):
        schedules = (np.log(chances) + rng.gumbel(size=(population, 30, 5))).argmax(-1)
        scores = schedule_success(batch, schedules, generation * episodes + np.arange(episodes))
        elite = schedules[np.argsort(-scores)[: population // 8]]
        chances = 0.5 * chances / chances.sum(1, keepdims=True) + 0.5 * np.eye(5)[elite].mean(0) + 0.002
    return schedule_success(batch, elite[:1], 1_000_000 + np.arange(batch.n))[0]


def draw(name, seed, steps):
    batch = Batch(name, 1)
    driver = make_baseline("rule-based", batch)
    batch.reset(seeds=[seed])
    for _ in range(steps):
        batch.step(driver(batch.view()))
    Image.fromarray(batch.render(0)).save(Path(__file__).parents[2] / "docs" / "images" / f"{name}.png")


if __name__ == "__main__":
    names = sys.argv[1:] or [name for name in preset_names() if baselines_of(load_scenario(name))]
    for name in names:
        if name in PICTURES:
            draw(name, *PICTURES[name])
        for baseline in BASELINES:
            result = evaluate(baseline, name, episodes=10_000)
            rate = result.collision_rate
            print(
                f"| `{name}` | {baseline} | {rate.value:.2%} [{100 * rate.low:.2f}, {100 * rate.high:.2f}] "
                f"| {result.success_rate.value:.1%} | {result.mean_speed.value:.1f} "
                f"| {result.mean_return.value:.2f} |"
            )
    if "overtaking" in names:
        print(f"best fixed overtaking schedule: {best_schedule_success():.1%} success")

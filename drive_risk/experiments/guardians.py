"""Train a guardian, store it, and show what it does for two careless drivers."""

from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import ConvertCallback

from drive_risk.envs.scenario import load_scenario
from drive_risk.evaluation import Evaluation
from drive_risk.files import unused
from drive_risk.progress import counting
from drive_risk.runs.conditions import Conditions
from drive_risk.shield import shielded, train_guardian
from drive_risk.shield.guardian import SUFFIX, read_guardian
from drive_risk.shield.training import default_steps


def make_guardian(
    source: str, out: Path | None, name: str, steps: int | None, seed: int, conditions: Conditions
) -> tuple[Path, list[Evaluation]]:
    """`out` may replace an earlier guardian and nothing else. Without it, the file gets a new `name`."""
    if out is not None and out.exists():
        read_guardian(out)
    scenario = load_scenario(source)
    steps = steps or default_steps(scenario)
    with counting("guardian", steps, conditions.progress_bar) as advance:
        callback = ConvertCallback(lambda given, _: advance(len(given["dones"])) or True)
        guardian = train_guardian(
            scenario, steps=steps, seed=seed, n_threads=conditions.n_threads, callback=callback
        )
    path = out or unused(Path(), name, SUFFIX)
    guardian.save(path)
    conditions, results = conditions.brief(scenario), []
    for title, driver in careless_drivers(guardian.design.course.actions).items():
        results.append(conditions.evaluate(driver, scenario, title))
        results.append(
            conditions.evaluate(shielded(driver, guardian=guardian), scenario, f"shielded {title}")
        )
    return path, results


def careless_drivers(actions: tuple[str, ...]) -> dict[str, Any]:
    """One that always speeds up, where it can, and one that acts at random."""
    fastest, rng = actions.index("FASTER" if "FASTER" in actions else "IDLE"), np.random.default_rng(0)

    def rows(obs: Any) -> int:
        return len(next(iter(obs.values())) if isinstance(obs, dict) else obs)

    return {
        "flat out": lambda obs: np.full(rows(obs), fastest),
        "random": lambda obs: rng.integers(len(actions), size=rows(obs)),
    }

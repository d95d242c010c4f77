"""`drive-risk train` as a function."""

import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from drive_risk.envs.scenario import ScenarioLike, load_scenario
from drive_risk.runs.checkpoints import load
from drive_risk.runs.folder import REPORT_FILE, choose_folder
from drive_risk.runs.plan import plan
from drive_risk.runs.training import complete


def train(
    scenario: ScenarioLike,
    *,
    agent: str = "sentinel",
    recipe: str = "quick",
    steps: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> BaseAlgorithm:
    """Train by a recipe, write the run folder with its report, and return the checkpoint that was kept.

    `out` must be new or empty; by default it is a new folder in `runs/`. `settings` are recipe keys, dotted
    or nested, as after `--set`.
    """
    resolved = load_scenario(scenario)
    source = str(scenario) if isinstance(scenario, str | Path) else resolved.name
    overrides = dict(settings or {}) | ({} if steps is None else {"steps": steps})
    planned = plan(source, resolved, agent=agent, recipe=recipe, seed=seed, overrides=overrides)
    folder = choose_folder(None if out is None else Path(out).expanduser(), source, agent, seed, resume=False)
    done = complete(folder, planned, progress_bar=sys.stderr.isatty())
    logging.getLogger("drive_risk").warning("%s\nReport: %s", done.results[0], folder / REPORT_FILE)
    return load(folder, trust=True)

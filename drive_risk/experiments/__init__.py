"""Recipes, run folders and studies: one function behind each command."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


def load(path: str | Path, *, device: str = "auto") -> "BaseAlgorithm":
    """Rebuild the best agent of a run folder or of `"pretrained:NAME"`. Nothing is unpickled.

    The agent comes on a new env, wrapped as in training.
    """
    # Imported here, since the command line reads this package's tables before it needs torch.
    from drive_risk.experiments.checkpoints import rebuild
    from drive_risk.experiments.runs import read_run, run_folder

    folder = run_folder(path)
    return rebuild(folder, read_run(folder), device)

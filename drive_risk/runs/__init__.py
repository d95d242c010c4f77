"""A recipe becomes a run folder, and a run folder an agent.

Those functions check what they can before they import the engine, the statistics or torch, which take
seconds together. That is why such imports stand inside functions here.
"""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


def load(path: str | Path, *, device: str = "auto") -> "BaseAlgorithm":
    """Rebuild the best agent of a run folder or of `"pretrained:NAME"`. Nothing is unpickled.

    The agent comes on a new env, wrapped as in training.
    """
    from drive_risk.runs.checkpoints import rebuild
    from drive_risk.runs.folder import read_run, run_folder

    folder = run_folder(path)
    return rebuild(folder, read_run(folder), device)

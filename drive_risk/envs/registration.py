"""The package's Gymnasium ids."""

import warnings
from importlib.resources import files
from pathlib import Path

import gymnasium

# id -> (entry point under drive_risk.envs.toys, step limit)
_TOYS = {
    "RiskyGridworld-v0": ("gridworld:RiskyGridworld", 200),
    "NChain-v0": ("chains:NChain", 1000),
    "DoubleLoop-v0": ("chains:DoubleLoop", 1000),
    "OptionStopping-v0": ("option:OptionStopping", None),
}
_STOCK_IDS = ("intersection-v0", "intersection-v2", "two-way-v0", "highway-v0", "highway-fast-v0")


def preset_files() -> dict[str, Path]:
    """Each preset's file, by name."""
    paths = Path(str(files("drive_risk.presets"))).glob("*.toml")
    return dict(sorted((path.stem, path) for path in paths))


def register_envs() -> None:
    """Register the presets, the engine's versions of the stock ids, and the papers' small tasks."""
    presets = {f"{name.title().replace('-', '')}-v0": name for name in preset_files()}
    for name, scenario in (presets | {stock: stock for stock in _STOCK_IDS}).items():
        gymnasium.register(
            f"drive_risk/{name}",
            entry_point="drive_risk.envs.gym_env:DrivingEnv",
            vector_entry_point="drive_risk.envs.gym_vector_env:DrivingVectorEnv",
            kwargs={"scenario": scenario},
        )
    # A stock id's version names its traffic, so the engine's v0 is not superseded by its v2.
    warnings.filterwarnings("ignore", r".*drive_risk/intersection-v0 is out of date", DeprecationWarning)
    gymnasium.register("drive_risk/OvertakingRoad-v0", "drive_risk.sim.overtaking_road:OvertakingRoad")
    for name, (entry_point, limit) in _TOYS.items():
        gymnasium.register(
            f"drive_risk/{name}", f"drive_risk.envs.toys.{entry_point}", max_episode_steps=limit
        )

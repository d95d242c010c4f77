"""The package's Gymnasium ids."""

import multiprocessing
from importlib.resources import files
from pathlib import Path

import gymnasium
from gymnasium.envs.registration import parse_env_id

from drive_risk.sim.roads import ROADS, STOCK_VERSIONS

# id -> (entry point under drive_risk.envs.toys, step limit)
_TOYS = {
    "RiskyGridworld-v0": ("gridworld:RiskyGridworld", 200),
    "NChain-v0": ("chains:NChain", 1000),
    "DoubleLoop-v0": ("chains:DoubleLoop", 1000),
    "OptionStopping-v0": ("option:OptionStopping", None),
}


def preset_files() -> dict[str, Path]:
    """Each preset's file, by name."""
    paths = Path(str(files("drive_risk.presets"))).glob("*.toml")
    return dict(sorted((path.stem, path) for path in paths))


def register_envs() -> None:
    """Register the presets, our versions of highway-env's ids, and the papers' small tasks."""
    for name in preset_files():
        _register_scenario(f"drive_risk/{name.title().replace('-', '')}-v0", name)
    for place, env_id in ((place, env_id) for place, ids in ROADS.items() for env_id in ids):
        namespace, name, _ = parse_env_id(env_id)
        if namespace:
            gymnasium.register(env_id, f"drive_risk.sim.roads.{place.partition(':')[0]}:{name}")
    for name, version in (
        (name, version) for name, count in STOCK_VERSIONS.items() for version in range(count)
    ):
        env_id = f"{name}-v{version}"
        _register_scenario(f"drive_risk/{env_id}", env_id)
        if version:  # other traffic, which Gymnasium must not call v0's successor
            gymnasium.spec(f"drive_risk/{env_id}").name = env_id
    for name, (entry_point, limit) in _TOYS.items():
        gymnasium.register(
            f"drive_risk/{name}", f"drive_risk.envs.toys.{entry_point}", max_episode_steps=limit
        )
    # multiprocessing pickles this table for each process that it starts, such as a SubprocVecEnv's worker.
    # Unpickling a function imports its package, and so the worker has these ids too.
    multiprocessing.current_process()._config["drive_risk"] = register_envs  # type: ignore[attr-defined]


def _register_scenario(env_id: str, scenario: str) -> None:
    single, vector = "drive_risk.envs.gym_env:DrivingEnv", "drive_risk.envs.gym_vector_env:DrivingVectorEnv"
    gymnasium.register(env_id, single, vector_entry_point=vector, kwargs={"scenario": scenario})

"""The package's Gymnasium ids."""

import gymnasium

# id -> (entry point under drive_risk.envs.toys, step limit)
_TOYS = {
    "RiskyGridworld-v0": ("gridworld:RiskyGridworld", 200),
    "NChain-v0": ("chains:NChain", 1000),
    "DoubleLoop-v0": ("chains:DoubleLoop", 1000),
    "OptionStopping-v0": ("option:OptionStopping", None),
}


def register_envs() -> None:
    """Register the papers' small tasks."""
    for name, (entry_point, limit) in _TOYS.items():
        gymnasium.register(
            f"drive_risk/{name}", f"drive_risk.envs.toys.{entry_point}", max_episode_steps=limit
        )

"""What an env's observations and actions mean. Equal spaces do not show that a model can read them.

A meaning is a flat dict of plain values. Our envs put theirs on their spaces, which SB3 saves with a model.
"""

import inspect
from typing import Any

import gymnasium
import numpy as np
from highway_env.envs.common.abstract import AbstractEnv

Meaning = dict[str, Any]

_NO_OPTIONS = ("env", "args", "kwargs")
_FILLED_FROM_THE_ROAD = "features_range"  # so its resolved value differs with the number of lanes


def meaning_of(env: AbstractEnv) -> Meaning:
    """Of an unwrapped highway-env environment. Restating a default changes nothing."""
    meaning: Meaning = {"policy_frequency": env.config["policy_frequency"]}
    for part, made in (("observation", env.observation_type), ("action", env.action_type)):
        meaning[f"{part}.type"] = type(made).__name__
        for ancestor in type(made).mro()[-2::-1]:
            for name, parameter in inspect.signature(ancestor).parameters.items():
                if name not in _NO_OPTIONS:
                    value = env.config[part].get(name, parameter.default)
                    if value is None and name != _FILLED_FROM_THE_ROAD:
                        value = getattr(made, name, None)
                    meaning[f"{part}.{name}"] = plain(value)
    own = [c for c in type(env).mro() if not c.__module__.startswith(("highway_env.", "drive_risk.", "gym"))]
    meaning["class with its own step"] = next((c.__name__ for c in own if "step" in vars(c)), None)
    return meaning


def with_view(meaning: Meaning, scale: np.ndarray) -> Meaning:
    """`meaning`, with a preset's view in place of highway-env's observation."""
    kept = {key: value for key, value in meaning.items() if not key.startswith("observation.")}
    return {"observation.type": "view", "observation.scale": scale.tolist()} | kept


def mark(meaning: Meaning, *spaces: gymnasium.Space) -> None:
    for space in spaces:
        vars(space)["meaning"] = meaning


def marked(holder: Any) -> Meaning | None:
    """The meaning on the spaces of an env or a model. A wrapper may have replaced either space."""
    spaces = (getattr(holder, name, None) for name in ("action_space", "observation_space"))
    return next((vars(space)["meaning"] for space in spaces if hasattr(space, "meaning")), None)


def first_difference(trained: Meaning, given: Meaning) -> tuple[str, Any, Any] | None:
    """A key that both have with different values, and those values."""
    return next(((key, was, given[key]) for key, was in trained.items() if given.get(key, was) != was), None)


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, str | int | float | None) else type(value).__name__

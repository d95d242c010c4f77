"""Whether a model can drive an env: the same spaces, the same meaning, and the statistics that it needs."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecNormalize

from drive_risk.envs.meaning import Meaning, first_difference
from drive_risk.errors import InputError

LOAD_WRAPPED = "if it was trained under wrappers, load it with `env=` wrapped alike, or pass such an env"


def check_meaning(trained: Meaning | None, given: Meaning | None, name: str, who: str = "the model") -> None:
    """Refuse the env `name` if its observations or actions mean something else than in training."""
    if trained and given and (difference := first_difference(trained, given)):
        key, was, now = difference
        raise InputError(
            f"{who} was trained with {key} = {was}, but {name} has {now}, so it would be misread; "
            "evaluate on the scenario and the config of its training"
        )


def check_actions(trained: Any, given: Any, name: str, hint: str = "") -> None:
    actions = getattr(trained, "action_space", given.action_space)
    if actions != given.action_space:
        raise InputError(f"the model acts in {actions}, but {name} takes {given.action_space}{hint}")


def check_spaces(trained: Any, given: Any, name: str, hint: str = "") -> None:
    """Compare the `action_space` and `observation_space` of both, as far as `trained` has them."""
    check_actions(trained, given, name, hint)
    taken, shown = (
        _shape(getattr(trained, "observation_space", given.observation_space)),
        given.observation_space,
    )
    if taken not in (_shape(shown), _shape(shown, transposed=True)):
        raise InputError(
            f"the model takes observations of shape {taken}, but {name} gives {_shape(shown)}{hint}"
        )


def was_normalised(model: Any) -> bool | None:
    """Whether VecNormalize scaled the model's observations in training; None if the model cannot tell.

    A model keeps an observation that it saw, and a raw one: an off-policy model always, and any other only
    under VecNormalize. A table of vehicles starts with the ego's presence, a 1 that normalising removes.
    """
    raw, seen = getattr(model, "_last_original_obs", None), getattr(model, "_last_obs", None)
    if raw is None:
        return False
    if isinstance(raw, np.ndarray) and isinstance(seen, np.ndarray):
        if seen.dtype.kind != "f":
            return False
        if raw.ndim > 1 and (raw.reshape(len(raw), -1)[:, 0] == 1).all():
            return not (seen == 1).any()
    return None if isinstance(model, OffPolicyAlgorithm) else True


def has_statistics(layer: Any) -> bool:
    """Whether `layer` is a VecNormalize that has learned all that it needs."""
    if not isinstance(layer, VecNormalize):
        return False
    learned: Any = layer.obs_rms if layer.norm_obs else {}
    return all(part.count > 1 for part in (learned.values() if isinstance(learned, dict) else [learned]))


def check_statistics(model: Any, layers: Sequence[Any], own: Sequence[Any] = ()) -> None:
    """Refuse VecEnv wrappers without statistics, if the model or its `own` wrappers show the need."""
    needed = was_normalised(model) or any(has_statistics(layer) and layer.norm_obs for layer in own)
    if needed and not any(map(has_statistics, layers)):
        raise InputError(
            "the model was trained under VecNormalize; load it with `env=VecNormalize.load(statistics, env)`"
        )


def check_unwrapped(model: Any, meaning: Meaning | None) -> None:
    """Refuse a model without an env whose last observation cannot have come from a bare table of vehicles."""
    seen, meaning = getattr(model, "_last_obs", None), meaning or {}
    first = "presence" if "observation.scale" in meaning else (meaning.get("observation.features") or [""])[0]
    is_table = first == "presence" and isinstance(seen, np.ndarray) and seen.ndim == 3
    if is_table and (seen[:, 0, 0] != 1).any():  # type: ignore[index]
        raise InputError(f"the model was trained on other observations than these; {LOAD_WRAPPED}")


def _shape(space: gym.Space, transposed: bool = False) -> Any:
    """`predict` itself turns an image's channels to the front."""
    if isinstance(space, gym.spaces.Dict):
        return {key: _shape(part, transposed) for key, part in space.items()}
    shape: Any = space.shape
    return (shape[2], *shape[:2]) if transposed and is_image_space(space) else shape

"""Open an SB3 zip that `train` did not write. That unpickles, so it takes the user's word."""

import logging
import pickle
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from drive_risk.envs.scenario import Scenario
from drive_risk.envs.vec_env import make_vec_env
from drive_risk.errors import InputError
from drive_risk.runs.catalogue import OWN_AGENTS, agent_class
from drive_risk.runs.models import check_device
from drive_risk.runs.sources import Opening

# Where SB3's examples and callbacks, SafetyEvalCallback and rl_zoo3 leave VecNormalize's statistics.
STATISTICS = ("*vec*normalize*.pkl", "*/vecnormalize.pkl")


def open_zip(path: Path, scenario: Scenario, opening: Opening) -> BaseAlgorithm:
    """The model, with an env of `scenario` under the VecNormalize and VecFrameStack of its training."""
    if not opening.trust_pickle:
        raise InputError(
            f"{path} is not in a run folder, and opening an SB3 zip can run any code; "
            "if you trust its author, pass --trust-pickle"
        )
    check_device(opening.device)
    try:
        data = load_from_zip_file(path, device="cpu")[0] or {}
        model = _algorithm(data).load(path, device=opening.device)
    except InputError:
        raise
    except Exception as error:  # unpickling runs other people's code, which can raise anything
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} cannot be opened as an SB3 model: {type(error).__name__}: {cause}"
        ) from error

    statistics = opening.vec_normalize or _statistics_beside(path, model)
    env = _wrapped(make_vec_env(scenario, n_threads=1), model, statistics, opening.frame_stack)
    if env.observation_space.shape != model.observation_space.shape:
        raise InputError(
            f"{path} takes observations of shape {model.observation_space.shape}, but {scenario.name} gives "
            f"{env.observation_space.shape}; check the scenario's observation, and --frame-stack"
        )
    model.env = env
    return model


def _algorithm(data: dict[str, Any]) -> Any:
    """A zip names no algorithm. Of those with its policy, take the one whose attributes are nearest."""
    policy = data["policy_class"]
    libraries = ["stable_baselines3"]
    if any(base.__module__.startswith("sb3_contrib") for base in policy.__mro__):
        libraries.append("sb3_contrib")
    exported = [value for library in libraries for value in vars(import_module(library)).values()]
    known = [value for value in exported if isinstance(value, type) and issubclass(value, BaseAlgorithm)]
    known += [agent_class(name) for name in OWN_AGENTS]

    def distance(algorithm: Any) -> int:
        blank = algorithm(policy=policy, env=None, _init_setup_model=False)
        return len(vars(blank).keys() ^ data.keys())

    for base in policy.__mro__:
        if fitting := [algorithm for algorithm in known if base in algorithm.policy_aliases.values()]:
            return min(fitting, key=distance)
    raise InputError(
        f"no known algorithm has the policy {policy.__name__}; use drive_risk.evaluate in Python"
    )


def _statistics_beside(path: Path, model: BaseAlgorithm) -> Path | None:
    normalised = _was_normalised(model)
    found = sorted(match for pattern in STATISTICS for match in path.parent.glob(pattern))
    if normalised is False or (normalised is None and not found):
        return None
    if len(found) != 1:
        raise InputError(f"{path} needs its VecNormalize statistics; name their file with --vec-normalize")
    logging.getLogger("drive_risk").warning("drive_risk: normalising %s with %s", path, found[0])
    return found[0]


def _was_normalised(model: BaseAlgorithm) -> bool | None:
    """Whether the model trained under VecNormalize, or None if its file cannot tell.

    An on-policy model saves a raw observation only then. An off-policy one always does, but the exact ones
    that mark a car's presence are missing from the observation that it saw.
    """
    raw, seen = model._last_original_obs, model._last_obs
    if raw is None or not isinstance(model, OffPolicyAlgorithm):
        return raw is not None
    if isinstance(raw, np.ndarray) and isinstance(seen, np.ndarray) and (raw == 1).any():
        return not (seen == 1).any()
    return None


def _wrapped(env: VecEnv, model: BaseAlgorithm, statistics: Path | None, frames: int | None) -> VecEnv:
    """The shape of the statistics tells whether frames were stacked before normalising or after."""
    normalizer = None if statistics is None else _read_statistics(statistics)
    bare = env.observation_space.shape
    stack = frames if model.observation_space.shape != bare else None
    if stack and (normalizer is None or normalizer.observation_space.shape != bare):
        env, stack = VecFrameStack(env, stack), None
    if normalizer is not None:
        if normalizer.observation_space.shape != env.observation_space.shape:
            shapes = f"{normalizer.observation_space.shape}, not {env.observation_space.shape}"
            raise InputError(f"{statistics} is for observations of shape {shapes}; check --frame-stack")
        normalizer.set_venv(env)
        env = normalizer
    if stack:
        env = VecFrameStack(env, stack)
    space: Any = env.observation_space
    return (
        VecTransposeImage(env) if is_image_space(space) and not is_image_space_channels_first(space) else env
    )


def _read_statistics(path: Path) -> VecNormalize:
    try:
        normalizer = pickle.loads(path.read_bytes())
    except Exception as error:  # as for the model
        raise InputError(f"cannot read VecNormalize statistics from {path}: {error}") from error
    if not isinstance(normalizer, VecNormalize):
        raise InputError(f"{path} holds a {type(normalizer).__name__}, not VecNormalize statistics")
    return normalizer

"""Open an SB3 zip that `train` did not write. That unpickles, so it takes the user's word."""

import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from importlib import import_module
from itertools import permutations
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from drive_risk.agents.stored_code import stand_ins
from drive_risk.envs.meaning import marked
from drive_risk.envs.scenario import Scenario
from drive_risk.envs.vec_env import make_vec_env
from drive_risk.errors import InputError
from drive_risk.evaluation.fit import check_actions, check_meaning, check_spaces, was_normalised
from drive_risk.runs.catalogue import OWN_AGENTS, agent_class
from drive_risk.runs.models import check_device
from drive_risk.runs.sources import Opening
from drive_risk.wrappers.static_cvar import StaticCVaR
from drive_risk.wrappers.threshold import saved_search

# Where SB3's examples and callbacks, SafetyEvalCallback and rl_zoo3 leave VecNormalize's statistics.
STATISTICS = ("*vec*normalize*.pkl", "*/vecnormalize.pkl")


def open_zip(path: Path, scenario: Scenario, opening: Opening) -> BaseAlgorithm:
    """The model, with an env of `scenario` under the VecNormalize and VecFrameStack of its training."""
    if not opening.trust:
        raise InputError(
            f"{path} is not in a run folder, and opening an SB3 zip can run any code; "
            "if you trust its author, pass --trust"
        )
    check_device(opening.device)
    try:
        constants = stand_ins(path)
        data = load_from_zip_file(path, custom_objects=constants, device="cpu")[0] or {}
        model = _algorithm(data).load(path, device=opening.device, custom_objects=constants)
    except InputError:
        raise
    except Exception as error:  # unpickling runs other people's code, which can raise anything
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} cannot be opened as an SB3 model: {type(error).__name__}: {cause}"
        ) from error

    statistics = opening.vec_normalize or _statistics_beside(path, model)
    env = make_vec_env(scenario, n_threads=1)
    check_meaning(marked(model), marked(env), scenario.name, str(path))
    check_actions(model, env, scenario.name)
    wrapped = _wrapped(env, model, statistics, opening.frame_stack)
    if wrapped is None:
        raise InputError(
            f"{path} takes observations of shape {model.observation_space.shape}, and {scenario.name} "
            f"gives {env.observation_space.shape}; check the scenario, --vec-normalize and --frame-stack"
        )
    model.env = None if wrapped is env else wrapped  # a bare env would vouch for how the model was trained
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
    normalised = was_normalised(model)
    found = sorted(match for pattern in STATISTICS for match in path.parent.glob(pattern))
    if normalised is False or (normalised is None and not found):
        return None
    if len(found) != 1:
        raise InputError(f"{path} needs its VecNormalize statistics; name their file with --vec-normalize")
    logging.getLogger("drive_risk").warning("drive_risk: normalising %s with %s", path, found[0])
    return found[0]


def _wrapped(env: VecEnv, model: BaseAlgorithm, statistics: Path | None, frames: int | None) -> VecEnv | None:
    """`env` under the wrappers, in the order in which their shapes fit, and stacked only if it must be."""
    layers: list[Callable[[VecEnv], VecEnv]] = []
    if statistics is not None:
        layers.append(partial(_normalised, statistics))
    if search := saved_search(model.action_space):
        if statistics is None:
            return StaticCVaR.eval_env_of(model, env)
        env = StaticCVaR(env, search.alpha, search.gamma)
    stacked: list[Any] = [*layers, partial(VecFrameStack, n_stack=frames or 1)]
    for order in (*permutations(layers), *permutations(stacked)):
        with suppress(AssertionError):  # how VecNormalize refuses a shape
            wrapped = reduce(lambda inner, layer: layer(inner), order, env)
            with suppress(InputError):
                check_spaces(model, wrapped, "")
                return wrapped
    return None


def _normalised(path: Path, env: VecEnv) -> VecNormalize:
    try:
        normalizer = pickle.loads(path.read_bytes())
    except Exception as error:  # as for the model
        raise InputError(f"cannot read VecNormalize statistics from {path}: {error}") from error
    if not isinstance(normalizer, VecNormalize):
        raise InputError(f"{path} holds a {type(normalizer).__name__}, not VecNormalize statistics")
    normalizer.set_venv(env)
    return normalizer

"""Turn a run's plan into an env, its wrappers and a new model."""

import warnings
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from torch import nn, optim

from drive_risk.agents.encoders import VehicleEncoder
from drive_risk.agents.soap import Soap
from drive_risk.envs.vec_env import make_vec_env
from drive_risk.errors import InputError, unknown_name
from drive_risk.evaluation.model_driver import takes_masks
from drive_risk.runs.catalogue import agent_class
from drive_risk.runs.plan import Plan
from drive_risk.runs.recipes import Recipe
from drive_risk.wrappers.available_actions import AvailableActions
from drive_risk.wrappers.collision_budget import CollisionBudget
from drive_risk.wrappers.driving_state import DrivingState
from drive_risk.wrappers.static_cvar import StaticCVaR

# The keys of `policy_kwargs` that take a class, which a recipe gives by its name.
CLASSES = {
    "activation_fn": (nn.ELU, nn.GELU, nn.LeakyReLU, nn.ReLU, nn.SiLU, nn.Tanh),
    "optimizer_class": (optim.Adam, optim.AdamW, optim.RMSprop, Soap),
}
DEFAULT_GAMMA = 0.99  # of SB3's algorithms and ours
STEPS_PER_PATIENCE = 100  # episodes last about ten steps, and the budget should settle in a tenth of a run
LEAST_PATIENCE = 100  # episodes


def build(
    plan: Plan,
    *,
    seed: int | None = None,
    device: str = "auto",
    backend: str = "auto",
    n_threads: int | None = 1,
) -> BaseAlgorithm:
    """An untrained model on its wrapped env. Whatever its constructor refuses is an `InputError`."""
    run, recipe, algorithm = plan.run, plan.recipe, agent_class(plan.run.agent)
    check_device(device)
    env: VecEnv = make_vec_env(plan.training_scenario, recipe.n_envs, backend=backend, n_threads=n_threads)
    try:
        env = _wrapped(AvailableActions(env) if takes_masks(algorithm) else env, recipe)
        with warnings.catch_warnings():
            # SB3 compares the whole buffer with the free memory, though only the part in use takes any.
            warnings.filterwarnings("ignore", "This system does not have apparently enough memory")
            arguments = getattr(algorithm, "recipe_arguments", {}) | _arguments(recipe)
            return algorithm(_policy(env.observation_space), env, seed=seed, device=device, **arguments)
    except (AssertionError, MemoryError, RuntimeError, TypeError, ValueError) as error:
        env.close()
        if isinstance(error, InputError):
            raise
        cause = " ".join(str(error).split())
        if "as action spaces" in cause:  # SB3's words
            cause = (
                f"it takes no actions from {env.action_space}; a scenario's [config] sets the action type, "
                "as in the presets highway and highway-continuous"
            )
        raise InputError(f"cannot build {run.agent} for {run.scenario.name}: {cause}") from error


def wrappers(model: BaseAlgorithm) -> Iterator[VecEnvWrapper]:
    """The wrappers around a model's env, from the outermost in."""
    env = model.get_env()
    while isinstance(env, VecEnvWrapper):
        yield env
        env = env.venv


def check_device(device: str) -> None:
    """Refuse a device that torch cannot use; SB3 would fall back to the CPU in silence."""
    try:
        torch.zeros(1, device="cpu" if device == "auto" else device).item()
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f"cannot use the device {device!r} here; try cpu or auto") from error


def _wrapped(env: VecEnv, recipe: Recipe) -> VecEnv:
    if recipe.collision_budget is not None:
        env = CollisionBudget(
            env, recipe.collision_budget, max(LEAST_PATIENCE, recipe.steps // STEPS_PER_PATIENCE)
        )
    if recipe.driving_state:
        env = DrivingState(env)
    if recipe.static_cvar is not None:
        if recipe.driving_state:
            raise InputError(
                "static_cvar adds a continuous threshold, which a table of driving states cannot hold"
            )
        env = StaticCVaR(env, recipe.static_cvar, recipe.arguments.get("gamma", DEFAULT_GAMMA))
    return env


def _policy(space: spaces.Space) -> str:
    if isinstance(space, spaces.Dict):
        return "MultiInputPolicy"
    return "CnnPolicy" if is_image_space(space) else "MlpPolicy"


def _arguments(recipe: Recipe) -> dict[str, Any]:
    arguments = deepcopy(recipe.arguments)
    if isinstance(arguments.get("learning_rate"), tuple):
        start, end = arguments["learning_rate"]
        arguments["learning_rate"] = LinearSchedule(start, end, 1.0)
    for key, classes in CLASSES.items():
        if (name := arguments.get("policy_kwargs", {}).get(key)) is not None:
            known = {found.__name__: found for found in classes}
            if name not in list(known):
                raise unknown_name(key, name, known)
            arguments["policy_kwargs"][key] = known[name]
    if recipe.encoder is not None:
        encoder = {
            "features_extractor_class": VehicleEncoder,
            "features_extractor_kwargs": recipe.encoder_kwargs,
        }
        arguments["policy_kwargs"] = arguments.get("policy_kwargs", {}) | encoder
    return arguments

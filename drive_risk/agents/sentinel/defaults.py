"""Sentinel's defaults: one set for tables of vehicles, one for hindsight replay, and one for the rest."""

import math
from copy import deepcopy
from typing import Any

from gymnasium import spaces
from highway_env.envs.common.observation import KinematicObservation
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, unwrap_vec_wrapper
from torch import nn

from drive_risk.agents.encoders import RescalingEncoder, VehicleEncoder
from drive_risk.agents.soap import Soap
from drive_risk.envs.meaning import marked
from drive_risk.wrappers.parking import road_config

NAMES = ("auto", "driving", "goals", "general")
# Stored runs and users' recipes leave some of these out, so none of them may ever change.
GENERAL: dict[str, Any] = {
    "learning_rate": 1e-3,
    "gamma": 0.99,
    "aleatory_risk": "cvar:0.25",
    "epistemic_risk": "cvar:0.25",
    "optimistic_fraction": 0.0,
    "neutral_fraction": 0.4,
    "n_atoms": 51,
    "n_steps": 1,
    "mask_probability": 0.5,
    "transitions_per_update": 8.0,
    "batch_size": 128,
    "exploration_fraction": 0.25,
}
DRIVING: dict[str, Any] = {
    "aleatory_risk": "cvar:0.5",
    "epistemic_risk": "cvar:0.5",
    "optimistic_fraction": 0.3,
    "neutral_fraction": 0.95,
    "n_atoms": 15,
    "n_steps": 3,
    "mask_probability": 0.8,
    "exploration_fraction": 0.1,
}
# Goals differ by a step or two of return, which many atoms take far longer to learn. HER has no masks.
GOALS: dict[str, Any] = GENERAL | {"n_atoms": 9, "mask_probability": 1.0, "learning_rate": 3e-3}
UPDATES_PER_TARGET_SYNC = {"general": 100, "goals": 100, "driving": 25}
DISCOUNT_PER_SECOND = 0.95
SOAP_RATE, ADAM_RATE, LAST_RATE = 0.012, 0.003, 2e-5
UPDATES_PER_RUN = 4_000
NETWORK = {"net_arch": [128, 64], "shared_layers": 1, "activation_fn": nn.SiLU}
ENCODER: dict[str, Any] = {"widths": (48, 48, 64), "zoom": 4, "smooth": True}
UNITS = {"x": 200.0, "y": 12.0, "vx": 80.0, "vy": 80.0}  # as highway-env normalises a road of three lanes


def fitting_defaults(model: Any) -> str:
    """The name of the set that "auto" stands for."""
    if issubclass(model.replay_buffer_class or object, HerReplayBuffer):
        return "goals"
    return "driving" if shows_vehicles(model.env) else "general"


def with_soap(policy: dict[str, Any]) -> dict[str, Any]:
    """`policy_kwargs` with SOAP, unless they choose an optimiser or have arguments for Adam."""
    return policy if "optimizer_kwargs" in policy else {"optimizer_class": Soap} | policy


def shows_vehicles(env: VecEnv | None) -> bool:
    """Whether `env` shows a preset's view or highway-env's Kinematics, perhaps stacked or normalised."""
    if env is None or not isinstance(space := env.observation_space, spaces.Box):
        return False
    if len(space.shape) not in (2, 3) or space.shape[-2] < 2:
        return False
    if _is_view(env):
        return True
    seen = (road_config(env) or {}).get("observation", {})
    is_table = seen.get("type") in ("Kinematics", "ExitObservation")
    return is_table and space.shape[-2] == seen.get("vehicles_count", 5)


def driving_policy(model: Any) -> dict[str, Any]:
    """The model's own `policy_kwargs`, and the driving defaults wherever they fit beside those."""
    policy = with_soap(deepcopy(NETWORK) | model.policy_kwargs)
    if "features_extractor_class" not in policy and model.policy_class.default_extractor is FlattenExtractor:
        single = _frame_width(model)
        frames, spare = divmod(model.observation_space.shape[-1], single)
        # A threshold that is added after the frames makes the row one piece.
        encoder = ENCODER | {"n_stack": 1 if spare or model.objective == "static" else frames}
        normalizer, units = model.get_vec_normalize_env(), _units(model.env, single) * frames
        policy["features_extractor_class"] = VehicleEncoder
        if units or (normalizer and normalizer.norm_obs):
            policy["features_extractor_class"], encoder["units"] = RescalingEncoder, units
        policy["features_extractor_kwargs"] = encoder | (policy.get("features_extractor_kwargs") or {})
    return policy


def driving_settings(model: Any) -> dict[str, Any]:
    """The other driving defaults, for the model's env and optimiser."""
    first_rate = SOAP_RATE if model.policy_kwargs.get("optimizer_class") is Soap else ADAM_RATE
    frequency = (road_config(model.env) or {}).get("policy_frequency", 1)
    settings = DRIVING | {
        "learning_rate": LinearSchedule(first_rate, LAST_RATE, 1.0),
        "gamma": DISCOUNT_PER_SECOND ** (1 / frequency),
    }
    if model.target_aleatory_risk or model.target_epistemic_risk:  # which act only after the neutral phase
        settings["neutral_fraction"] = GENERAL["neutral_fraction"]
    return settings


def scaled_settings(model: Any, total_timesteps: int) -> dict[str, Any]:
    """The defaults that follow the number of envs and the length of the run."""
    fitting = min(max(total_timesteps / UPDATES_PER_RUN, 8), 128)
    stride, n_envs = model.transitions_per_update or 2 ** round(math.log2(fitting)), model.n_envs
    steps = model.train_freq or max(round(stride / n_envs), 1)
    collected = n_envs * (steps if isinstance(steps, int) else steps[0])
    return {
        "transitions_per_update": stride,
        "batch_size": min(max(round(8 * stride), 128), 256),
        "learning_starts": max(100, 4 * n_envs),
        "train_freq": steps,
        "gradient_steps": max(round(collected / stride), 1),
        "target_update_interval": max(round(UPDATES_PER_TARGET_SYNC[model.defaults] * stride), n_envs),
    }


def _frame_width(model: Any) -> int:
    """The columns of one frame, of which a `VecFrameStack` lays several side by side."""
    stack: Any = unwrap_vec_wrapper(model.env, VecFrameStack)
    return (stack.venv if stack else model).observation_space.shape[-1]


def _is_view(env: VecEnv) -> bool:
    return (marked(env) or {}).get("observation.type") == "view"


def _units(env: VecEnv, columns: int) -> list[float]:
    """The size of each column of a Kinematics table that is in metres, and nothing for any other."""
    seen = (road_config(env) or {}).get("observation", {})
    if _is_view(env) or seen.get("normalize", True):
        return []
    ranges = seen.get("features_range") or {}
    sizes = UNITS | {name: float(max(map(abs, ends))) for name, ends in ranges.items()}
    names = [*(seen.get("features") or KinematicObservation.FEATURES), *[""] * columns]
    return [sizes.get(name, 1.0) for name in names[:columns]]

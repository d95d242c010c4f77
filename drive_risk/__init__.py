"""Risk-sensitive reinforcement learning for autonomous driving.

Importing the package registers its Gymnasium ids. Each public name loads its module on first use.
"""

from importlib import import_module
from typing import Any

from drive_risk.envs.registration import register_envs

__version__ = "0.1.0"

_HOMES = {
    "make_env": "envs.gym_env",
    "make_vec_env": "envs.vec_env",
    "evaluate": "evaluation",
    "Evaluation": "evaluation",
    "Estimate": "evaluation",
    "compare": "evaluation",
    "calibrate": "evaluation",
    "load": "experiments",
    "Sentinel": "agents.sentinel",
    "CARL": "agents.carl",
    "ERSBI": "agents.ersbi",
    "BBI": "agents.bbi",
    "ERSPG": "agents.erspg",
    "VehicleEncoder": "agents.encoders",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


register_envs()

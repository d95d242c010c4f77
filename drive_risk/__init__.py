"""Risk-sensitive reinforcement learning for autonomous driving.

Importing the package registers its Gymnasium ids. Each public name loads its module on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from drive_risk.envs.registration import register_envs

if TYPE_CHECKING:
    from drive_risk.agents.bbi import BBI as BBI
    from drive_risk.agents.carl import CARL as CARL
    from drive_risk.agents.encoders import VehicleEncoder as VehicleEncoder
    from drive_risk.agents.ersbi import ERSBI as ERSBI
    from drive_risk.agents.erspg import ERSPG as ERSPG
    from drive_risk.agents.sentinel import Sentinel as Sentinel
    from drive_risk.envs.gym_env import make_env as make_env
    from drive_risk.envs.vec_env import make_vec_env as make_vec_env
    from drive_risk.evaluation import Estimate as Estimate
    from drive_risk.evaluation import Evaluation as Evaluation
    from drive_risk.evaluation import calibrate as calibrate
    from drive_risk.evaluation import compare as compare
    from drive_risk.evaluation import evaluate as evaluate
    from drive_risk.experiments.explanation import explain as explain
    from drive_risk.experiments.sweeps import sweep as sweep
    from drive_risk.runs.checkpoints import load as load
    from drive_risk.runs.train import train as train
    from drive_risk.shield import Shield as Shield
    from drive_risk.shield import VecShield as VecShield
    from drive_risk.shield import shielded as shielded

__version__ = "0.3.0"

_HOMES = {
    "make_env": "envs.gym_env",
    "make_vec_env": "envs.vec_env",
    "evaluate": "evaluation",
    "Evaluation": "evaluation",
    "Estimate": "evaluation",
    "compare": "evaluation",
    "calibrate": "evaluation",
    "sweep": "experiments.sweeps",
    "explain": "experiments.explanation",
    "train": "runs.train",
    "load": "runs.checkpoints",
    "Shield": "shield",
    "VecShield": "shield",
    "shielded": "shield",
    "Sentinel": "agents.sentinel",
    "CARL": "agents.carl",
    "ERSBI": "agents.ersbi",
    "BBI": "agents.bbi",
    "ERSPG": "agents.erspg",
    "VehicleEncoder": "agents.encoders",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:  # to a type checker, a __getattr__ would make every misspelt name valid

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})


register_envs()

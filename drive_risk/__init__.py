"""Risk-sensitive reinforcement learning for autonomous driving.

Importing the package registers its Gymnasium ids. Each public name loads its module on first use.
"""

from drive_risk.envs.registration import register_envs
lazy from drive_risk.agents.bbi import BBI
lazy from drive_risk.agents.carl import CARL
lazy from drive_risk.agents.encoders import VehicleEncoder
lazy from drive_risk.agents.ersbi import ERSBI
lazy from drive_risk.agents.erspg import ERSPG
lazy from drive_risk.agents.sentinel import Sentinel
lazy from drive_risk.envs.gym_env import make_env
lazy from drive_risk.envs.vec_env import make_vec_env
lazy from drive_risk.evaluation import Estimate, Evaluation, calibrate, compare, evaluate
lazy from drive_risk.experiments.explanation import explain
lazy from drive_risk.experiments.sweeps import sweep
lazy from drive_risk.runs.checkpoints import load
lazy from drive_risk.runs.train import train
lazy from drive_risk.shield import Shield, VecShield, shielded

__version__ = "0.3.0"
__all__ = [
    "BBI",
    "CARL",
    "ERSBI",
    "ERSPG",
    "Estimate",
    "Evaluation",
    "Sentinel",
    "Shield",
    "VecShield",
    "VehicleEncoder",
    "calibrate",
    "compare",
    "evaluate",
    "explain",
    "load",
    "make_env",
    "make_vec_env",
    "shielded",
    "sweep",
    "train",
]

register_envs()

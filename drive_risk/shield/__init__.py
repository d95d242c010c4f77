"""Keep any policy from crashing, at run time."""

from drive_risk.shield.guardian import Guardian
from drive_risk.shield.policy import shielded
from drive_risk.shield.training import train_guardian
from drive_risk.shield.wrappers import Shield, VecShield

__all__ = ["Guardian", "Shield", "VecShield", "shielded", "train_guardian"]

"""Wrappers that add risk sensitivity or safety records to any env."""

from drive_risk.wrappers.action_slip import ActionSlip
from drive_risk.wrappers.available_actions import AvailableActions
from drive_risk.wrappers.collision_budget import CollisionBudget
from drive_risk.wrappers.driving_state import DrivingState
from drive_risk.wrappers.parking import Parked
from drive_risk.wrappers.safety_monitor import SafetyMonitor
from drive_risk.wrappers.static_cvar import StaticCVaR

__all__ = [
    "ActionSlip",
    "AvailableActions",
    "CollisionBudget",
    "DrivingState",
    "Parked",
    "SafetyMonitor",
    "StaticCVaR",
]

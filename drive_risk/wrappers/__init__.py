"""Wrappers that add risk sensitivity or safety records to any env."""

from typing import TYPE_CHECKING

from drive_risk.lazy import lazy_names

if TYPE_CHECKING:
    from drive_risk.wrappers.action_slip import ActionSlip as ActionSlip
    from drive_risk.wrappers.collision_budget import CollisionBudget as CollisionBudget
    from drive_risk.wrappers.driving_state import DrivingState as DrivingState
    from drive_risk.wrappers.safety_monitor import SafetyMonitor as SafetyMonitor
    from drive_risk.wrappers.static_cvar import StaticCVaR as StaticCVaR

_HOMES = {
    "SafetyMonitor": "safety_monitor",
    "ActionSlip": "action_slip",
    "StaticCVaR": "static_cvar",
    "CollisionBudget": "collision_budget",
    "DrivingState": "driving_state",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:  # to a type checker, a __getattr__ would make every misspelt name valid
    __getattr__, __dir__ = lazy_names(__name__, _HOMES)

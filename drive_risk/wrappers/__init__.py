"""Wrappers that add risk sensitivity or safety records to any env."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

"""Wrappers that add risk sensitivity or safety records to any env."""

from importlib import import_module
from typing import Any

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

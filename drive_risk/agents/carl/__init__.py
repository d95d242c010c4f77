"""CARL: PPO against an antagonist that bends the odds within a budget."""

from drive_risk.agents.carl.carl import CARL

__all__ = ["CARL"]

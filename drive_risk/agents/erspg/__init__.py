"""Epistemic Risk-Sensitive Policy Gradient."""

from drive_risk.agents.erspg.erspg import ERSPG

__all__ = ["ERSPG"]

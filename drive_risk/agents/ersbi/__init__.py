"""Epistemic Risk-Sensitive Backwards Induction."""

from drive_risk.agents.ersbi.ersbi import ERSBI, backwards_induction

__all__ = ["ERSBI", "backwards_induction"]

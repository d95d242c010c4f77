"""Bayesian Backwards Induction."""

from drive_risk.agents.bbi.bbi import BBI
from drive_risk.agents.bbi.induction import inferential_induction

__all__ = ["BBI", "inferential_induction"]

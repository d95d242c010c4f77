"""Posteriors over worlds, and the loop of the agents that plan with them."""

from drive_risk.agents.beliefs.base import Belief, Models, Transitions
from drive_risk.agents.beliefs.discrete import DiscreteBelief, TabularModels
from drive_risk.agents.beliefs.gaussian_process import GaussianProcessBelief
from drive_risk.agents.beliefs.traffic import TrafficBelief

__all__ = [
    "Belief",
    "DiscreteBelief",
    "GaussianProcessBelief",
    "Models",
    "TabularModels",
    "TrafficBelief",
    "Transitions",
]

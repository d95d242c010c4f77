"""Risk-sensitive Bayesian games: players who are unsure of each other's types, each with its own measure."""

from drive_risk.agents.games.game import BayesianGame
from drive_risk.agents.games.junction import collision_probability, junction_game
from drive_risk.agents.games.solvers import Solution, fictitious_play, iterated_best_response, joint_gradient

__all__ = [
    "BayesianGame",
    "Solution",
    "collision_probability",
    "fictitious_play",
    "iterated_best_response",
    "joint_gradient",
    "junction_game",
]

"""Each solver on the junction game, for neutral and averse drivers.

python -m benchmarks.methods.junction_game
"""

import time

import numpy as np

from drive_risk.agents import games
from drive_risk.agents.games.junction import DELAYS

if __name__ == "__main__":
    for risk in ("mean", "entropic:-2", "cvar:0.25"):
        game = games.junction_game([risk, risk])
        for solver in (games.iterated_best_response, games.fictitious_play, games.joint_gradient):
            started = time.process_time()
            policies, exploitability = solver(game)
            delay = np.mean([game.prior.sum(1).numpy() @ policy @ DELAYS for policy in policies])
            print(
                f"{risk}, {solver.__name__}: collisions {games.collision_probability(game, policies):.2%}, "
                f"delay {delay:.2f} s, exploitability {exploitability:.1e}, "
                f"{time.process_time() - started:.1f} CPU s, policies {np.round(policies, 2).tolist()}"
            )

"""Times the hybrid backend and live objects beside plain highway-env.

    python -m benchmarks.speed.hybrid [CASE ...]

CPU time of one env on one thread, with random actions, resets and `info`.
"""

import sys
import warnings

import numpy as np

from benchmarks.fidelity.hybrid import CASES
from benchmarks.speed.engine import single, steps_per_second
from drive_risk.sim.isolation import Isolation


def speeds(name, rounds=3, seconds=0.6):
    """Steps per second of highway-env, and of one env of ours."""
    case = CASES[name]
    ours = case.ours(case.config)
    with Isolation():
        plain = single(case.plain(case.config))
        turns = [(plain, 4 * seconds), (single(ours), seconds)]
        found = np.median([[steps_per_second(*turn) for turn in turns] for _ in range(rounds)], axis=0)
    assert ours.unwrapped.backend == case.backend
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or CASES:
        plain, ours = speeds(name)
        print(f"{name}: {plain:,.1f} and {ours:,.0f} steps/s, {ours / plain:,.1f}x", flush=True)

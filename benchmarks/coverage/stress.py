"""How often the interval of `stress` holds a rate that is known, with disturbances and without.

    python -m benchmarks.coverage.stress

The driver closes in on a slow car for two steps and brakes for two, and commands get lost. The true rate sums
over all 16 sequences of lost commands, each on the same many starts.
"""

from itertools import product

import numpy as np
import torch

from drive_risk.envs.batch import Batch
from drive_risk.envs.task import COLLISION, RUNNING
from drive_risk.experiments.stress import stress

STEPS, LOST, STARTS, REPEATS, EPISODES = 4, 0.04, 65_536, 100, 2_000
FASTER, SLOWER = 3, 4
PLAIN = {"extends": "overtaking", "config": {"duration": STEPS}}
HAZARDS = PLAIN | {"disturbances": {"lost_command": LOST}}


def daring(obs):
    return np.where(obs[:, 0, -1] > 0.55, FASTER, SLOWER)


def late(obs):
    """Brakes a step later, and so needs no disturbance to crash."""
    return np.where(obs[:, 0, -1] > 0.3, FASTER, SLOWER)


def rate_under(policy, sequence):
    batch, crashes = Batch(HAZARDS, STARTS, n_threads=1), 0
    slots, obs = np.arange(STARTS), batch.reset(seeds=10**8 + np.arange(STARTS))
    for lost in sequence:
        step = batch.step(policy(obs), slots, np.full(len(slots), lost))
        crashes += (step.outcome == COLLISION).sum()
        slots, obs = slots[step.outcome == RUNNING], step.obs[step.outcome == RUNNING]
    return crashes / STARTS


if __name__ == "__main__":
    torch.set_num_threads(1)
    sequences = product((0, 1), repeat=STEPS)
    disturbed = sum(np.where(each, LOST, 1 - LOST).prod() * rate_under(daring, each) for each in sequences)
    for policy, scenario, truth in (
        (late, PLAIN, rate_under(late, [0] * STEPS)),
        (daring, HAZARDS, disturbed),
    ):
        options = {"episodes": EPISODES, "training_episodes": EPISODES // 2, "n_threads": 1}
        found = [stress(policy, scenario, seed=k * 10**4, **options).collision_rate for k in range(REPEATS)]
        covered, mean = (
            sum(rate.low <= truth <= rate.high for rate in found),
            np.mean([r.value for r in found]),
        )
        print(
            f"{policy.__name__}: true {truth:.4%}, mean {mean:.4%}, {covered} of {REPEATS} cover", flush=True
        )

"""Calibration of the traffic posterior: how often its 90% intervals hold the truth, and how wide they are.

    python benchmarks/traffic_posterior.py [SCENARIO] [--worlds 200]

Worlds are drawn from the prior. The ego is an ERSBI agent trained on the stock traffic, so it drives unlike
the egos that the likelihood was fitted on.
"""

import argparse

import numpy as np

from drive_risk import ERSBI, make_vec_env
from drive_risk.agents.beliefs import TrafficBelief, Transitions
from drive_risk.envs.batch import Batch
from drive_risk.wrappers import DrivingState

EPISODES = (1, 5, 20, 80)


def train_driver(scenario):
    env = DrivingState(make_vec_env(scenario, 256, n_threads=1))
    prior = {"transition_prior": 0.5, "reward_prior": (0, 1, 3, 0.5)}
    model = ERSBI("MlpPolicy", env, horizon=30, n_steps=40, belief_kwargs=prior, seed=10**9).learn(200_000)
    return lambda obs: model.predict(env.encode(obs), deterministic=True)[0]


def drive(batch, driver, seeds, traffic):
    """One episode in each slot -> (the slot of each step, the transitions)."""
    slots, obs, steps = np.arange(batch.n), batch.reset(seeds=seeds, traffic=traffic), []
    while len(slots):
        actions = driver(obs)
        step = batch.step(actions, slots)
        steps.append(
            (slots, obs, actions, step.reward, step.obs, step.terminated, np.full(len(slots), not steps))
        )
        slots, obs = slots[~step.terminated], step.obs[~step.terminated]
    slots, *fields = (np.concatenate(field) for field in zip(*steps, strict=True))
    return slots, Transitions(*fields)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="intersection")
    parser.add_argument("--worlds", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1_000_000)
    args = parser.parse_args()
    batch, rng = Batch(args.scenario, EPISODES[-1], n_threads=1), np.random.default_rng(args.seed)
    belief = TrafficBelief(batch.observation_space, batch.action_space, args.scenario, n_threads=1)
    prior, driver = belief.state_dict(), train_driver(args.scenario)
    truths = np.column_stack([rng.uniform(*bounds, args.worlds) for bounds in belief.ranges.values()])
    intervals = np.zeros((len(EPISODES), *truths.shape, 2))
    for world, truth in enumerate(truths):
        seeds = args.seed + world * batch.n + np.arange(batch.n)
        slots, transitions = drive(batch, driver, seeds, dict(zip(belief.ranges, truth, strict=True)))
        belief.load_state_dict(prior)
        for i, (first, last) in enumerate(zip((0, *EPISODES), EPISODES, strict=False)):
            belief.update(Transitions(*(field[(first <= slots) & (slots < last)] for field in transitions)))
            intervals[i, world] = list(belief.intervals(0.9).values())
    print(f"{args.scenario}, {args.worlds} worlds: {list(belief.ranges)}")
    for episodes, (low, high) in zip(EPISODES, np.moveaxis(intervals, -1, 1), strict=True):
        coverage = ((low <= truths) & (truths <= high)).mean(0)
        print(
            f"{episodes} episodes: coverage {coverage.round(2)}, mean width {(high - low).mean(0).round(3)}"
        )

"""Calibration of the traffic posterior: how often its 90% intervals hold the truth, and how wide they are.

    python -m benchmarks.coverage.traffic [SCENARIO] [--worlds 400]

One ERSPG agent learns with its quick recipe. After each of its rollouts, its policy of the moment also drives
as many episodes in each of many worlds from the prior, and its likelihood gives those worlds' posteriors.
"""

import argparse

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from drive_risk import ERSPG, VehicleEncoder, make_vec_env
from drive_risk.agents.beliefs import TrafficBelief, Transitions
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import load_scenario

EPISODES = (5, 20, 80)


def learner(scenario, seed):
    recipe = dict(load_scenario(scenario).recipes["erspg"]["quick"])
    encoder = {
        "features_extractor_class": VehicleEncoder,
        "features_extractor_kwargs": recipe["encoder_kwargs"],
    }
    names = (
        "beta",
        "n_models",
        "horizon",
        "n_steps",
        "gradient_steps",
        "batch_size",
        "n_epochs",
        "gae_lambda",
    )
    env = make_vec_env(scenario, 4, n_threads=1)
    model = ERSPG(
        "MlpPolicy",
        env,
        policy_kwargs=recipe["policy_kwargs"] | encoder,
        belief_kwargs={"n_threads": 1},
        seed=seed,
        **{name: recipe[name] for name in names},
    )
    env.seed(10**9 + 10**6 * seed)
    return model


class OtherWorlds(BaseCallback):
    def __init__(self, scenario, count, seed):
        super().__init__()
        self.batch, self.rng = Batch(scenario, count, n_threads=1), np.random.default_rng(seed)
        self.belief = TrafficBelief(self.batch.observation_space, self.batch.action_space, scenario)
        self.truths = {name: self.rng.uniform(*bounds, count) for name, bounds in self.belief.ranges.items()}
        self.prior, self.steps, self.episodes = self.belief.state_dict(), [], 0

    def _on_step(self):
        return self.episodes < EPISODES[-1]

    def _on_rollout_end(self):
        while self.episodes < min(self.model.belief.n_episodes, EPISODES[-1]):
            self.episodes += 1
            self.drive()
            if self.episodes in EPISODES:
                self.report()

    def drive(self):
        """One episode in each world."""
        slots, first = np.arange(self.batch.n), len(self.steps)
        obs = self.batch.reset(seeds=self.rng.integers(10**6, 10**8, len(slots)), traffic=self.truths)
        while len(slots):
            actions = self.model.predict(obs)[0]
            step = self.batch.step(actions, slots)
            starts = np.full(len(slots), len(self.steps) == first)
            self.steps.append((slots, obs, actions, step.reward, step.obs, step.terminated, starts))
            slots, obs = slots[~step.terminated], step.obs[~step.terminated]

    def report(self):
        found, truths = [], np.column_stack(list(self.truths.values()))
        slots, *fields = (np.concatenate(field) for field in zip(*self.steps, strict=True))
        for world in range(self.batch.n):
            self.belief.load_state_dict(self.model.belief.state_dict() | self.prior)
            self.belief.update(Transitions(*(field[slots == world] for field in fields)))
            found.append(list(self.belief.intervals(0.9).values()))
        low, high = np.moveaxis(found, -1, 0)
        columns = zip(((low <= truths) & (truths <= high)).mean(0), (high - low).mean(0), strict=True)
        cells = " | ".join(f"{share:.0%}, {width:.2g}" for share, width in columns)
        print(f"| {self.episodes} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="intersection")
    parser.add_argument("--worlds", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    torch.set_num_threads(1)
    worlds = OtherWorlds(given.scenario, given.worlds, given.seed)
    print(f"| Episodes | {' | '.join(worlds.truths)} |")
    learner(given.scenario, given.seed).learn(100_000, worlds)

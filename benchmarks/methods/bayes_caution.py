"""What lowering beta buys in worlds drawn from the prior, with little data and with much.

    python -m benchmarks.methods.bayes_caution ersbi|erspg [--prior light|default] [--histories N]

A history is a random walk through a world drawn from the agents' own prior. Every beta learns from the same
histories. The policy's exact value is then found in 200 worlds that could have produced that history, drawn
afresh from the posterior: over histories, these are worlds from the prior.
"""

import argparse

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.stats import bootstrap

from drive_risk import ERSBI, ERSPG
from drive_risk.agents.beliefs import DiscreteBelief, Transitions

STATES, ACTIONS, GAMMA, HORIZON = 3, 4, 0.8, 15
LITTLE, MUCH, WORLDS = 6, 20_000, 200
# The Normal-Gamma prior, and betas to suit it. The default's mean rewards have infinite variance.
PRIORS = {"light": ((0, 0.1, 10, 1), (0.0, -0.3, -1.0)), "default": ((0, 1, 1, 1), (0.0, -0.03, -0.3))}


class Spaces(gymnasium.Env):
    """The agents here learn from data that they are given, and need only the env's spaces."""

    observation_space, action_space = spaces.Discrete(STATES), spaces.Discrete(ACTIONS)


def draw_history(prior, steps, rng):
    """A random walk from state 0, and worlds that could have produced it."""
    belief = DiscreteBelief(Spaces.observation_space, Spaces.action_space, reward_prior=prior)
    world, (mean, count, shape, rate) = belief.sample(1, rng), prior
    precisions = rng.gamma(shape + 0.5, 1 / (rate + count * (world.rewards[0] - mean) ** 2 / 2))
    moves = world.transitions.toarray().reshape(STATES, ACTIONS, -1).cumsum(-1)
    states, actions = np.zeros(steps + 1, int), rng.integers(ACTIONS, size=steps)
    for time, chance in enumerate(rng.random(steps)):
        states[time + 1] = moves[states[time], actions[time]].searchsorted(chance)
    pairs = states[:-1], actions
    rewards = rng.normal(world.rewards[0][pairs], precisions[pairs] ** -0.5)
    history = Transitions(*pairs, rewards, states[1:], np.zeros(steps, bool), np.arange(steps) == 0)
    belief.update(history)
    return history, belief.sample(WORLDS, rng)


def greedy_actions(agent, prior, beta, history, seed):
    shared = {"gamma": GAMMA, "horizon": HORIZON, "belief_kwargs": {"reward_prior": prior}, "seed": seed}
    if agent == "ersbi":
        model = ERSBI("MlpPolicy", Spaces(), beta=beta, n_models=200, **shared)
    else:
        settings = {"n_models": 64, "n_episodes": 2, "gradient_steps": 30, "learning_rate": 0.15}
        model = ERSPG("MlpPolicy", Spaces(), beta=beta, policy_kwargs={"net_arch": []}, **settings, **shared)
    model.belief.update(history)
    model.train()
    return model.predict(np.arange(STATES), deterministic=True)[0]


def play(agent, prior, betas, steps, seeds):
    """The actions [betas, histories, states] and their true values [betas, histories, worlds]."""
    actions, values = (
        np.zeros((len(betas), len(seeds), STATES), int),
        np.zeros((len(betas), len(seeds), WORLDS)),
    )
    for j, seed in enumerate(seeds):
        history, worlds = draw_history(prior, steps, np.random.default_rng([seed, steps]))
        for i, beta in enumerate(betas):
            actions[i, j] = greedy_actions(agent, prior, beta, history, seed)
            values[i, j] = worlds.evaluate(np.eye(ACTIONS)[actions[i, j]], GAMMA, HORIZON)[:, 0]
    return actions, values


def tail_gain(averse, neutral):
    """The 95% interval of the rise in the 10th percentile, resampling histories."""

    def gain(rows):
        return np.percentile(averse[rows], 10) - np.percentile(neutral[rows], 10)

    rows = np.arange(len(averse))
    return bootstrap([rows], gain, n_resamples=500, method="percentile", rng=0).confidence_interval


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", choices=["ersbi", "erspg"])
    parser.add_argument("--prior", choices=PRIORS, default="light")
    parser.add_argument("--histories", type=int, default=150)
    args = parser.parse_args()
    prior, betas = PRIORS[args.prior]
    for steps, count in ((LITTLE, args.histories), (MUCH, args.histories // 5)):
        actions, values = play(args.agent, prior, betas, steps, range(1_000_000, 1_000_000 + count))
        for beta, chosen, found in zip(betas, actions, values, strict=True):
            line = f"{steps} steps, {count} histories, beta {beta}: mean {found.mean():.2f}, "
            line += f"same action as beta 0 in {(chosen == actions[0]).mean():.1%} of states"
            if steps == LITTLE:
                line += f", 10th percentile {np.percentile(found, 10):.2f}"
            if steps == LITTLE and beta:
                line += ", gain {:.2f} to {:.2f}".format(*tail_gain(found, values[0]))
            print(line, flush=True)

"""ERSBI and BBI on the papers' small tasks. Greedy policies are scored exactly, from the tasks' own tables.

python -m benchmarks.methods.bayes_toys [--seeds 5]
"""

import argparse
import time

import gymnasium
import numpy as np
from scipy.stats import wasserstein_distance

from drive_risk import BBI, ERSBI
from drive_risk.agents.beliefs import TabularModels, Transitions

STEPS = 100_000


def reward_per_step(env, actions):
    """The long-run average reward of a chain."""
    states = np.arange(len(actions))
    moves, rewards = np.zeros((len(states), len(states))), np.zeros(len(states))
    for taken, probability in ((actions, 1 - env.slip), (1 - actions, env.slip)):
        moves[states, env.successors[states, taken]] += probability
        rewards += probability * env.rewards[states, taken]
    lazy = (moves + np.eye(len(states))) / 2  # the same long-run shares, without the loops' period
    return np.linalg.matrix_power(lazy, 4096)[0] @ rewards


def success_rate(env, actions):
    """The probability of reaching FrozenLake's goal within its 100 steps."""
    values = np.zeros(len(actions))
    for _ in range(100):
        values = [
            sum(p * (reward if done else values[to]) for p, to, reward, done in env.P[state][action])
            for state, action in enumerate(actions)
        ]
    return values[0]


TASKS = {
    "drive_risk/NChain-v0": reward_per_step,
    "drive_risk/DoubleLoop-v0": reward_per_step,
    "FrozenLake-v1": success_rate,
}


def learn_tasks(seeds):
    for algorithm in (ERSBI, BBI):
        for name, score in TASKS.items():
            scores, started = [], time.process_time()
            for seed in range(seeds):
                env = gymnasium.make(name)
                model = algorithm("MlpPolicy", env, seed=seed).learn(STEPS)
                actions, _ = model.predict(np.arange(env.observation_space.n), deterministic=True)
                scores.append(score(env.unwrapped, actions))
            seconds = (time.process_time() - started) / seeds
            print(
                f"{algorithm.__name__} {name}: {np.round(scores, 3)}, {seconds:.1f} CPU s a run", flush=True
            )


def follow(policy, steps, seed):
    """Transitions of NChain under action probabilities [S, 2]."""
    env, rng, rows = gymnasium.make("drive_risk/NChain-v0"), np.random.default_rng([seed, 1]), []
    state, _ = env.reset(seed=seed)
    for step in range(steps):
        action = rng.choice(2, p=policy[state])
        following, reward, *_ = env.step(action)
        rows.append((state, action, reward, following, False, step == 0))
        state = following
    return Transitions(*map(np.array, zip(*rows, strict=True)))


def compare_posteriors(runs=20):
    """Wasserstein distance from a 2,000-world Monte Carlo posterior of the first state's value."""
    policy, env = np.tile([0.8, 0.2], (5, 1)), gymnasium.make("drive_risk/NChain-v0")
    variants = {
        "inferential induction": (BBI, {}),
        "mean-field": (BBI, {"mean_field": True}),
        "the paper's bandwidth": (BBI, {"bandwidth": 0.01}),
        "ERSBI": (ERSBI, {}),
    }
    for steps in (10, 100, 1000):
        distances = {name: [] for name in [*variants, "mean MDP"]}
        for seed in range(runs):
            data, truth = follow(policy, steps, seed), None
            for name, (algorithm, settings) in variants.items():
                model = algorithm("MlpPolicy", env, seed=seed, **settings)
                model.belief.update(data)
                if truth is None:
                    worlds = model.belief.sample(2000, np.random.default_rng([seed, 2]))
                    truth = worlds.evaluate(policy, model.gamma, model.horizon)[:, 0]
                distances[name].append(wasserstein_distance(truth, model.value_posterior(policy)[0]))
            distances["mean MDP"].append(wasserstein_distance(truth, [mean_value(model, policy)]))
        for name, found in distances.items():
            print(f"{steps} steps, {name}: {np.mean(found):.1f} +- {np.std(found, ddof=1) / runs**0.5:.1f}")


def mean_value(model, policy):
    """The first state's value in the world with the posterior's mean transitions and rewards."""
    belief = model.belief
    counts = np.zeros((*belief.visits.shape, belief.n_states + 1))
    counts.flat[belief.edges] = belief.edge_counts
    counts += belief.transition_prior * belief.prior_shares()
    world = TabularModels.from_dense(
        (counts / counts.sum(-1, keepdims=True))[None], belief.reward_posterior()[0][None], None, None
    )
    return world.evaluate(policy, model.gamma, model.horizon)[0, 0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = parser.parse_args().seeds
    compare_posteriors()
    learn_tasks(seeds)

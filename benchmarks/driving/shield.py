"""What the shield does for other people's policies, what it costs, and what it saves a learner.

python -m benchmarks.driving.shield policies intersection overtaking highway merge roundabout highway-fast-v0
python -m benchmarks.driving.shield unfamiliar
python -m benchmarks.driving.shield plain
python -m benchmarks.driving.shield learning intersection highway
python -m benchmarks.driving.shield decisions
"""

import argparse
import time
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO

from drive_risk import Shield, VecShield, VehicleEncoder, evaluate, load, make_vec_env, shielded
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.sighting import sighting_of
from drive_risk.experiments.guardians import careless_drivers
from drive_risk.runs.folder import pretrained_names
from drive_risk.shield.judge import Judge

TRAINING_SEED, FIRST_SEED = 10**9, 30_000_000
# The settings of highway-env's own DQN example, but for the number of updates.
EXAMPLE = {
    "learning_rate": 5e-4,
    "buffer_size": 15_000,
    "learning_starts": 200,
    "batch_size": 32,
    "gamma": 0.8,
}
EXAMPLE |= {"target_update_interval": 50, "policy_kwargs": {"net_arch": [256, 256]}}
BATCHED = {"n_steps": 64, "batch_size": 512, "n_epochs": 5, "gamma": 0.9, "learning_rate": 1e-3}
# From the preset's PPO recipe, for the intersection.
PATIENT = {
    "gamma": 0.99,
    "gae_lambda": 0.6,
    "normalize_advantage": False,
    "ent_coef": 0.02,
    "learning_rate": 4e-3,
}
# name -> algorithm, its arguments, envs, steps, and whether a crash costs nothing
STOCK = {
    "ppo": (PPO, {}, 4, 16_384, False),
    "dqn": (DQN, EXAMPLE, 1, 20_000, False),
    "bold": (PPO, BATCHED, 64, 200_000, True),
}
UNFAMILIAR = [
    ("overtaking", {"traffic": {"speed": 0.5}}),
    ("overtaking", {"traffic": {"speed": 1.6}}),
    ("intersection", {"traffic": {"speed": 1.7}}),
    ("highway", {"traffic": {"arrival_rate": 2}}),
]


def stock_model(scenario, name, folder):
    algorithm, arguments, n_envs, steps, fearless = STOCK[name]
    path = folder / f"{scenario}-{name}.zip"
    if not path.exists():
        task = load_scenario(scenario)
        if fearless:
            task = (
                load_scenario(scenario, {"collision_reward": 0})
                if task.stock
                else load_scenario({"extends": scenario, "reward": {"collision": 0.0}})
            )
        algorithm("MlpPolicy", make_vec_env(task, n_envs, TRAINING_SEED), seed=0, **arguments).learn(
            steps
        ).save(path)
    return algorithm.load(path)


def timed(policy, scenario, episodes):
    start = time.process_time()
    result = evaluate(policy, scenario, episodes=episodes, seed=FIRST_SEED, n_threads=1)
    return result, time.process_time() - start


def cells(result):
    return f"{result.collision_rate:%} | {result.success_rate.value:.1%} | {result.mean_speed.value:.1f}"


def policies(options):
    for scenario in options.scenarios:
        drivers = careless_drivers(Batch(scenario, 1).action_names)
        for name in () if options.careless else STOCK:
            drivers[name] = stock_model(scenario, name, options.folder)
        if (own := scenario.removesuffix("-fast")) in pretrained_names():
            drivers = {"pretrained": load(f"pretrained:{own}")} | (drivers if own == scenario else {})
        timed(shielded(next(iter(drivers.values()))), scenario, 10)
        for name, driver in drivers.items():
            (before, plain), (after, guarded) = (
                timed(p, scenario, options.episodes) for p in (driver, shielded(driver))
            )
            figures = (
                f"{cells(before)} | {cells(after)} | {after.override_rate.value:.1%} | {guarded / plain:.0f}"
            )
            print(f"| `{scenario}` | {name} | {figures} |", flush=True)


def unfamiliar(options):
    """Flat out: without a shield, with the guardian alone, and with its look-ahead too."""
    for base, changes in UNFAMILIAR:
        scenario = {"extends": base} | changes
        driver = careless_drivers(Batch(base, 1).action_names)["flat out"]
        results = [timed(policy, scenario, options.episodes)[0] for policy in (driver, shielded(driver))]
        with mock.patch.object(Judge, "_look_ahead", lambda *_: False):
            results.insert(1, timed(shielded(driver), scenario, options.episodes)[0])
        print(f"| `{base}` | {changes} | {' | '.join(map(cells, results))} |", flush=True)


def plain(options):
    """The same seeds around plain highway-env and on the engine."""
    name, driver = "highway-fast-v0", stock_model("highway-fast-v0", "dqn", options.folder)
    theirs, ours = (
        evaluate(driver, Shield(gymnasium.make(name)), episodes=300, seed=FIRST_SEED),
        timed(shielded(driver), name, 300)[0],
    )
    columns = ["outcome", "length", "overridden"]
    same = (theirs.episodes[columns] == ours.episodes[columns]).all(axis=1).sum()
    print(
        f"highway-env {cells(theirs)}; engine {cells(ours)}; {same} of 300 with the same {', '.join(columns)}"
    )


def learning(options):
    encoder = {"features_extractor_class": VehicleEncoder, "features_extractor_kwargs": {"widths": [32, 32]}}
    for scenario in options.scenarios:
        for name, algorithm, wrap in (
            ("PPO", PPO, lambda env: env),
            ("PPO behind it", PPO, lambda env: VecShield(env, penalty=0.05)),
            ("MaskablePPO inside it", MaskablePPO, VecShield),
        ):
            env, outcomes = (
                wrap(make_vec_env(scenario, 128, TRAINING_SEED + 10**6 * options.seed, n_threads=1)),
                [],
            )

            def count(given, _, outcomes=outcomes):
                outcomes.extend(info["outcome"] for info in given["infos"] if "outcome" in info)
                return True

            arguments = BATCHED | {"n_steps": 32, "gamma": 0.95, "gae_lambda": 0.8, "learning_rate": 2e-3}
            arguments |= PATIENT if scenario == "intersection" else {}
            model = algorithm("MlpPolicy", env, policy_kwargs=encoder, seed=options.seed, **arguments)
            result = timed(model.learn(options.steps, count), scenario, options.episodes)[0]
            crashes = f"{outcomes.count('collision'):,} of {len(outcomes):,}"
            print(
                f"| `{scenario}` | {name} | {crashes} | {cells(result)} | {result.mean_return.value:.2f} |",
                flush=True,
            )


def decisions(options):
    """Milliseconds of one decision and of one plain step, under random actions."""
    for name in ("highway-v0", "highway-fast-v0", "intersection-v0", "merge-v0", "roundabout-v0"):
        env, rng, spent = Shield(gymnasium.make(name)), np.random.default_rng(0), []
        env.reset(seed=0)
        for _ in range(40 if name == "highway-v0" else 200):
            start = time.process_time()
            action = env.guard.decide(
                sighting_of(env.unwrapped), rng.integers(env.action_space.n, size=1)
            ).item()
            decided = time.process_time()
            ended = any(env.env.step(action)[2:4])
            spent.append((decided - start, time.process_time() - decided))
            if ended:
                env.reset()
        decision, step = 1e3 * np.mean(spent[5:], 0)
        print(f"| `{name}` | {decision:.2f} | {step:.1f} | {decision / step:.2f} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (policies, unfamiliar, plain, learning, decisions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--careless", action="store_true", help="leave out the stock models")
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, default=Path("runs", "stock"), help="keeps the stock models")
    given = parser.parse_args()
    torch.set_num_threads(1)
    parts[given.part](given)

"""Times highway-env and the engine side by side, through their public interfaces.

    python benchmarks/engine.py [SCENARIO ...]

Actions are random; resets and `info` are included. The contestants take turns, and each keeps its median of
several rounds, so that a passing load on the machine favours none.
"""

import argparse
import time
import warnings

import gymnasium
import numpy as np
from rich.console import Console
from rich.table import Table

from drive_risk import make_env, make_vec_env
from drive_risk.envs.scenario import load_scenario
from drive_risk.sim.isolation import Isolation

SCENARIOS = (
    *("intersection-v0", "intersection-v2", "highway-v0", "highway-fast-v0", "two-way-v0"),
    *("intersection", "overtaking", "highway"),
)
ENVS = 256
RNG = np.random.default_rng(0)


def single(env):
    env.reset(seed=0)

    def step():
        if any(env.step(int(RNG.random() * env.action_space.n))[2:4]):
            env.reset()

    return step, 1


def vector(env):
    env.reset()
    return lambda: env.step(RNG.integers(env.action_space.n, size=env.num_envs)), env.num_envs


def gymnasium_vector(env):
    env.reset(seed=0)
    return lambda: env.step(RNG.integers(env.single_action_space.n, size=env.num_envs)), env.num_envs


def steps_per_second(step, batch, seconds):
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        step()
        calls += 1
    return calls * batch / elapsed


def measure(name, rounds, seconds):
    stock = load_scenario(name).stock
    with Isolation():  # plain highway-env would otherwise leave its driver constants to the next scenario
        contestants = [
            single(gymnasium.make(name) if stock else make_env(name, backend="highway-env")),
            single(make_env(name, backend="compiled")),
            gymnasium_vector(gymnasium.make_vec("drive_risk/highway-v0", ENVS, scenario=name, n_threads=1)),
            vector(make_vec_env(name, ENVS, seed=0, backend="compiled", n_threads=1)),
            vector(make_vec_env(name, ENVS, seed=0, backend="compiled", n_threads=2)),
        ]
        for step, _ in contestants[1:]:
            for _ in range(40):  # until episodes of every age are mixed
                step()
        # highway-env gets longer turns, to fit several episodes into each.
        turns = [4 * seconds, *[seconds] * (len(contestants) - 1)]
        timings = [
            [steps_per_second(*contestant, turn) for contestant, turn in zip(contestants, turns, strict=True)]
            for _ in range(rounds)
        ]
    return np.median(timings, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.6)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    columns = ("highway-env, steps/s", "Env", "VectorEnv", "VecEnv", "VecEnv, steps/s", "2 threads / 1")
    table = Table("scenario", *columns, caption=f"Multiples of highway-env; vector envs have {ENVS} envs")
    for name in options.scenarios:
        plain, env, vector_env, one, two = measure(name, options.rounds, options.seconds)
        ratios = (f"{speed / plain:,.0f}x" for speed in (env, vector_env, one))
        table.add_row(name, f"{plain:.1f}", *ratios, f"{one:,.0f}", f"{two / one:.2f}")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()

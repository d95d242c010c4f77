"""Times highway-env and the engine side by side, through their public interfaces.

    python -m benchmarks.speed.engine [--quick] [CASE ...]

A case is a preset or an id, followed by any of `+continuous`, `+discretised`, `+grid` and `+lidar`.
Actions are random; resets and `info` are included. The contestants take turns, and each keeps its median of
several rounds. One thread is timed in CPU time, and two against one on the clock.
"""

import argparse
import time
import warnings
from itertools import cycle

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space
from rich.console import Console
from rich.table import Table

from drive_risk import make_env, make_vec_env
from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.scenario_files import preset_names
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.roads import ROADS

VARIANTS = {
    "continuous": {"action": {"type": "ContinuousAction"}},
    "discretised": {"action": {"type": "DiscreteAction"}},
    "grid": {"observation": {"type": "OccupancyGrid"}},
    "lidar": {"observation": {"type": "LidarObservation"}},
}
CASES = (
    *(env_id for ids in ROADS.values() for env_id in ids if "/" not in env_id),
    *(f"highway-fast-v0+{variant}" for variant in VARIANTS),
    *(name for name in preset_names() if "-" not in name),
)
ENVS = 256


def random_actions(space, count):
    space.seed(0)
    return cycle([space.sample() for _ in range(count)])


def single(env):
    env.reset(seed=0)
    actions = random_actions(env.action_space, 997)
    return lambda: any(env.step(next(actions))[2:4]) and env.reset(), 1


def vector(env):
    env.reset()
    actions = random_actions(batch_space(getattr(env, "single_action_space", env.action_space), ENVS), 97)
    return lambda: env.step(next(actions)), ENVS


def steps_per_second(contestant, seconds, clock=time.process_time):
    (step, batch), start, calls = contestant, clock(), 0
    while (elapsed := clock() - start) < seconds:
        step()
        calls += 1
    return calls * batch / elapsed


def measure(case, rounds, seconds, quick):
    """Steps per second of highway-env and a VecEnv; unless `quick`, of the rest of the table too."""
    name, *variants = case.split("+")
    config = {key: table for variant in variants for key, table in VARIANTS[variant].items()}
    on_engine = {"config": config, "backend": "compiled"}

    def vec_env(threads):
        return vector(make_vec_env(name, ENVS, seed=0, n_threads=threads, **on_engine))

    with Isolation():  # plain highway-env would otherwise leave its driver constants to the next case
        if load_scenario(name).stock:
            plain = single(gymnasium.make(name, config=config))
        else:
            plain = single(make_env(name, config=config, backend="highway-env"))
        # highway-env gets longer turns, to fit several episodes into each.
        turns = [(plain, 4 * seconds), (one := vec_env(1), seconds)]
        if not quick:
            vector_env = gymnasium.make_vec(
                "drive_risk/highway-v0", ENVS, scenario=name, n_threads=1, **on_engine
            )
            turns += [(single(make_env(name, **on_engine)), seconds), (vector(vector_env), seconds)]
            turns += [(one, seconds, time.perf_counter), (vec_env(2), seconds, time.perf_counter)]
        for (step, _), *_ in turns[1:]:
            for _ in range(40):  # until episodes of every age are mixed
                step()
        return np.median([[steps_per_second(*turn) for turn in turns] for _ in range(rounds)], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.6)
    parser.add_argument("--quick", action="store_true", help="time only highway-env and a VecEnv")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    columns = ["highway-env, steps/s", "VecEnv, steps/s", "VecEnv"]
    columns += [] if options.quick else ["Env", "VectorEnv", "2 threads / 1"]
    table = Table("case", *columns, caption=f"Multiples of highway-env; vector envs have {ENVS} envs")
    for case in options.cases:
        plain, *speeds = measure(case, options.rounds, options.seconds, options.quick)
        ratios = [f"{speed / plain:,.0f}x" for speed in speeds[:3]]
        threads = [] if options.quick else [f"{speeds[-1] / speeds[-2]:.2f}"]
        table.add_row(case, f"{plain:.1f}", f"{speeds[0]:,.0f}", *ratios, *threads)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()

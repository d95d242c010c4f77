"""The engine's cost as cars and envs multiply, its start-up times, and its threads beside torch's.

python -m benchmarks.speed.scaling
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch
from stable_baselines3 import PPO

from drive_risk import make_vec_env

IMPORTS = "import time, resource, numpy; from drive_risk import make_vec_env\n"
START = IMPORTS + (
    "start = time.perf_counter()\n"
    "env = make_vec_env('intersection', 8); env.reset(); env.step(numpy.ones(8))\n"
    "print(time.perf_counter() - start)"
)
MEMORY = IMPORTS + (
    "peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024\n"
    "before = peak(); env = make_vec_env({!r}, 4096); env.reset()\n"
    "for _ in range(40): env.step(numpy.zeros(4096))\n"
    "print(peak() - before)"
)


def in_new_processes(code, count=1, **variables):
    command, environment = [sys.executable, "-c", code], os.environ | variables
    processes = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(count)]
    return max(float(process.communicate()[0]) for process in processes)


def step_seconds(scenario, config):
    env, rng = make_vec_env(scenario, 64, seed=0, config=config, n_threads=1), np.random.default_rng(0)
    env.reset()
    start = time.perf_counter()
    for actions in rng.integers(env.action_space.n, size=(60, 64)):
        env.step(actions)
    return time.perf_counter() - start


def training_seconds(n_threads):
    env = make_vec_env("intersection", 256, seed=0, n_threads=n_threads)
    model = PPO("MlpPolicy", env, n_steps=64, batch_size=4096, n_epochs=2, seed=0, device="cpu")
    start = time.perf_counter()
    model.learn(100_000)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        for label, count in (("first start", 1), ("later start", 1), ("slowest of 4 at once", 4)):
            print(f"{label}: {in_new_processes(START, count, NUMBA_CACHE_DIR=cache):.2f} s")
    for scenario in ("intersection-v0", "highway-v0", "overtaking"):
        print(f"4,096 envs of {scenario}: {in_new_processes(MEMORY.format(scenario)):.0f} MB")
    for scenario, cars in (("highway-v0", 50), ("highway-v0", 200), ("highway-fast-v0", 20)):
        few, many = (step_seconds(scenario, {"vehicles_count": count}) for count in (cars, 10 * cars))
        print(f"{scenario}, {10 * cars} cars against {cars}: {many / few:.1f} times the time")
    one, two = np.median([[training_seconds(threads) for threads in (1, 2)] for _ in range(3)], axis=0)
    print(
        f"PPO, {torch.get_num_threads()} torch threads: {one:.2f} s with 1 engine thread, {two:.2f} s with 2"
    )

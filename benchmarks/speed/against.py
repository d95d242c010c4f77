"""Times the engine against that of another installation, and copies against steps.

    python -m benchmarks.speed.against OTHER_PYTHON [--threads 2]

The two take turns and each keeps its best round. One thread is timed in CPU time, several on the clock.
"""

import argparse
import subprocess
import sys
import time

import numpy as np

from drive_risk.envs.batch import Batch

SCENARIOS = (
    "intersection",
    "overtaking",
    "highway",
    "intersection-v0",
    "intersection-v2",
    "highway-v0",
    "highway-fast-v0",
    "two-way-v0",
)
WORKER = """
import sys, time, numpy as np
from drive_risk import make_env, make_vec_env
threads = int(sys.argv[1])
clock = time.process_time if threads == 1 else time.perf_counter
for line in sys.stdin:
    name, n = line.split()
    if n == "1":
        env = make_env(name)
        env.reset(seed=0)
        actions = np.random.default_rng(0).integers(env.action_space.n, size=1500).tolist()
        step = lambda action: any(env.step(action)[2:4]) and env.reset()
    else:
        env = make_vec_env(name, int(n), seed=0, n_threads=threads)
        env.reset()
        actions, step = np.random.default_rng(0).integers(env.action_space.n, size=(50, int(n))), env.step
    start = clock()
    for action in actions:
        step(action)
    print(clock() - start, flush=True)
"""


def ask(worker, line):
    print(line, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def best(call, *arguments):
    times = []
    for _ in range(30):
        start = time.process_time()
        call(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def copy_costs(name):
    """Exact and fresh copies of 256 slots, each over the time of a step of those slots."""
    batch, idle, seeds = Batch(name, 256, n_threads=1), np.ones(256, int), np.arange(256)
    batch.reset(seeds=seeds)
    for _ in range(3):
        batch.step(idle)
    twins = [batch.copy() for _ in range(30)]
    step = best(lambda: twins.pop().step(idle))
    return best(batch.copy) / step, best(batch.imagine, None, seeds) / step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [
        subprocess.Popen([python, "-P", "-c", WORKER, str(options.threads)], **pipes)
        for python in (sys.executable, options.python)
    ]
    print("scenario: time over the other's for 1 env and for 256; exact and fresh copies over a step")
    for name in SCENARIOS:
        rounds = [
            [[ask(worker, f"{name} {n}") for n in (1, 256)] for worker in workers]
            for _ in range(options.rounds)
        ]
        ours, theirs = np.min(rounds, axis=0)
        print(f"{name:16}", *(f"{ratio:.2f}" for ratio in (*ours / theirs, *copy_costs(name))), flush=True)
    for worker in workers:
        worker.communicate()


if __name__ == "__main__":
    main()

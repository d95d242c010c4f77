"""Time and peak memory of a large evaluation, with every statistic and both files.

    python -m benchmarks.speed.evaluation runs/first
    python -m benchmarks.speed.evaluation reckless --scenario overtaking --episodes 1000000

The policy is a run folder, pretrained:NAME, a baseline's name, or a Sentinel's zip, which is unpickled.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

import drive_risk
from drive_risk.evaluation import Policy, evaluate
from drive_risk.runs.folder import find_run


@contextmanager
def timed(label: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(
        f"{label}: {time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU", flush=True
    )


def open_policy(name: str) -> Policy:
    if name.endswith(".zip"):
        return drive_risk.Sentinel.load(name)
    return drive_risk.load(name) if find_run(name) else name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("policy")
    parser.add_argument("--scenario", default="intersection")
    parser.add_argument("--episodes", type=int, default=100_000)
    parser.add_argument("--threads", type=int, help="default: one per core")
    options = parser.parse_args()
    if options.threads:
        torch.set_num_threads(options.threads)
    policy = open_policy(options.policy)
    evaluate(policy, options.scenario, episodes=1)  # compiles the engine, if that is still to do

    with timed("in all"), tempfile.TemporaryDirectory() as folder:
        with timed("episodes"):
            result = evaluate(policy, options.scenario, episodes=options.episodes, n_threads=options.threads)
        with timed("statistics"):
            result.summary()
        with timed("files"):
            result.save(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{result}\n{result.episodes['length'].sum():,} steps; peak memory {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()

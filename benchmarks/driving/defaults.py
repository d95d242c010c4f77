"""Train `Sentinel("MlpPolicy", env)` with no settings on 64 envs, and evaluate it on unseen episodes."""

import argparse
import time
from typing import Any

import torch

from drive_risk import Sentinel, evaluate, make_vec_env

# The defaults were chosen on the first four.
TASKS: dict[str, tuple[str, dict[str, Any]]] = {
    "intersection": ("intersection", {}),
    "overtaking": ("overtaking", {}),
    "highway-fast-v0": ("highway-fast-v0", {}),
    "intersection-v0": ("intersection-v0", {"duration": 20}),
    "four-lanes": ("highway-fast-v0", {"lanes_count": 4, "vehicles_density": 1.25, "duration": 40}),
    "own-rewards": (
        "intersection-v0",
        {"duration": 25, "collision_reward": -200, "arrived_reward": 100, "high_speed_reward": 1},
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    parser.add_argument("--defaults", choices=["auto", "general"], default="auto")
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=5_000)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    for name in arguments.tasks:
        scenario, config = TASKS[name]
        env = make_vec_env(scenario, 64, config=config, n_threads=1)
        model = Sentinel("MlpPolicy", env, defaults=arguments.defaults, seed=arguments.seed)
        env.seed(10**9 + 10**6 * arguments.seed)
        start = time.process_time()
        model.learn(arguments.steps)
        seconds = time.process_time() - start
        result = evaluate(model, scenario, config=config, episodes=arguments.episodes, n_threads=1)
        print(
            f"{name}, {seconds:.0f} CPU s: collisions {result.collision_rate:.2%}, "
            f"success {result.success_rate:.1%}, {result.mean_speed.value:.1f} m/s",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Train stock PPO and DQN on `intersection` under CollisionBudget, and evaluate their last policies."""

import argparse
import time
from typing import Any

from stable_baselines3 import DQN, PPO
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from drive_risk import VehicleEncoder, evaluate, make_vec_env
from drive_risk.wrappers import CollisionBudget

ENCODER = {"features_extractor_class": VehicleEncoder, "features_extractor_kwargs": {"widths": [32, 32]}}
PPO_SETTINGS = {
    "learning_rate": LinearSchedule(2e-3, 2e-4, 1.0),
    "n_steps": 32,
    "batch_size": 512,
    "n_epochs": 3,
    "gae_lambda": 0.8,
    "ent_coef": 0.06,
    "normalize_advantage": False,
    "policy_kwargs": ENCODER | {"net_arch": [64], "activation_fn": nn.ReLU},
}
DQN_SETTINGS = {
    "learning_rate": LinearSchedule(2e-3, 1e-4, 1.0),
    "buffer_size": 150_000,
    "learning_starts": 5_000,
    "batch_size": 256,
    "train_freq": 1,
    "n_steps": 3,
    "target_update_interval": 5_000,
    "exploration_fraction": 0.2,
    "exploration_final_eps": 0.01,
    "policy_kwargs": ENCODER | {"net_arch": [128]},
}
LEARNERS: list[tuple[Any, int, dict[str, Any]]] = [(PPO, 128, PPO_SETTINGS), (DQN, 64, DQN_SETTINGS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=0.03)
    parser.add_argument("--steps", type=int, default=800_000)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--episodes", type=int, default=5_000)
    arguments = parser.parse_args()

    for seed in range(arguments.seeds):
        for algorithm, n_envs, settings in LEARNERS:
            start = time.process_time()
            env = CollisionBudget(make_vec_env("intersection", n_envs, n_threads=1), arguments.rate)
            model = algorithm("MlpPolicy", env, seed=seed, **settings)
            env.seed(10**9 + 10**6 * seed)
            model.learn(arguments.steps, log_interval=None)
            seconds = time.process_time() - start
            result = evaluate(model, "intersection", episodes=arguments.episodes, n_threads=1)
            print(
                f"{algorithm.__name__} seed {seed}, {seconds:.0f} CPU s: "
                f"collisions {result.collision_rate:.2%}, success {result.success_rate:.1%}"
            )
            print(f"  {env.summary()}", flush=True)


if __name__ == "__main__":
    main()

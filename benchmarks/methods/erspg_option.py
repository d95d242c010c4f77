"""ERSPG with the GP belief on the option task, where stopping at once earns exactly 1.

python -m benchmarks.methods.erspg_option
"""

import time

import gymnasium
import numpy as np
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from drive_risk import ERSPG

STEPS, EPISODES = 2_000, 2_000


def make():
    return gymnasium.make("drive_risk/OptionStopping-v0")


if __name__ == "__main__":
    for beta in (0.0, -1.0):
        for seed in range(3):
            started = time.process_time()
            model = ERSPG("MlpPolicy", make(), beta=beta, horizon=20, seed=seed).learn(STEPS)
            seconds = time.process_time() - started
            env = VecMonitor(DummyVecEnv([make] * 50))
            env.seed(1_000_000)
            returns, lengths = evaluate_policy(model, env, EPISODES, return_episode_rewards=True)
            print(
                f"beta {beta}, seed {seed}: return {np.mean(returns):.2f} "
                f"+- {1.96 * np.std(returns) / EPISODES**0.5:.2f}, {np.mean(lengths):.1f} steps an episode, "
                f"{model.num_timesteps} real and {model.imagined_timesteps} imagined steps, "
                f"{seconds:.0f} CPU s",
                flush=True,
            )

"""Compare CARL with PPO on the hazard presets, from the same warm start and after the same number of steps.

Under the presets' own collision reward PPO often stops moving before it has seen a success. So each seed
first trains PPO under a collision penalty that grows from little or nothing. PPO and CARL both go on from
there, with the preset's own reward and the same settings.
"""

import argparse
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from drive_risk import CARL, VehicleEncoder, evaluate, make_vec_env
from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.evaluation import intervals
from drive_risk.wrappers import CollisionBudget

SHARED: dict[str, Any] = {
    "n_steps": 32,
    "batch_size": 512,
    "n_epochs": 3,
    "normalize_advantage": False,
}


class Plan(NamedTuple):
    warm_steps: int
    warm_collision_reward: float
    warm_ent_coef: float
    steps: int
    widths: list[int]
    gae_lambda: float
    budget: float  # the only setting that PPO does not share


PLANS = {
    "overtaking-hazards": Plan(800_000, 0.0, 0.02, 1_400_000, [48, 48, 64], 0.6, budget=5),
    "intersection-hazards": Plan(400_000, -0.5, 0.04, 600_000, [32, 32], 0.8, budget=25),
}
ENT_COEF = 0.015


def learn(model: PPO, env: VecEnv, steps: int, first_env_seed: int) -> PPO:
    env.seed(first_env_seed)
    return model.learn(steps, log_interval=None)


def train_pair(preset: str, seed: int) -> dict[str, PPO]:
    warm_steps, collision, ent_coef, steps, widths, gae_lambda, budget = PLANS[preset]
    network = {"net_arch": [64], "activation_fn": nn.ReLU, "features_extractor_class": VehicleEncoder}
    network["features_extractor_kwargs"] = {"widths": widths}
    shared = SHARED | {"gae_lambda": gae_lambda, "policy_kwargs": network}
    scenario, first = load_scenario(preset), 10**9 + 10**6 * seed
    mild = Scenario.model_validate(
        scenario.model_dump() | {"reward": scenario.reward.model_dump() | {"collision": collision}}
    )
    env: VecEnv = CollisionBudget(make_vec_env(mild, 128, n_threads=1), 0.03, warm_steps // 25)
    warm = learn(PPO("MlpPolicy", env, 2e-3, ent_coef=ent_coef, seed=seed, **shared), env, warm_steps, first)

    models = {}
    for algorithm, own in ((PPO, {}), (CARL, {"budget": budget, "exploration_fraction": 0})):
        env, rate = make_vec_env(scenario, 128, n_threads=1), LinearSchedule(1.5e-3, 1e-4, 1.0)
        model = algorithm("MlpPolicy", env, rate, ent_coef=ENT_COEF, seed=seed, **shared, **own)
        model.policy.load_state_dict(warm.policy.state_dict())
        models[algorithm.__name__] = learn(model, env, steps, first + 1000)
    return models


def describe(outcomes: np.ndarray) -> str:
    collisions, successes = (intervals.rate(outcomes == name, 0.95) for name in ("collision", "success"))
    return f"collisions {collisions:.2%}, success {successes:.1%}, {len(outcomes):,} episodes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", choices=list(PLANS), default=list(PLANS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    arguments = parser.parse_args()

    for preset in arguments.presets:
        pooled: dict[str, list[np.ndarray]] = {}
        for seed in arguments.seeds:
            start = time.process_time()
            for name, model in train_pair(preset, seed).items():
                first = 1_000_000 + seed * arguments.episodes
                result = evaluate(model, preset, episodes=arguments.episodes, seed=first, n_threads=1)
                pooled.setdefault(name, []).append(result.episodes["outcome"].to_numpy())
                print(f"{preset} seed {seed} {name}: {describe(pooled[name][-1])}")
                if arguments.keep:
                    model.save(arguments.keep / f"{preset}-{name}-{seed}.zip")
            print(f"  {time.process_time() - start:.0f} CPU s", flush=True)
        for name, outcomes in pooled.items():
            print(f"{preset} all seeds {name}: {describe(np.concatenate(outcomes))}", flush=True)


if __name__ == "__main__":
    main()

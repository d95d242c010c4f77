"""ERSPG meets aggressive traffic for 20 real episodes, and retrains in imagination.

    python -m benchmarks.methods.erspg_transfer [--seed 0]

All agents continue from one policy trained on the stock traffic, for the same number of imagined rounds. The
nominal agent keeps its belief. The others start again from the prior, and are not told the new scenario.
"""

import argparse
import time

from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes

from drive_risk import ERSPG, VehicleEncoder, evaluate, make_vec_env

NOMINAL, AGGRESSIVE = "intersection", "intersection-aggressive"
REAL_EPISODES, ROUNDS = 20, 200
SETTINGS = {
    "belief_kwargs": {"scenario": NOMINAL},
    "policy_kwargs": {
        "features_extractor_class": VehicleEncoder,
        "features_extractor_kwargs": {"widths": [32, 32]},
        "net_arch": [64],
    },
    "n_models": 32,
    "horizon": 30,
    "batch_size": 512,
    "n_epochs": 2,
    "gae_lambda": 0.85,
    "ent_coef": 0.06,
}


def train_nominal(seed):
    schedule = {"n_steps": 16, "gradient_steps": 10, "learning_rate": 1e-3}
    env = make_vec_env(NOMINAL, 16, n_threads=1)
    model = ERSPG("MlpPolicy", env, penalty_warmup=0.2, seed=seed, **schedule, **SETTINGS)
    return model.learn(5120)


def continued(nominal, scenario, seed, **risk):
    """A copy of the nominal policy with a fresh belief."""
    env, settings = make_vec_env(scenario, 1, n_threads=1), SETTINGS | risk
    model = ERSPG(
        "MlpPolicy", env, n_steps=10**6, gradient_steps=ROUNDS, learning_rate=5e-4, seed=seed, **settings
    )
    model.policy.load_state_dict(nominal.policy.state_dict())
    return model


def report(name, model, seed, scenario=AGGRESSIVE):
    result = evaluate(model, scenario, episodes=5000, seed=seed, n_threads=1)
    print(f"{name}: collisions {result.collision_rate}, success {result.success_rate}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--evaluation-seed", type=int, default=1_000_000)
    args = parser.parse_args()
    seed = 10**9 + 10**6 * args.seed
    start = train_nominal(seed)
    nominal = continued(start, NOMINAL, seed + 1000)
    nominal.belief = start.belief
    nominal.train()
    report("nominal, on its own traffic", nominal, args.evaluation_seed, NOMINAL)
    report("nominal", nominal, args.evaluation_seed)
    for risk in ("mean", "entropic:-5"):
        model = continued(start, AGGRESSIVE, seed + 1000, epistemic_risk=risk)
        model.learn(10**6, StopTrainingOnMaxEpisodes(REAL_EPISODES))
        model.train()
        report(f"{risk} after {model.num_timesteps} real steps", model, args.evaluation_seed)
    print(f"{model.belief.intervals()}, {time.process_time():.0f} CPU s")

"""How far can an agent get in the fastest and densest traffic of `overtaking-robust`, and what limits it?

    python -m benchmarks.driving.hard_corner

The robust agent learns on in that traffic alone, with exact sensors and a small crash penalty: once with the
preset's sight, and once with enough to see a gap coming.
"""

import torch
from stable_baselines3.common.utils import LinearSchedule

from drive_risk import Sentinel, evaluate, load, make_vec_env

STEPS, EPISODES = 2_500_000, 4_000
CORNER = {"extends": "overtaking", "traffic": {"speed": 1.4, "arrival_rate": 2.0}}
KEPT = ("policy_kwargs", "n_atoms", "gamma", "n_steps", "mask_probability", "batch_size")


def specialist(scenario):
    robust = load("pretrained:overtaking-robust")
    env = make_vec_env(scenario | {"reward": {"collision": -1.0}}, 256, n_threads=1)
    model = Sentinel(
        "MlpPolicy",
        env,
        LinearSchedule(0.005, 2e-5, 1.0),
        transitions_per_update=256,
        neutral_fraction=1.0,
        exploration_initial_eps=0.05,
        learning_starts=10_000,
        seed=0,
        **{name: getattr(robust, name) for name in KEPT},
    )
    model.policy.load_state_dict(robust.policy.state_dict())
    env.seed(10**9)
    return model.learn(STEPS)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for sight in (150, 400):
        scenario = CORNER | {"observation": {"sight": sight}}
        model = specialist(scenario)
        for risk in ("entropic:1", "mean", "entropic:-1", "entropic:-2"):
            model.set_risk(risk, "mean")
            result = evaluate(model, scenario, episodes=EPISODES, n_threads=1)
            print(f"| {sight} | `{risk}` | {result.collision_rate:%} | {result.success_rate:%} |", flush=True)

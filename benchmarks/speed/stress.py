"""Check `stress` against plain episodes on overtaking-hazards, for a follower that rarely crashes."""

import argparse
import time

import numpy as np

from drive_risk import evaluate
from drive_risk.envs.view import FEATURES, view_scale
from drive_risk.experiments.stress import stress

SCENARIO = "overtaking-hazards"
HEADWAY = 3.0  # s
SPEED_STEP, TOP_SPEED = 6.0, 16.0  # m/s
IDLE, FASTER, SLOWER = 1, 3, 4


def follow(obs: np.ndarray) -> np.ndarray:
    """Keep three seconds behind the car ahead, and never pass."""
    seen = dict(zip(FEATURES, (obs[..., :-1] * view_scale("two-way")).transpose(2, 0, 1), strict=True))
    in_lane = (seen["ahead"] > 0) & (abs(seen["right"]) < 2)
    gap, target = np.where(in_lane, seen["ahead"], np.inf).min(1), seen["target_speed"][:, 0]
    has_room = (gap > HEADWAY * (target + SPEED_STEP)) & (target < TOP_SPEED)
    return np.select([gap < HEADWAY * target, has_room], [SLOWER, FASTER], IDLE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plain", type=int, default=1_000_000)
    parser.add_argument("--episodes", type=int, default=80_000)
    parser.add_argument("--training-episodes", type=int, default=20_000)
    arguments = parser.parse_args()

    start, training, episodes = time.process_time(), arguments.training_episodes, arguments.episodes
    found = stress(
        follow, SCENARIO, episodes=episodes, training_episodes=training, seed=20_000_000, n_threads=1
    )
    rate = found.collision_rate
    print(
        f"stress, {training:,} + {episodes:,} episodes, {time.process_time() - start:.0f} CPU s: {rate:.4%}, "
        f"width {rate.high - rate.low:.4%}, worth {found.plain_episodes:,} plain episodes; "
        f"{len(found.failures):,} failures, plain share {found.plain_share:.2f}",
        flush=True,
    )
    start = time.process_time()
    plain = evaluate(follow, SCENARIO, episodes=arguments.plain, n_threads=1)
    rate = plain.collision_rate
    print(
        f"plain, {arguments.plain:,} episodes, {time.process_time() - start:.0f} CPU s: {rate:.4%}, "
        f"width {rate.high - rate.low:.4%}; success {plain.success_rate.value:.1%}, "
        f"{plain.mean_speed.value:.1f} m/s"
    )


if __name__ == "__main__":
    main()

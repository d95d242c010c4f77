"""Outcomes of drivers who keep to the road, on every highway-env id with one controlled car.

None of them should be `offroad`, and none a `timeout` for want of progress.

    python -m benchmarks.fidelity.outcomes [EPISODES] [ID ...]
"""

import sys
from collections import Counter
from typing import Any

import gymnasium
import numpy as np
from highway_env.envs.common.action import DiscreteMetaAction
from highway_env.vehicle.controller import ControlledVehicle

from drive_risk.sim.isolation import Isolation
from drive_risk.wrappers import SafetyMonitor

MAX_STEPS = 200


def lane_keeper(env: Any) -> Any:
    """A function that steers a continuously controlled ego as highway-env's own drivers steer."""
    ego = env.vehicle
    guide = ControlledVehicle(env.road, ego.position, ego.heading, ego.speed)
    if "destination" in env.config:
        guide.plan_route_to(env.config["destination"])

    def act() -> np.ndarray:
        guide.position, guide.heading, guide.speed = ego.position, ego.heading, ego.speed
        guide.follow_road()
        steering = guide.steering_control(guide.target_lane_index) / env.action_type.steering_range[1]
        return np.array([0, np.clip(steering, -1, 1)][-env.action_space.shape[0] :], np.float32)

    return act


def play(env_id: str, episodes: int) -> Counter:
    """Meta-actions are drawn at random, since none of them steers off the road."""
    config = {"policy_frequency": 5} if env_id == "intersection-v1" else {}  # too slow to steer otherwise
    tally: Counter = Counter()
    with Isolation():
        made = gymnasium.make(env_id, **({"config": config} if config else {}))
        env = SafetyMonitor(gymnasium.wrappers.TimeLimit(made, MAX_STEPS))
        core: Any = env.unwrapped
        for seed in range(episodes):
            _, info = env.reset(seed=seed)
            core.action_space.seed(seed)
            meta = isinstance(core.action_type, DiscreteMetaAction)
            act = core.action_space.sample if meta else lane_keeper(core)
            while "outcome" not in info:
                info = env.step(act())[-1]
            tally[info["outcome"]] += 1
    return tally


if __name__ == "__main__":
    left_out = ("multi-agent", "random-road")  # the latter has walls, and needs an extra of highway-env's
    stock = [name for name, spec in gymnasium.registry.items() if "highway_env." in str(spec.entry_point)]
    for name in sys.argv[2:] or [name for name in stock if not any(part in name for part in left_out)]:
        print(name, dict(play(name, int(sys.argv[1]) if sys.argv[1:] else 20)), flush=True)

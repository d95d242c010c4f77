"""Compares the hybrid backend and live objects with plain highway-env, on random configs and actions.

    python -m benchmarks.fidelity.hybrid [--episodes 300] [CASE ...]

highway-env plays in a fresh process. At the intersection, each step is also repeated from its state.
"""

import argparse
import pickle
import warnings
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium
import loky
import numpy as np

from benchmarks.fidelity import random_configs
from benchmarks.fidelity.compiled import EPISODES_PER_CONFIG, close, replay, same_rows
from benchmarks.fidelity.own_envs import Comfort, OwnReward, Roadworks
from drive_risk import make_env
from drive_risk.sim.isolation import Isolation

IMAGE = {
    "type": "GrayscaleObservation",
    "observation_shape": (128, 64),
    "stack_size": 4,
    "weights": [0.2989, 0.5870, 0.1140],
    "scaling": 1.75,
}


def highway(dice):
    variant = dice.pick("", "", "", "+steered", "+grid")
    return {"duration": 12} | random_configs.draw_config(f"highway-fast-v0{variant}", dice.rng)


def roadworks(dice):
    return {"vehicles_count": 15} | highway(dice)


def meta_driven(dice):
    return {"duration": 12} | random_configs.draw_config("highway-fast-v0", dice.rng)


def exit_road(dice):
    config = meta_driven(dice) | dice.some(goal_reward=dice.uniform(0.5, 2), duration=22)
    config["lanes_count"] = dice.pick(2, 3, 6)
    config.pop("initial_lane_id", None)
    return config


def u_turn(dice):
    config = random_configs.draw_config("two-way-v0", dice.rng)
    return config | random_configs.pay_for_speed(dice)


def image(dice):
    options = dice.some(observation_shape=(48, 96), stack_size=1, scaling=dice.uniform(0.8, 5))
    return meta_driven(dice) | {"observation": IMAGE | options}


def image_off_the_tie(dice):
    """By default the ego is drawn exactly on the border between two pixels, where the last digit decides."""
    config = image(dice)
    config["observation"]["centering_position"] = [0.301, 0.503]
    return config


def two_cars(dice):
    config = random_configs.draw_config("intersection-v0", dice.rng)
    seen = random_configs.kinematics(dice)
    return config | {
        "action": {"type": "MultiAgentAction", "action_config": config["action"]},
        "observation": {"type": "MultiAgentObservation", "observation_config": seen},
    }


def parking(dice):
    action = random_configs.steering(dice, dynamical=False)  # `auto` leaves a dynamical one to highway-env
    others = dice.some(vehicles_count=dice.pick(3, 12), policy_frequency=1, **dice.flags("add_walls"))
    return {"action": action, "duration": 8} | others


class Case(NamedTuple):
    base: Any  # an id or a class
    draw: Callable[..., dict]  # a random config
    config: dict | None = None  # the one that is timed
    wrapper: Callable[..., gymnasium.Env] = lambda env: env
    backend: str = "hybrid"

    def plain(self, config):
        made = self.base(config) if isinstance(self.base, type) else gymnasium.make(self.base, config=config)
        return self.wrapper(made)

    def ours(self, config):
        return self.wrapper(make_env(self.base, config=config, backend=self.backend))


CASES = {
    "own-reward": Case(OwnReward, highway),
    "wrapper": Case("highway_env:highway-fast-v0", highway, wrapper=Comfort, backend="compiled"),
    "own-road": Case(Roadworks, roadworks),
    "exit": Case("highway_env:exit-v0", exit_road),
    "u-turn": Case("highway_env:u-turn-v0", u_turn),
    "grayscale": Case("highway_env:highway-fast-v0", image, {"observation": IMAGE}),
    "grayscale-untied": Case("highway_env:highway-fast-v0", image_off_the_tie, {"observation": IMAGE}),
    "two-cars": Case("highway_env:intersection-multi-agent-v0", two_cars),
    "parking": Case("highway_env:parking-v0", parking),
}


def play_plainly(name, config, seeds):
    """Episodes of highway-env alone: the first observation, then (state before, action, result) per step."""
    warnings.simplefilter("ignore")
    with Isolation():
        env, episodes = CASES[name].plain(config), []
        core = env.unwrapped
        for seed in seeds:
            first, steps = deepcopy(env.reset(seed=seed)[0]), []
            env.action_space.seed(seed)
            while not (steps and any(steps[-1][2][2:4])):
                state = (core.road, core.controlled_vehicles, core.time, core.steps)
                kept, action = pickle.dumps(state) if name == "two-cars" else None, env.action_space.sample()
                steps.append((kept, action, deepcopy(env.step(action))))
            episodes.append((first, steps))
            steps[-1][2][4].pop("is_success", None)  # ours is the outcome, where a collision comes first
    return episodes


def judge(env, seed, first, steps):
    tally = replay(env, seed, first, steps)
    tally[f"on {env.unwrapped.backend}"] += 1
    for state, action, theirs in steps if steps[0][0] else ():
        env.reset(seed=seed)
        restore(env.unwrapped.batch.highway_env(0), state)
        ours = env.step(action)
        alike = (
            all(map(same_rows, ours[0], theirs[0], strict=True))
            and close(ours[1], theirs[1])
            and close(ours[4], theirs[4])
        )
        tally.update({"single steps": 1, "same single steps": alike})
    return tally


def restore(core, state):
    """Put highway-env's own road and cars into a running env. Its cars' views keep their ranges."""
    core.road, core.controlled_vehicles, core.time, core.steps = pickle.loads(state)
    core.np_random = core.road.np_random
    for index, car in enumerate(core.controlled_vehicles):
        core.action_type.agents_action_types[index].controlled_vehicle = car
        core.observation_type.agents_observation_types[index].observer_vehicle = car


def compare(name, episodes, seed=0):
    case, tally = CASES[name], Counter()
    dice = random_configs.Dice(np.random.default_rng([seed, *name.encode()]))
    with loky.ProcessPoolExecutor(1) as fresh_process:
        for start in range(seed, seed + episodes, EPISODES_PER_CONFIG):
            config, seeds = case.draw(dice), range(start, start + EPISODES_PER_CONFIG)
            played = fresh_process.submit(play_plainly, name, config, seeds).result()
            env = case.ours(config)
            for episode_seed, (first, steps) in zip(seeds, played, strict=True):
                verdict = judge(env, episode_seed, first, steps)
                tally.update(verdict)
                if not verdict["same throughout"]:
                    print(f"  seed {episode_seed} differs")
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--episodes", type=int, default=300)
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    for name in options.cases or CASES:
        print(name, dict(compare(name, options.episodes)), flush=True)


if __name__ == "__main__":
    main()

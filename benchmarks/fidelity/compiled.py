"""Compares the engine with plain `gymnasium.make` in a fresh process, on random configs and actions.

    python -m benchmarks.fidelity.compiled [--episodes 300] [CASE ...]

Where rounding errors grow, each step is also repeated from highway-env's own state before it.
"""

import argparse
import warnings
from collections import Counter

import gymnasium
import loky
import numpy as np

from benchmarks.fidelity.random_configs import draw_config
from drive_risk import make_env
from drive_risk.sim.hybrid.mirror import Mirror
from drive_risk.sim.kernels.draws import stream_of

CASES = (
    *("highway-v0", "highway-fast-v0", "two-way-v0", "intersection-v0", "intersection-v1", "intersection-v2"),
    *("merge-v0", "merge-v1", "roundabout-v0", "roundabout-v1", "racetrack-v0", "racetrack-v1"),
    *("racetrack-large-v1", "intersection-v0+steered", "merge-v1+steered+grid", "roundabout-v1+steered"),
    *(f"highway-fast-v0+{variant}" for variant in ("steered", "dynamic", "grid", "lidar", "tied-grid")),
)
EPISODES_PER_CONFIG = 2
MOST_STEPS = 250  # some roads have no time limit, and a steered car may never reach their end


def draw_action(env, rng, care):
    """Random, but a steered car keeps to its lane with some `care`, so that episodes are not all short."""
    if not env.action_space.shape:
        return int(rng.integers(env.action_space.n))
    action = rng.uniform(-1.2, 1.2, env.action_space.shape)
    if env.action_type.lateral:
        _, lateral, angle = env.vehicle.lane_offset
        action[-1] += care * (-(0.3 * lateral + 5 * angle) / max(env.vehicle.speed, 5) * 2 - action[-1])
    return action.astype(np.float32)


def play_plainly(env_id, config, seeds, chaotic):
    """Episodes of highway-env alone: the first observation, then (state before, action, result) per step."""
    warnings.simplefilter("ignore")
    env, episodes = gymnasium.make(f"highway_env:{env_id}", config=config), []
    for seed in seeds:
        first, _ = env.reset(seed=seed)
        driver, steps = np.random.default_rng([seed, 1]), []
        care = driver.choice([0, 0.9, 0.99])
        while not (steps and any(steps[-1][2][2:4])) and len(steps) < MOST_STEPS:
            state = snapshot(env.unwrapped) if chaotic else None
            action = draw_action(env.unwrapped, driver, care)
            steps.append((state, action, env.step(action)))
        episodes.append((first, steps))
    return episodes


def snapshot(env):
    """A highway-env environment's state, as the engine's VEHICLEs and the fields of its SLOT."""
    mirror = Mirror(env)
    mirror.read()
    slot = mirror.state.slots[0]
    cars = mirror.state.cars[0, : slot["count"]]
    if limits := getattr(env.action_type, "speed_range", None):  # the car gets them with its first action
        cars["min_speed"][slot["ego"]], cars["max_speed"][slot["ego"]] = limits
    fields = {name: slot[name] for name in ("count", "ego", "frame")}
    return cars, fields | {"stream": stream_of(env.np_random.bit_generator), "ranked": False}


def restore(state, cars, fields):
    """Put a snapshot into slot 0 of a `State`."""
    state.make_room(len(cars))
    state.cars[0, : len(cars)] = cars
    for name, value in fields.items():
        state.slots[name][0] = value


def close(ours, theirs):
    if isinstance(theirs, dict):
        return all(close(ours[key], value) for key, value in theirs.items())
    return np.allclose(ours, theirs, rtol=1e-6, atol=1e-5, equal_nan=True)


def same_rows(ours, theirs):
    """Equal but for the order of the rows, which rounding decides between cars that are level."""
    ours, theirs = ours.reshape(len(ours), -1), theirs.reshape(len(theirs), -1)
    matches = np.isclose(ours[:, None], theirs[None], rtol=1e-6, atol=1e-5, equal_nan=True).all(-1)
    return matches.any(0).all() and matches.any(1).all()


def replay(env, seed, first, steps):
    """The tally of one of highway-env's episodes, played again from its seed."""
    same, same_ending = close(env.reset(seed=seed)[0], first), True
    for _, action, theirs in steps:
        ours = env.step(action)
        same &= all(map(close, ours, theirs, strict=True))
        if ours[2:4] != theirs[2:4] or (any(ours[2:4]) and ours[4]["crashed"] != theirs[4]["crashed"]):
            same_ending = False
            break
    verdict = {"same ending": int(same_ending), "same throughout": int(same and same_ending)}
    return Counter({"episodes": 1} | verdict)


def judge(env, seed, first, steps):
    tally = replay(env, seed, first, steps)
    for state, action, theirs in steps if steps[0][0] else ():
        restore(env.batch.state, *state)
        ours = env.step(action)
        alike = same_rows(ours[0], theirs[0]) and close(ours[1], theirs[1]) and close(ours[4], theirs[4])
        tally.update({"single steps": 1, "same single steps": int(alike)})
        if not alike:
            print(f"  a single step of seed {seed} differs, at {theirs[4]['speed']:.2f} m/s")
    return tally


def compare(case, episodes, seed=0):
    env_id, rng, tally = case.partition("+")[0], np.random.default_rng([seed, *case.encode()]), Counter()
    with loky.ProcessPoolExecutor(1) as fresh_process:
        for start in range(seed, seed + episodes, EPISODES_PER_CONFIG):
            config, seeds = draw_config(case, rng), range(start, start + EPISODES_PER_CONFIG)
            env = make_env(env_id, config=config, backend="compiled")
            complete, chaotic = env.batch.scenario.config, env.batch.blueprint.chaotic
            played = fresh_process.submit(play_plainly, env_id, complete, seeds, chaotic).result()
            for episode_seed, (first, steps) in zip(seeds, played, strict=True):
                verdict = judge(env, episode_seed, first, steps)
                tally.update(verdict)
                if not verdict["same throughout"]:
                    slowest = min(result[4]["speed"] for _, _, result in steps)
                    print(f"  seed {episode_seed} differs; the ego's lowest speed was {slowest:.2f} m/s")
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--episodes", type=int, default=300)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.cases:
        print(name, dict(compare(name, options.episodes)), flush=True)

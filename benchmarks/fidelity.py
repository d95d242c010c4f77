"""Compares the engine with plain `gymnasium.make` in a fresh process, on random configs and actions.

    python -m benchmarks.fidelity [--episodes 300] [CASE ...]

Where rounding errors grow, each step is also repeated from highway-env's own state before it.
"""

import argparse
import warnings
from collections import Counter

import gymnasium
import loky
import numpy as np

from benchmarks.random_configs import draw_config
from drive_risk import make_env
from drive_risk.sim.compiled.habits import habits_of
from drive_risk.sim.compiled.network import put_route
from drive_risk.sim.kernels.draws import stream_of
from drive_risk.sim.kernels.vehicle import DYNAMIC, IDM, KINEMATIC, MDP, OBSTACLE, VEHICLE

CASES = (
    *("highway-v0", "highway-fast-v0", "two-way-v0", "intersection-v0", "intersection-v1", "intersection-v2"),
    *(
        "racetrack-v0",
        "racetrack-v1",
        "racetrack-large-v1",
        "intersection-v0+steered",
        "intersection-v0+grid",
    ),
    *("merge-v0", "merge-v1", "roundabout-v0", "roundabout-v1"),
    *(f"highway-fast-v0+{variant}" for variant in ("steered", "dynamic", "grid", "lidar")),
)
EPISODES_PER_CONFIG = 2
KINDS = {"MDPVehicle": MDP, "Vehicle": KINEMATIC, "BicycleVehicle": DYNAMIC}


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
        while not (steps and any(steps[-1][2][2:4])):
            state = snapshot(env.unwrapped) if chaotic else None
            action = draw_action(env.unwrapped, driver, care)
            steps.append((state, action, env.step(action)))
        episodes.append((first, steps))
    return episodes


def snapshot(env):
    """A highway-env environment's state, as the engine's VEHICLEs and the fields of its SLOT."""
    bodies = env.road.vehicles + env.road.objects
    lanes, cars = env.road.network.lanes_dict(), np.zeros(len(bodies), VEHICLE)
    names = list(lanes)
    for row, car in zip(cars, bodies, strict=True):
        (row["x"], row["y"]), row["heading"], row["speed"] = car.position, car.heading, car.speed
        row["cos"], row["sin"] = np.cos(car.heading), np.sin(car.heading)
        row["half_length"], row["half_width"] = car.LENGTH / 2, car.WIDTH / 2
        row["is_ego"], row["crashed"], row["doomed"] = car is env.vehicle, car.crashed, car.impact is not None
        row["push_x"], row["push_y"] = (0, 0) if car.impact is None else car.impact
        row["s"], row["lateral"] = car.lane.local_coordinates(car.position)
        row["on_lanes"] = sum(
            int(lane.on_lane(car.position, margin=1)) << k for k, lane in enumerate(lanes.values())
        )
        row["lane"], row["target_lane"] = (
            names.index(car.lane_index),
            names.index(getattr(car, "target_lane_index", car.lane_index)),
        )
        put_route(row, getattr(car, "route", None), names)
        row["habits"], row["diagonal"] = habits_of(car), car.diagonal
        row["unchecked"], row["intangible"] = not car.check_collisions, not car.collidable
        if car in env.road.objects:
            row["kind"], row["doomed"] = OBSTACLE, False
            continue
        row["target_speed"], row["yielding"] = (
            getattr(car, "target_speed", 0),
            getattr(car, "is_yielding", False),
        )
        row["exponent"], row["timer"] = getattr(car, "DELTA", 4), getattr(car, "timer", 0)
        row["kind"], row["speed_index"] = KINDS.get(type(car).__name__, IDM), getattr(car, "speed_index", 0)
        row["lateral_speed"], row["yaw_rate"] = getattr(car, "lateral_speed", 0), getattr(car, "yaw_rate", 0)
        row["min_speed"], row["max_speed"] = car.MIN_SPEED, car.MAX_SPEED
        row["changes_lanes"] = getattr(car, "enable_lane_change", False)
    if limits := getattr(env.action_type, "speed_range", None):  # the car gets them with its first action
        cars["min_speed"][cars["is_ego"]], cars["max_speed"][cars["is_ego"]] = limits
    cars["cache"]["anchor"], cars["cache"]["anchor_power"], cars["cache"]["asked_lane"] = 1, 1, -1
    return cars, {
        "count": len(cars),
        "ego": env.road.vehicles.index(env.vehicle),
        "frame": getattr(env.road, "steps", 0) % (env.config["simulation_frequency"] // 2),
        "stream": stream_of(env.np_random.bit_generator),
        "ranked": False,
    }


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


def judge(env, seed, first, steps):
    tally = Counter(episodes=1)
    same, same_ending = close(env.reset(seed=seed)[0], first), True
    for _, action, theirs in steps:
        ours = env.step(action)
        same &= all(map(close, ours, theirs))
        if ours[2:4] != theirs[2:4] or (any(ours[2:4]) and ours[4]["crashed"] != theirs[4]["crashed"]):
            same_ending = False
            break
    tally.update({"same ending": int(same_ending), "same throughout": int(same and same_ending)})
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

"""Compares the engine with plain `gymnasium.make` in a fresh process, on random configs and actions.

    python benchmarks/fidelity.py [--episodes 500] [ID ...]

At the intersection, each step is also repeated from highway-env's own state before it.
"""

import argparse
import warnings
from collections import Counter

import gymnasium
import loky
import numpy as np

from drive_risk import make_env
from drive_risk.envs.scenario import load_scenario
from drive_risk.sim.kernels.draws import stream_of
from drive_risk.sim.kernels.features import FEATURES
from drive_risk.sim.kernels.vehicle import IDM, MAX_ROUTE_LANES, MDP, VEHICLE

IDS = ("highway-v0", "highway-fast-v0", "two-way-v0", "intersection-v0", "intersection-v2")
EPISODES_PER_CONFIG = 2


def draw_config(env_id, rng):
    """Each setting is changed with probability one half."""

    def pick(*values):
        return values[rng.integers(len(values))]

    def some(**settings):
        return {key: value for key, value in settings.items() if rng.random() < 0.5}

    def flags(*names):
        return {name: pick(True, False) for name in names}

    frames, steps = pick((5, 1), (15, 1), (10, 2), (15, 3), (8, 4), (6, 1))
    config = {"simulation_frequency": frames, "policy_frequency": steps} if pick(True, False) else {}
    low = pick(0, 5, 15) if "intersection" not in env_id else pick(0, 2)
    speeds = np.linspace(low, low + pick(9, 15, 20), pick(2, 3, 5)).tolist()
    lateral, longitudinal = pick((True, True), (True, False), (False, True))
    config["action"] = some(target_speeds=speeds) | pick(
        {}, {"lateral": lateral, "longitudinal": longitudinal}
    )
    kinematics = some(
        vehicles_count=pick(1, 2, 7, 20),
        features=rng.permutation(FEATURES)[: rng.integers(2, 14)].tolist(),
        features_range={"x": [-50, 150], "vy": [-5, 5], "heading": [-4, 4]},
        order=pick("sorted", "shuffled"),
        **flags("absolute", "normalize", "clip", "see_behind", "observe_intentions", "include_obstacles"),
    )
    grid = {"type": "TimeToCollision", **some(horizon=pick(3, 8))}
    config["observation"] = pick({}, grid, *[{"type": "Kinematics", **kinematics}] * 2)
    config |= some(high_speed_reward=rng.uniform(0.1, 2), **flags("neighbour_vehicles_connected_lanes"))
    if "two-way" in env_id:
        return config | some(left_lane_reward=rng.uniform(-1, 1))
    config |= some(
        duration=pick(4, 7.5, 16),
        collision_reward=-rng.uniform(0.5, 9),
        reward_speed_range=[pick(2, 8), pick(9, 28)],
        **flags("normalize_reward", "offroad_terminal"),
    )
    if "intersection" in env_id:
        return config | some(
            destination=pick("o1", "o2", "o3", None),
            initial_vehicle_count=pick(0, 1, 5, 18),
            spawn_probability=rng.uniform(),
            arrived_reward=rng.uniform(1, 3),
        )
    lanes = pick(1, 2, 3, 6)
    config |= pick({}, {"lanes_count": lanes}, {"lanes_count": lanes, "initial_lane_id": pick(0, lanes - 1)})
    return config | some(
        vehicles_count=pick(0, 3, 12, 25),
        vehicles_density=rng.uniform(0.5, 2.5),
        ego_spacing=rng.uniform(0.7, 3),
        right_lane_reward=rng.uniform(0, 0.5),
    )


def play_plainly(env_id, config, seeds):
    """Episodes of highway-env alone: the first observation, then (state before, action, result) per step."""
    warnings.simplefilter("ignore")
    env, episodes = gymnasium.make(f"highway_env:{env_id}", config=config), []
    for seed in seeds:
        first, _ = env.reset(seed=seed)
        driver, steps = np.random.default_rng([seed, 1]), []
        while not (steps and any(steps[-1][2][2:4])):
            state = snapshot(env.unwrapped) if "intersection" in env_id else None
            action = int(driver.integers(env.action_space.n))
            steps.append((state, action, env.step(action)))
        episodes.append((first, steps))
    return episodes


def snapshot(env):
    """A highway-env environment's state, as the engine's VEHICLEs and the fields of its SLOT."""
    lanes, cars = env.road.network.lanes_dict(), np.zeros(len(env.road.vehicles), VEHICLE)
    names = list(lanes)
    for row, car in zip(cars, env.road.vehicles, strict=True):
        (row["x"], row["y"]), row["heading"], row["speed"] = car.position, car.heading, car.speed
        row["cos"], row["sin"] = np.cos(car.heading), np.sin(car.heading)
        row["half_length"], row["half_width"] = car.LENGTH / 2, car.WIDTH / 2
        row["is_ego"], row["crashed"], row["doomed"] = car is env.vehicle, car.crashed, car.impact is not None
        row["push_x"], row["push_y"] = (0, 0) if car.impact is None else car.impact
        row["s"], row["lateral"] = car.lane.local_coordinates(car.position)
        row["on_lanes"] = sum(
            int(lane.on_lane(car.position, margin=1)) << k for k, lane in enumerate(lanes.values())
        )
        row["lane"], row["target_lane"] = names.index(car.lane_index), names.index(car.target_lane_index)
        route = [names.index((*leg[:2], 0)) for leg in car.route or ()]
        row["route"], row["route_length"] = np.pad(route, (0, MAX_ROUTE_LANES - len(route))), len(route)
        row["target_speed"], row["yielding"] = car.target_speed, getattr(car, "is_yielding", False)
        row["exponent"], row["timer"] = getattr(car, "DELTA", 4), getattr(car, "timer", 0)
        row["kind"], row["speed_index"] = (MDP, car.speed_index) if car is env.vehicle else (IDM, 0)
        row["min_speed"], row["max_speed"] = car.MIN_SPEED, car.MAX_SPEED
        row["changes_lanes"] = getattr(car, "enable_lane_change", False)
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
    return np.allclose(ours, theirs, rtol=1e-6, atol=1e-5)


def same_rows(ours, theirs):
    """Equal but for the order of the rows, which rounding decides between cars that are level."""
    ours, theirs = ours.reshape(len(ours), -1), theirs.reshape(len(theirs), -1)
    matches = np.isclose(ours[:, None], theirs[None], rtol=1e-6, atol=1e-5).all(-1)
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
    return tally


def compare(env_id, episodes, seed=0):
    rng, tally = np.random.default_rng([seed, IDS.index(env_id)]), Counter()
    with loky.ProcessPoolExecutor(1) as fresh_process:
        for start in range(seed, seed + episodes, EPISODES_PER_CONFIG):
            config, seeds = draw_config(env_id, rng), range(start, start + EPISODES_PER_CONFIG)
            complete = load_scenario(env_id, config).config
            played = fresh_process.submit(play_plainly, env_id, complete, seeds).result()
            env = make_env(env_id, config=config, backend="compiled")
            for episode_seed, (first, steps) in zip(seeds, played, strict=True):
                verdict = judge(env, episode_seed, first, steps)
                tally.update(verdict)
                if not verdict["same throughout"]:
                    slowest = min(result[4]["speed"] for _, _, result in steps)
                    print(f"  seed {episode_seed} differs; the ego's lowest speed was {slowest:.2f} m/s")
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=IDS)
    parser.add_argument("--episodes", type=int, default=500)
    options = parser.parse_args()
    for name in options.ids:
        print(name, dict(compare(name, options.episodes)), flush=True)

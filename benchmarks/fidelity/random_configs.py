"""Random highway-env configs for each case that `compiled.py` checks.

A case is an id, followed by any of `+steered`, `+dynamic`, `+grid`, `+tied-grid` and `+lidar`.
"""

import numpy as np

from drive_risk.sim.kernels.features import FEATURES


class Dice:
    def __init__(self, rng):
        self.rng, self.uniform = rng, rng.uniform

    def pick(self, *values):
        return values[self.rng.integers(len(values))]

    def some(self, **settings):
        """Each setting with probability one half."""
        return {key: value for key, value in settings.items() if self.rng.random() < 0.5}

    def flags(self, *names):
        return {name: self.pick(True, False) for name in names}

    def features(self, *others):
        return self.rng.permutation([*FEATURES, *others])[: self.rng.integers(2, 14)].tolist()

    def axes(self):
        lateral, longitudinal = self.pick((True, True), (True, True), (True, False), (False, True))
        return {"lateral": lateral, "longitudinal": longitudinal}


def draw_config(case, rng):
    (env_id, *variants), dice = case.split("+"), Dice(rng)
    road = next(draw for prefix, draw in ROADS.items() if env_id.startswith(prefix))
    frames, steps = dice.pick((5, 1), (15, 1), (15, 2), (15, 3), (8, 4), (6, 1), (15, 5))
    config = dice.pick({}, {"simulation_frequency": frames, "policy_frequency": steps})
    config |= dice.some(**dice.flags("neighbour_vehicles_connected_lanes", "show_trajectories"))
    steered = (
        road is racetrack or env_id == "intersection-v1" or not {"steered", "dynamic"}.isdisjoint(variants)
    )
    dynamical = "dynamic" in variants or env_id == "intersection-v1"
    config["action"] = steering(dice, dynamical) if steered else meta_actions(dice, road)
    if env_id.startswith(("merge", "roundabout")) and config["action"]["type"] == "ContinuousAction":
        config["action"]["longitudinal"] = not config["action"]["lateral"]  # their rewards fail on two axes
    seen = dice.pick(kinematics, kinematics, *([grid, lidar] if steered else [time_to_collision]))
    named = {"grid": grid, "tied-grid": tied_grid, "lidar": lidar}
    seen = next((named[variant] for variant in variants if variant in named), seen)
    if seen is not kinematics or dice.pick(True, True, False):
        config["observation"] = seen(dice)
    return config | road(dice)


def meta_actions(dice, road):
    slow = road in (intersection, roundabout)
    low = (
        dice.pick(0, 2) if slow else dice.pick(5 if road is merge else 0, 5, 15)
    )  # a merge has no time limit
    speeds = np.linspace(low, low + dice.pick(9, 15, 20), dice.pick(2, 3, 5)).tolist()
    return {"type": "DiscreteMetaAction", **dice.some(target_speeds=speeds), **dice.axes()}


def steering(dice, dynamical):
    kind = dice.pick(
        *[{"type": "ContinuousAction"}] * 2,
        {"type": "DiscreteAction", **dice.some(actions_per_axis=dice.pick(2, 5))},
    )
    return (
        kind
        | dice.axes()
        | {"dynamical": dynamical}
        | dice.some(
            acceleration_range=[-dice.uniform(1, 8), dice.uniform(1, 8)],
            steering_range=dice.pick([-0.03, 0.03], [-0.2, 0.3], [-1.0, 1.0]),
            speed_range=dice.pick([0, 12], [5, 30], [-3, 8]),
            **dice.flags("clip"),
        )
    )


def kinematics(dice):
    return {"type": "Kinematics"} | dice.some(
        vehicles_count=dice.pick(1, 2, 7, 20),
        features=dice.features(),
        features_range={"x": [-50, 150], "vy": [-5, 5], "heading": [-4, 4]},
        order=dice.pick("sorted", "shuffled"),
        **dice.flags(
            "absolute", "normalize", "clip", "see_behind", "observe_intentions", "include_obstacles"
        ),
    )


def time_to_collision(dice):
    return {"type": "TimeToCollision"} | dice.some(horizon=dice.pick(3, 8))


def grid(dice):
    size, step = dice.pick(
        ([[-27.5, 27.5], [-27.5, 27.5]], [5, 5]),
        ([[-18, 18], [-18, 18]], [3, 3]),
        ([[-21.3, 95], [-9.1, 11]], [7.5, 2.5]),
    )
    return (
        {"type": "OccupancyGrid", "absolute": False}
        | dice.pick({}, {"grid_size": size, "grid_step": step})
        | dice.some(
            features=dice.features("on_road"),
            features_range={"x": [-100, 100], "y": [-100, 100], "vx": [-20, 20], "heading": [-4, 4]},
            **dice.flags("align_to_vehicle_axes", "clip", "as_image"),
        )
    )


def tied_grid(dice):
    """Grids where rounding decides: lanes on the cells' edges, or a cell where the road's 100 m end."""
    size, step = dice.pick(([[-32, 32], [-32, 32]], [2, 2]), ([[-21.3, 130], [-9.1, 11]], [7.5, 2.5]))
    return grid(dice) | {"grid_size": size, "grid_step": step}


def lidar(dice):
    options = dice.some(
        cells=dice.pick(5, 36, 128), maximum_range=dice.pick(25, 150), **dice.flags("normalize")
    )
    return {"type": "LidarObservation"} | options


def pay_for_speed(dice):
    return dice.some(
        duration=dice.pick(4, 7.5, 16),
        high_speed_reward=dice.uniform(0.1, 2),
        collision_reward=-dice.uniform(0.5, 9),
        reward_speed_range=[dice.pick(2, 8), dice.pick(9, 28)],
        **dice.flags("normalize_reward", "offroad_terminal"),
    )


def highway(dice):
    lanes = dice.pick(1, 2, 3, 6)
    road = dice.pick(
        {}, {"lanes_count": lanes}, {"lanes_count": lanes, "initial_lane_id": dice.pick(0, lanes - 1)}
    )
    return (
        pay_for_speed(dice)
        | road
        | dice.some(
            vehicles_count=dice.pick(0, 3, 12, 25),
            vehicles_density=dice.uniform(0.5, 2.5),
            ego_spacing=dice.uniform(0.7, 3),
            right_lane_reward=dice.uniform(0, 0.5),
        )
    )


def intersection(dice):
    return pay_for_speed(dice) | dice.some(
        destination=dice.pick("o1", "o2", "o3", None),
        initial_vehicle_count=dice.pick(0, 1, 5, 18),
        spawn_probability=dice.uniform(),
        arrived_reward=dice.uniform(1, 3),
    )


def two_way(dice):
    return dice.some(high_speed_reward=dice.uniform(0.1, 2), left_lane_reward=dice.uniform(-1, 1))


def racetrack(dice):
    return {"duration": dice.pick(4, 10, 40)} | dice.some(
        other_vehicles=dice.pick(0, 4, 12),
        collision_reward=-dice.uniform(0.5, 9),
        action_reward=dice.uniform(-1, 0),
        lane_centering_cost=dice.uniform(0, 8),
        lane_centering_reward=dice.uniform(0, 2),
        **dice.flags("terminate_off_road"),
    )


def merge(dice):
    return drivers(dice) | dice.some(
        collision_reward=-dice.uniform(0.5, 9),
        right_lane_reward=dice.uniform(0, 0.5),
        high_speed_reward=dice.uniform(0.1, 2),
        reward_speed_range=[dice.pick(2, 8), dice.pick(9, 28)],
        merging_speed_reward=dice.uniform(-2, 0),
        lane_change_reward=dice.uniform(-1, 0),
    )


def roundabout(dice):
    return drivers(dice) | dice.some(
        duration=dice.pick(4, 7.5, 13),
        incoming_vehicle_destination=dice.pick(0, 1, 2),
        collision_reward=-dice.uniform(0.5, 9),
        high_speed_reward=dice.uniform(0.1, 2),
        lane_change_reward=dice.uniform(-1, 0),
        **dice.flags("normalize_reward"),
    )


def drivers(dice):
    kind = dice.pick(*["IDM"] * 9, "Linear", "Aggressive", "Defensive")
    return {"other_vehicles_type": f"highway_env.vehicle.behavior.{kind}Vehicle"}


# The start of an id, and what draws its road's own settings.
ROADS = {
    "highway": highway,
    "intersection": intersection,
    "two-way": two_way,
    "racetrack": racetrack,
    "merge": merge,
    "roundabout": roundabout,
}

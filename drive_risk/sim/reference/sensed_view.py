"""Has highway-env observe reported cars in place of the true ones."""

from copy import copy
from typing import Any

import numpy as np
from highway_env.envs.common.observation import GrayscaleObservation
from highway_env.vehicle.kinematics import Vehicle


def observe_reports(env: Any, reports: np.ndarray) -> Any:
    """Repeat an unwrapped env's latest observation, with the CARs `reports` around its ego."""
    road, seen, generator = env.road, env.observation_type, env.np_random.bit_generator
    others = [body for body in (*road.objects, *road.vehicles) if body.solid and body is not env.vehicle]
    alike = {(np.float32(body.LENGTH / 2), np.float32(body.WIDTH / 2)): body for body in others[::-1]}
    ghosts = [_ghost(alike.get((car["half_length"], car["half_width"]), env.vehicle), car) for car in reports]
    stream, env.road = generator.state, copy(road)
    env.road.vehicles = [env.vehicle, *(ghost for ghost in ghosts if isinstance(ghost, Vehicle))]
    env.road.objects = [ghost for ghost in ghosts if not isinstance(ghost, Vehicle)]
    env.road.objects += [body for body in road.objects if not body.solid]
    if isinstance(seen, GrayscaleObservation):  # the new picture replaces the true one in the stack
        seen.obs = np.roll(seen.obs, 1, axis=0)
    try:
        return type(seen).observe(seen).copy()
    finally:
        env.road, generator.state = road, stream


def _ghost(model: Any, car: np.void) -> Any:
    """It has the looks of `model`, and no more of a car than sensors can tell."""
    ghost, network = copy(model), model.road.network
    ghost.position = np.array([car["x"], car["y"]])
    ghost.heading, ghost.speed, ghost.crashed = car["heading"], car["speed"], car["crashed"]
    ghost.lane_index = network.get_closest_lane_index(ghost.position, ghost.heading)
    ghost.lane, ghost.route, ghost.history = network.get_lane(ghost.lane_index), None, ()
    return ghost

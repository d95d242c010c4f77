"""Subclasses and a wrapper of the kinds that people write, for `hybrid.py` and the tests."""

import gymnasium
import numpy as np
from highway_env.envs.highway_env import HighwayEnv, HighwayEnvFast
from highway_env.road.lane import SineLane, StraightLane
from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Obstacle


def comfort(car):
    """Pays for speed and for the right lane, and charges for steering, braking and a crash."""
    effort = abs(car.action["steering"]) + abs(car.action["acceleration"]) / 10
    return car.speed * np.cos(car.heading) / 30 + car.lane_index[2] / 10 - effort - 5 * car.crashed


class OwnReward(HighwayEnvFast):
    def _reward(self, action):
        return comfort(self.vehicle)


class Comfort(gymnasium.Wrapper):
    def step(self, action):
        obs, _, terminated, truncated, info = self.env.step(action)
        return obs, comfort(self.unwrapped.vehicle), terminated, truncated, info


class Lorry(IDMVehicle):
    LENGTH, WIDTH, TIME_WANTED, COMFORT_ACC_MAX = 11.7, 2.5, 2.0, 1.5


class Roadworks(HighwayEnv):
    """In a bend, the right lane is blocked and then ends. Some cars are lorries; one has broken down."""

    def _create_road(self):
        network, lanes = RoadNetwork(), self.config["lanes_count"] + 1
        for lane in range(lanes):
            y, limit = 4 * lane, 32 - 2 * lane
            network.add_lane("a", "b", StraightLane([0, y], [300, y], speed_limit=limit))
            network.add_lane("b", "c", SineLane([300, y], [600, y], 3, np.pi / 150, 0, speed_limit=limit))
            if lane < lanes - 1:
                network.add_lane("c", "d", StraightLane([600, y], [5000, y], speed_limit=limit))
        linked, trails = self.config["neighbour_vehicles_connected_lanes"], self.config["show_trajectories"]
        self.road = Road(network, None, None, self.np_random, trails, linked)
        place = self.np_random.uniform(150, 280)
        self.road.objects.append(Obstacle.make_on_lane(self.road, ("b", "c", lanes - 1), place, speed=0))

    def _create_vehicles(self):
        road, draw, lanes = self.road, self.np_random, self.config["lanes_count"] + 1
        start = road.network.get_lane(("a", "b", draw.integers(lanes))).position(30, 0)
        self.vehicle = self.action_type.vehicle_class(road, start, 0, 25)
        road.vehicles.append(self.vehicle)
        for place in range(self.config["vehicles_count"]):
            along = 60 + place * 24 / self.config["vehicles_density"] + draw.uniform(0, 5)
            stretch = min(int(along // 300), 2)
            lane = (*"abcd"[stretch : stretch + 2], draw.integers(lanes - (stretch == 2)))
            kind = Lorry if draw.random() < 0.2 else IDMVehicle
            road.vehicles.append(kind.make_on_lane(road, lane, along - 300 * stretch, draw.uniform(18, 26)))
            road.vehicles[-1].randomize_behavior()
        road.vehicles.append(Vehicle.make_on_lane(road, ("c", "d", 0), draw.uniform(100, 200), speed=0))

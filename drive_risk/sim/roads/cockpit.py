"""What a scripted driver sees and can do."""

from typing import Any

import numpy as np

from drive_risk.sim.kernels.sensors import VIEW_FEATURES

LANE_WIDTH = 4.0
BRAKING = 4.5  # m/s² that repeated SLOWER achieves, unless the target speeds lie close together
WARINESS = 4.0  # m/s that a leader is expected to lose, for each m/s² that the ego lacks of that


class Cockpit:
    """Views in metres and seconds: `ego[feature]` is `[envs]`, `cars[feature]` is `[envs, cars]`."""

    def __init__(self, road: Any, view: np.ndarray, gap: float) -> None:
        values = np.moveaxis(view * road.view_scale(), -1, 0)
        self.ego = dict(zip(VIEW_FEATURES, values[:, :, 0], strict=True))
        self.cars = dict(zip(VIEW_FEATURES, values[:, :, 1:], strict=True))
        self.present = self.cars["presence"] > 0
        self.speed = np.hypot(self.ego["vx"], self.ego["vy"])
        self.road, self.gap, self.speeds = road, gap, road.speeds
        self.braking = min(BRAKING, 0.9 * np.abs(np.diff(self.speeds)).mean())
        self.action = road.blueprint.sample.action_type.actions_indexes

    def slowest(self) -> np.ndarray:
        return np.full(len(self.speed), self.action["SLOWER"])

    def fastest(self) -> np.ndarray:
        return np.full(len(self.speed), self.action["FASTER"])

    def stay_below(self, limit: np.ndarray) -> np.ndarray:
        """The action that heads for the highest target speed within `limit`."""
        wanted = np.maximum(np.searchsorted(self.speeds, limit, side="right") - 1, 0)
        present = np.abs(self.speed[:, None] - self.speeds).argmin(1)
        target = np.abs(self.ego["target_speed"][:, None] - self.speeds).argmin(1)
        faster = (wanted > target) & (wanted > present)
        actions = [self.action["SLOWER"], self.action["FASTER"]]
        return np.select([wanted < target, faster], actions, self.action["IDLE"])

    def nearest(self, among: np.ndarray, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least `distance` among some of the cars, inf if there is none; and that car's vx."""
        distance = np.pad(
            np.where(among & self.present, distance, np.inf), ((0, 0), (1, 0)), constant_values=np.inf
        )
        index = distance.argmin(1)[:, None]
        speeds = np.pad(self.cars["vx"], ((0, 0), (1, 0)))
        return np.take_along_axis(distance, index, 1)[:, 0], np.take_along_axis(speeds, index, 1)[:, 0]

    @property
    def lane(self) -> np.ndarray:
        """On a straight road, the lane that the ego is heading for, counted from the left."""
        return np.rint((self.ego["y"] + self.ego["target_offset"]) / LANE_WIDTH)

    def on_lane(self, lane: np.ndarray | int) -> np.ndarray:
        """On a straight road, the cars that are in a lane or moving into it."""
        offset = self.cars["y"] - LANE_WIDTH * np.reshape(lane, (-1, 1))
        return np.minimum(np.abs(offset), np.abs(offset + self.cars["vy"])) < 0.7 * LANE_WIDTH

    def alongside(self, room: float, seconds: Any) -> np.ndarray:
        """On a straight road, the cars that come within `room` of the ego's x in so many seconds."""
        x, drift = self.cars["x"], seconds * (self.cars["vx"] - self.speed[:, None])
        return (x + np.minimum(drift, 0) < room) & (x + np.maximum(drift, 0) > -room)

    def following_speed(self, lane: np.ndarray | int, distance: float, reaction: float) -> np.ndarray:
        """The top speed from which braking after `reaction` seconds stays `distance` behind a leader."""
        leaders = self.on_lane(lane) & (self.cars["x"] > 0) & (self.cars["cos_h"] > 0)
        room, speed = self.nearest(leaders, self.cars["x"])
        speed = speed - WARINESS * (BRAKING - self.braking)
        lead = self.braking * reaction
        return speed - lead + np.sqrt(np.maximum(lead**2 + 2 * self.braking * (room - distance), 0))

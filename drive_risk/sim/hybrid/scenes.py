"""Reads the lanes and rules of a running highway-env environment into the engine's SCENE."""

from typing import Any

import numpy as np
from highway_env.road.regulation import RegulatedRoad

from drive_risk.sim.changes import Unsupported, require_shipped
from drive_risk.sim.compiled.network import fill_lanes, what_network_lacks
from drive_risk.sim.hybrid.bodies import Lanes
from drive_risk.sim.kernels.scene import SCENE
from drive_risk.sim.kernels.vehicle import MAX_SPEEDS
from drive_risk.sim.snapshot import Snapshot, containers

# Members that the frame loop never uses.
_BUILDERS = {
    *("__init__", "DEFAULT_WIDTH", "from_config", "to_config", "add_lane", "add_lane_bidirectional"),
    *("straight_road_network", "random_lane_index", "shortest_path", "bfs_paths"),
}
_KEPT_SCENES = 32
_scenes: dict[Any, np.ndarray] = {}  # most classes build the same road in every episode


class Layout:
    """A road network as it is now. `watch` holds for as long as it stays so."""

    def __init__(self, network: Any) -> None:
        found = network.lanes_dict()
        self.network = network
        self.lanes = Lanes(list(found), list(found.values()), {name: k for k, name in enumerate(found)})
        parts = [vars(network), *map(vars, found.values())]
        self.watch = Snapshot(containers(parts))
        self._key = tuple(
            (name, type(lane), *map(_value, vars(lane).values())) for name, lane in found.items()
        )

    def check(self) -> None:
        """Raise `Unsupported` if the network or a lane behaves in its own way."""
        for part in (self.network, *self.lanes.lanes):
            require_shipped(part, but=_BUILDERS)

    def scene(self, env: Any) -> np.ndarray:
        """A SCENE array of length 1, which others may share."""
        road, config, ego = env.road, env.config, env.vehicle
        speeds = () if ego is None else tuple(getattr(ego, "target_speeds", [ego.MAX_SPEED]))
        rules = (isinstance(road, RegulatedRoad), bool(road.neighbour_vehicles_connected_lanes))
        settings = (config["simulation_frequency"], config["policy_frequency"], *rules, speeds)
        key = self._key, settings
        if (found := _scenes.get(key)) is None:
            if len(_scenes) == _KEPT_SCENES:
                _scenes.clear()
            found = _scenes[key] = self._build(*settings)
        return found

    def _build(
        self, frames: float, steps: float, regulated: bool, connected: bool, speeds: tuple[float, ...]
    ) -> np.ndarray:
        if lacking := what_network_lacks(self.network):
            raise Unsupported(lacking)
        if len(speeds) > MAX_SPEEDS:
            raise Unsupported(f"more than {MAX_SPEEDS} target_speeds")
        scenes = np.zeros(1, SCENE)
        scene, controls = scenes[0], scenes[0]["controls"]
        scene["dt"], scene["step_seconds"] = 1 / frames, 1 / steps
        scene["rule_period"] = int(1 / scene["dt"] / RegulatedRoad.REGULATION_FREQUENCY) if regulated else 0
        if regulated and not scene["rule_period"]:
            raise Unsupported("a right of way at so low a simulation_frequency")
        controls["speed_count"], controls["top_speed"] = len(speeds), max(speeds, default=0)
        controls["target_speeds"][: len(speeds)] = speeds
        fill_lanes(scene, self.network, connected)
        return scenes


def _value(attribute: Any) -> Any:
    """As part of a key. Only numbers and arrays give a lane its shape."""
    if isinstance(attribute, np.ndarray):
        return attribute.dtype.char, attribute.tobytes()
    return attribute if isinstance(attribute, (int, float, np.generic)) else None

"""Whether the engine computes a configuration exactly, on the installed highway-env."""

import hashlib
import inspect
from pathlib import Path

import highway_env
from highway_env.envs.common.abstract import AbstractEnv
from highway_env.envs.common.action import DiscreteMetaAction
from highway_env.envs.common.observation import KinematicObservation, TimeToCollisionObservation
from highway_env.envs.highway_env import HighwayEnv, HighwayEnvFast
from highway_env.envs.intersection_env import ConnectedLaneIntersectionEnv, IntersectionEnv
from highway_env.envs.two_way_env import TwoWayEnv
from highway_env.road.lane import CircularLane, StraightLane
from highway_env.road.regulation import RegulatedRoad
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.controller import MDPVehicle

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.isolation import SHARED_CONSTANTS
from drive_risk.sim.kernels import scene
from drive_risk.sim.overtaking_road import OvertakingRoad

LAYOUTS: dict[type, int] = {
    HighwayEnv: scene.HIGHWAY,
    HighwayEnvFast: scene.HIGHWAY,
    IntersectionEnv: scene.INTERSECTION,
    ConnectedLaneIntersectionEnv: scene.INTERSECTION,
    TwoWayEnv: scene.TWO_WAY,
    OvertakingRoad: scene.OVERTAKING,
}

MIRRORED_VERSION = "1.12.2"
MIRRORED_DIGEST = "32a8cf0897a5d3da"
_MIRRORED_FILES = (
    *("utils", "road/lane", "road/road", "road/regulation"),
    *("vehicle/objects", "vehicle/kinematics", "vehicle/controller", "vehicle/behavior"),
    *("envs/highway_env", "envs/intersection_env", "envs/two_way_env"),
    *("envs/common/abstract", "envs/common/action", "envs/common/observation", "envs/common/finite_mdp"),
)
_MIRRORED_CLASSES = (
    *(IDMVehicle, MDPVehicle, RegulatedRoad, StraightLane, CircularLane, AbstractEnv),
    *(HighwayEnvFast, ConnectedLaneIntersectionEnv, TwoWayEnv),
    *(DiscreteMetaAction, KinematicObservation, TimeToCollisionObservation),
)


def what_is_lacking(blueprint: Blueprint) -> str | None:
    """The first setting that the engine does not compute, as a phrase; None if there is none."""
    config = blueprint.config
    seen, action = config["observation"], config["action"]
    features = seen.get("features") or []
    checks = {
        f"the environment {blueprint.spec.id}": blueprint.env_class in LAYOUTS,
        "registered wrappers": not blueprint.spec.additional_wrappers,
        f"{action['type']} actions": action["type"] == "DiscreteMetaAction",
        f"{seen['type']} observations": seen["type"] in ("Kinematics", "TimeToCollision"),
        f"{config['other_vehicles_type']} drivers": blueprint.driver_class is IDMVehicle,
        "manual_control": not config["manual_control"],
        "show_trajectories": not config["show_trajectories"],
        f"more than {scene.MAX_LANES} lanes": config.get("lanes_count", 0) <= scene.MAX_LANES,
        f"more than {scene.MAX_SPEEDS} target speeds": len(action.get("target_speeds") or [])
        <= scene.MAX_SPEEDS,
        "repeated features": len(set(map(str, features))) == len(features),
        f"the destination {config.get('destination')}": config.get("destination") in (None, "o1", "o2", "o3"),
        f"this highway-env, which differs from release {MIRRORED_VERSION}": installed_digest()
        == MIRRORED_DIGEST,
    }
    return next((setting for setting, supported in checks.items() if not supported), None)


def installed_digest() -> str:
    """A digest of the highway-env code that the engine mirrors, and of changes made to it at run time."""
    folder = Path(highway_env.__file__).parent
    files = (folder / f"{name}.py" for name in _MIRRORED_FILES)
    parts = [path.read_text(encoding="utf-8") for path in files if path.exists()]
    for mirrored in _MIRRORED_CLASSES:
        for ancestor in (c for c in mirrored.mro() if c.__module__.startswith("highway_env")):
            for name, value in sorted(vars(ancestor).items()):
                if name.isupper() and name not in SHARED_CONSTANTS:
                    parts.append(f"{name}={value.tolist() if hasattr(value, 'tolist') else value}")
                elif inspect.isfunction(value) and not name.startswith("__"):
                    parts.append(f"{name}:{Path(value.__code__.co_filename).name}")
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]

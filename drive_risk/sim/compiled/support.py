"""Whether the engine computes a configuration exactly, on the installed highway-env."""

import hashlib
import inspect
from functools import cache
from pathlib import Path
from typing import Any

from highway_env import utils
from highway_env.envs.common import finite_mdp
from highway_env.envs.common.abstract import AbstractEnv
from highway_env.vehicle.behavior import IDMVehicle

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.changes import first_patch
from drive_risk.sim.compiled.controls import what_controls_lack
from drive_risk.sim.compiled.habits import DRIVER_CLASSES, HONOURED_CONSTANTS
from drive_risk.sim.compiled.observers import what_observers_lack
from drive_risk.sim.compiled.tables import what_tables_lack
from drive_risk.sim.patches import MIRRORED_CLASSES

MIRRORED_VERSION = "1.12.2"
MIRRORED_DIGEST = "764d4f8ecc8d75bf"
OTHER_RELEASE = f"this highway-env, which differs from release {MIRRORED_VERSION}"
MIRRORED = (utils, finite_mdp, AbstractEnv, *MIRRORED_CLASSES)


def what_is_lacking(blueprint: Blueprint) -> str | None:
    """The first setting that the engine does not compute, as a phrase; None if there is none."""
    config, road = blueprint.config, blueprint.road
    if road.digest is None or blueprint.env_class not in road.env_classes:
        return f"the environment {blueprint.spec.id}"
    if blueprint.unusual:
        return blueprint.unusual
    mirrored = (digest_of(*MIRRORED), digest_of(*road.env_classes)) == (MIRRORED_DIGEST, road.digest)
    drivers = (IDMVehicle,) if "config.other_vehicles_type" in road.ignored else DRIVER_CLASSES
    checks = {
        "registered wrappers": not blueprint.spec.additional_wrappers,
        f"other_vehicles_type {config['other_vehicles_type']}": blueprint.driver_class in drivers,
        "several controlled cars (controlled_vehicles)": config.get("controlled_vehicles", 1) == 1,
        "manual_control": not config["manual_control"],
        OTHER_RELEASE: mirrored,
    }
    lacking = next((setting for setting, supported in checks.items() if not supported), None)
    env = blueprint.sample
    return (
        lacking
        or first_patch(_own_parts((*MIRRORED, blueprint.env_class)), but=HONOURED_CONSTANTS)
        or what_controls_lack(env.action_type)
        or what_observers_lack(env.observation_type)
        or road.lacking()
        or what_tables_lack(env.road)
    )


@cache
def digest_of(*mirrored: Any) -> str:
    """A digest of the source of highway-env's modules, and of its classes with their ancestors."""
    files = sorted(set(map(inspect.getfile, _own_parts(mirrored))))
    text = "\n".join(Path(file).read_text(encoding="utf-8") for file in files)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _own_parts(mirrored: tuple[Any, ...]) -> list[Any]:
    """The modules, and those classes and ancestors that are highway-env's."""
    parts = dict.fromkeys(each for part in mirrored for each in getattr(part, "__mro__", [part]))
    return [part for part in parts if getattr(part, "__module__", "highway_env").startswith("highway_env")]

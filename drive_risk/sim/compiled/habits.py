"""The constants of highway-env's drivers and controllers, as the engine's HABITS."""

import math
from typing import Any

from highway_env.vehicle.behavior import AggressiveVehicle, DefensiveVehicle, IDMVehicle, LinearVehicle

DRIVER_CLASSES = (IDMVehicle, LinearVehicle, AggressiveVehicle, DefensiveVehicle)
CONSTANTS = {
    "speed_gain": "KP_A",
    "lateral_gain": "KP_LATERAL",
    "heading_gain": "KP_HEADING",
    "look_ahead": "TAU_PURSUIT",
    "acceleration": "COMFORT_ACC_MAX",
    "max_acceleration": "ACC_MAX",
    "jam_gap": "DISTANCE_WANTED",
    "time_gap": "TIME_WANTED",
    "politeness": "POLITENESS",
    "least_gain": "LANE_CHANGE_MIN_ACC_GAIN",
    "max_imposed_braking": "LANE_CHANGE_MAX_BRAKING_IMPOSED",
    "interval": "LANE_CHANGE_DELAY",
}
# Whatever their values, the engine computes what highway-env does.
HONOURED_CONSTANTS = frozenset(
    {
        *CONSTANTS.values(),
        *("COMFORT_ACC_MIN", "MAX_STEERING_ANGLE", "DELTA", "DELTA_RANGE"),
        *("ACCELERATION_PARAMETERS", "ACCELERATION_RANGE", "STEERING_PARAMETERS", "STEERING_RANGE"),
        # highway-env reads these only when it is imported.
        *("TAU_ACC", "TAU_HEADING", "TAU_LATERAL", "MERGE_ACC_GAIN", "MERGE_VEL_RATIO", "MERGE_TARGET_VEL"),
    }
)


def habits_of(driver: Any) -> tuple[Any, ...]:
    """The fields of HABITS, from anything with the constants as attributes. Those that it lacks are 0."""
    habits = {field: getattr(driver, name, 0.0) for field, name in CONSTANTS.items()}
    comfort = habits["acceleration"] * -getattr(driver, "COMFORT_ACC_MIN", 0.0)
    wheels = min(getattr(driver, "MAX_STEERING_ANGLE", 0.0), math.pi / 2)
    linear, closing_gain, gap_gain = hasattr(driver, "ACCELERATION_PARAMETERS"), 0.0, 0.0
    if linear:
        habits["speed_gain"], closing_gain, gap_gain = driver.ACCELERATION_PARAMETERS
        habits["heading_gain"], habits["lateral_gain"] = driver.STEERING_PARAMETERS
    closing_weight = 1 / (2 * math.sqrt(comfort)) if comfort > 0 else math.inf
    max_slip = math.sin(math.atan(math.tan(wheels) / 2))
    return *habits.values(), closing_weight, max_slip, closing_gain, gap_gain, linear

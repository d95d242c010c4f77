"""The presets' observation: a row for the ego, then one for each of the nearest cars in sight.

Its columns are FEATURES, then the fraction of the time that is left. docs/scenarios.md explains each.
"""

import numpy as np

from drive_risk.sim.kernels.sensors import VIEW_FEATURES as FEATURES

__all__ = ["FEATURES", "view_scale"]


def view_scale(road: str | None) -> np.ndarray:
    """What each of FEATURES is divided by, so that `view * view_scale(road)` is in metres and seconds."""
    straight = road in ("highway", "two-way")
    along, across, speed, drift = (50.0, 4.0, 15.0, 4.0) if straight else (20.0, 20.0, 8.0, 8.0)
    scales = {"x": along, "ahead": along, "y": across, "right": across, "target_offset": 4.0}
    scales |= {"vx": speed, "v_ahead": speed, "target_speed": speed, "vy": drift, "v_right": drift}
    return np.array([scales.get(feature, 1.0) for feature in FEATURES])

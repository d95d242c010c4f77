"""The presets' observation: a row for the ego, then one for each of the nearest cars in sight.

Its columns are FEATURES, then the fraction of the time that is left. docs/scenarios.md explains each.
"""

import numpy as np

from drive_risk.sim.kernels.sensors import VIEW_FEATURES as FEATURES
from drive_risk.sim.roads.road import Road, all_roads

__all__ = ["FEATURES", "view_scale"]


def view_scale(road: str | None) -> np.ndarray:
    """What each of FEATURES is divided by, so that `view * view_scale(road)` is in metres and seconds."""
    return next((known for known in all_roads() if known.name == road), Road).view_scale()

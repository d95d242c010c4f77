"""The presets' observation: a row for the ego, then one for each of the nearest cars in sight.

| Columns | Meaning |
| --- | --- |
| `presence` | 1 for a car; empty rows are all zero |
| `x`, `y`, `vx`, `vy`, `cos_h`, `sin_h` | in the road's frame; on a straight road, `x` is from the ego |
| `ahead`, `right`, `v_ahead`, `v_right` | relative to the ego, in its frame |
| `crashed` | 1 for a wreck |
| `target_speed`, `target_offset` | the ego's own set speed, and how far to its right its target lane lies |

A preset's observation has one more column, the fraction of the time that is left.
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

"""Trains the guardians that ship with the package: all of them in about 40 minutes of CPU.

python -m benchmarks.shipping.guardians [NAME ...]
"""

import sys

from drive_risk.shield import train_guardian
from drive_risk.shield.catalogue import SHIPPED
from drive_risk.shield.guardian import SUFFIX

# scenario -> steps, and the margin, which was chosen on seeds from 700,000,000
GUARDIANS = {
    "intersection": (2_000_000, 0.0055),
    "intersection-robust": (1_500_000, 0.005),
    "overtaking": (2_500_000, 0.003),
    "overtaking-robust": (1_500_000, 0.003),
    "highway": (9_000_000, 0.0008),
    "highway-v0": (1_500_000, 0.002),
    "highway-dense": (1_000_000, 0.002),
    "sentinel-highway": (1_500_000, 0.002),
    "merge": (700_000, 0.004),
    "merge-v0": (1_000_000, 0.004),
    "roundabout": (1_500_000, 0.014),
    "intersection-v2": (3_000_000, 0.005),
    "merge-v1": (1_000_000, 0.004),
    "roundabout-v1": (2_000_000, 0.004),
}
# These train on a preset, whose episodes are long enough to wait for a gap, with the newer id's drivers.
CONNECTED = {"config": {"neighbour_vehicles_connected_lanes": True}}
STAND_INS = {
    "intersection-v2": {"extends": "intersection", "name": "intersection-v2"} | CONNECTED,
    "roundabout-v1": {"extends": "roundabout", "name": "roundabout-v1"} | CONNECTED,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or GUARDIANS:
        steps, margin = GUARDIANS[name]
        guardian = train_guardian(STAND_INS.get(name, name), steps=steps, n_threads=1)
        guardian.design.margin = margin
        guardian.save(SHIPPED / f"{name}{SUFFIX}")

"""Trains the guardians that ship with the package: all of them in about half an hour of CPU.

python benchmarks/ship_guardians.py [NAME ...]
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
}

if __name__ == "__main__":
    for name in sys.argv[1:] or GUARDIANS:
        steps, margin = GUARDIANS[name]
        guardian = train_guardian(name, steps=steps, n_threads=1)
        guardian.design.margin = margin
        guardian.save(SHIPPED / f"{name}{SUFFIX}")

"""The list of figures that an evaluation reports, and how each is labelled and written."""

import math
from typing import NamedTuple

from drive_risk.sim.records import COLLISION_KINDS

TAIL_LEVELS = (0.01, 0.05, 0.25)
NEAR_MISS_TTC = 1.0  # s
RETURN = ".3f"


class Metric(NamedTuple):
    """A figure's label, with its unit, and its number format."""

    label: str
    spec: str

    @property
    def bounds(self) -> tuple[float, float]:
        """What the figure can be: a share, a signed return, or a physical size."""
        if self.spec.endswith("%"):
            return 0.0, 1.0
        return -math.inf if self.spec == RETURN else 0.0, math.inf


METRICS = {
    "collision_rate": Metric("Collisions", ".2%"),
    "offroad_rate": Metric("Off road", ".2%"),
    "success_rate": Metric("Success", ".1%"),
    "timeout_rate": Metric("Timeouts", ".1%"),
    "override_rate": Metric("Steps overridden", ".1%"),
    "mean_return": Metric("Mean return", RETURN),
    **{f"var_{alpha}": Metric(f"VaR {alpha:.0%}", RETURN) for alpha in TAIL_LEVELS},
    **{f"cvar_{alpha}": Metric(f"CVaR {alpha:.0%}", RETURN) for alpha in TAIL_LEVELS},
    "mean_cost": Metric("Mean cost", ".3g"),
    "mean_speed": Metric("Speed (m/s)", ".2f"),
    "time_to_goal": Metric("Time to goal (s, median)", ".1f"),
    "collisions_per_km": Metric("Collisions per km", ".3g"),
    "near_miss_rate": Metric("Near misses", ".2%"),
    "min_ttc": Metric("Least time to collision (s, median)", ".2f"),
    "hard_brakes_per_km": Metric("Hard brakes per km", ".2f"),
    "impact_speed": Metric("Impact speed (m/s, median)", ".1f"),
    **{f"collision_rate/{kind}": Metric(f"Collisions: {kind}", ".2%") for kind in COLLISION_KINDS[1:]},
    "other_crash_rate": Metric("Episodes where other cars crashed", ".1%"),
}

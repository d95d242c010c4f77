"""Could a policy have avoided its collisions?"""

from drive_risk.experiments.explanation.table import explain

__all__ = ["explain"]

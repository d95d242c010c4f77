"""Open a policy as a command names it, with its shield if one is asked for."""

from typing import Any

from drive_risk.envs.scenario import Scenario
from drive_risk.runs.policies import open_bare
from drive_risk.runs.sources import Opening, Source
from drive_risk.shield import shielded


def open_policy(source: Source, scenario: Scenario, opening: Opening) -> Any:
    """The policy, as `evaluate` takes it."""
    policy = open_bare(source, scenario, opening)
    if not opening.shielded:
        return policy
    return shielded(policy, caution=opening.caution or 1.0, guardian=opening.guardian, trust=opening.trust)

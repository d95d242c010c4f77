"""Reports and replays, made from finished evaluations."""

from drive_risk.report.page import write_report
from drive_risk.report.replay import write_replay

__all__ = ["write_replay", "write_report"]

"""Stress tests: find a policy's rare crashes, and estimate their rate."""

from drive_risk.experiments.stress.estimator import Failure, StressResult, stress

__all__ = ["Failure", "StressResult", "stress"]

"""Scripted drivers to compare with. Each maps `Batch.view()` to actions, and remembers nothing."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from drive_risk.errors import InputError, unknown_name

if TYPE_CHECKING:
    from drive_risk.envs.batch import Batch

BASELINES = ("cautious", "reckless", "rule-based")


def parse_baseline(text: str) -> tuple[str, float]:
    """A baseline's name, and the factor on its margins."""
    name, colon, gap = text.partition(":")
    if name not in BASELINES:
        raise unknown_name("baseline", name, BASELINES)
    if colon and not (name == "rule-based" and re.fullmatch(r"\d*\.?\d+", gap)):
        raise InputError(f"only rule-based takes a gap factor, written as in rule-based:1.5; got {text!r}")
    return name, float(gap or 1)


def make_baseline(name: str, batch: Batch) -> Callable[[np.ndarray], np.ndarray]:
    """The named driver for the batch's scenario. `rule-based:1.5` scales that driver's margins by 1.5."""
    name, gap = parse_baseline(name)
    if not (batch.road.drivers and batch.road.driver_actions <= set(batch.action_names)):
        raise InputError("baselines need the road of a preset, with all its meta-actions")
    return batch.road.driver(BASELINES.index(name), gap)

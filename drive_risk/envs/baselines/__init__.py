"""Scripted drivers to compare with. Each maps `Batch.view()` to actions, and remembers nothing."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from drive_risk.envs.baselines import highway, junction, two_way
from drive_risk.envs.baselines.cockpit import Cockpit
from drive_risk.errors import InputError, unknown_name

if TYPE_CHECKING:
    from drive_risk.envs.batch import Batch

BASELINES = ("cautious", "reckless", "rule-based")

_DRIVERS: dict[str, tuple[Callable[..., np.ndarray], ...]] = {
    "intersection": (Cockpit.slowest, Cockpit.fastest, junction.accept_gaps),
    "two-way": (two_way.follow, two_way.pass_blindly, two_way.accept_gaps),
    "highway": (Cockpit.slowest, Cockpit.fastest, highway.accept_gaps),
}


def parse_baseline(text: str) -> tuple[str, float]:
    """A baseline's name, and the factor on its margins."""
    name, colon, gap = text.partition(":")
    if name not in BASELINES:
        raise unknown_name("baseline", name, BASELINES)
    if colon and not (name == "rule-based" and re.fullmatch(r"\d*\.?\d+", gap)):
        raise InputError(f"only rule-based takes a gap factor, written as in rule-based:1.5; got {text!r}")
    return name, float(gap or 1)


def make_baseline(name: str, batch: "Batch") -> Callable[[np.ndarray], np.ndarray]:
    """The named driver for the batch's scenario. `rule-based:1.5` scales that driver's margins by 1.5."""
    name, gap = parse_baseline(name)
    road = batch.scenario.road
    needed = {"FASTER"} if road == "intersection" else {"FASTER", "LANE_LEFT"}
    if road is None or not needed <= set(batch.action_names):
        raise InputError(
            "baselines need an intersection, a two-way road or a highway, with all its meta-actions"
        )
    driver = _DRIVERS[road][BASELINES.index(name)]
    if driver is junction.accept_gaps:
        if not batch.scenario.config["destination"]:
            raise InputError("the rule-based driver needs a fixed destination")
        driver = partial(junction.accept_gaps, path=batch.blueprint.ego_path())
    return lambda view: driver(Cockpit(batch, view, gap))

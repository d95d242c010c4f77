"""The points of a sweep: those that a user names, or each key's usual range."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

from drive_risk.envs.scenario import Scenario
from drive_risk.envs.scenario_files import as_written
from drive_risk.envs.variants import value_of, variant
from drive_risk.errors import InputError
from drive_risk.limits import MAX_SWEEP_POINTS

# From the mildest to the harshest on each side of the usual value. Those in SHARES are shares of it.
RANGES = {
    "traffic.speed": ([0.8, 0.6], [1.2, 1.4]),
    "traffic.arrival_rate": ([0.5], [1.5, 2.0]),
    "traffic.time_gap": ([2 / 3, 1 / 3],),
    "observation.sight": ([2 / 3, 1 / 3],),
    "sensing.position_noise": ([0.5, 1.0, 2.0],),
    "sensing.speed_noise": ([0.5, 1.0, 2.0],),
    "sensing.dropout": ([0.05, 0.1, 0.2],),
    "sensing.latency": ([0.1, 0.3, 0.5],),
    "disturbances.hard_braking": ([0.02, 0.05],),
    "disturbances.failure_to_yield": ([0.02, 0.05],),
    "disturbances.oncoming_speeds_up": ([0.02, 0.05],),
    "disturbances.lost_command": ([0.02, 0.05],),
}
SHARES = ("traffic.time_gap", "observation.sight")


class Point(NamedTuple):
    changes: dict[str, Any]
    scenario: Scenario


def grid_points(scenario: Scenario, vary: Mapping[str, Iterable[Any]]) -> list[Point]:
    """Every combination, with the last key changing fastest. Numbers are put in order."""
    if not isinstance(vary, Mapping) or not vary:
        raise InputError(
            f"vary maps scenario keys to values, as in {{'traffic.speed': [0.8, 1.2]}}, not {vary!r}"
        )
    axes = {key: _axis(key, values) for key, values in vary.items()}
    if (count := math.prod(map(len, axes.values()))) > MAX_SWEEP_POINTS:
        raise InputError(f"the sweep has {count:,} points, and at most {MAX_SWEEP_POINTS:,} are allowed")
    every = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    return [Point(changes, variant(scenario, changes)) for changes in every]


def survey_points(scenario: Scenario, harshest_only: bool = False) -> list[Point]:
    """The scenario as it is, then one key at a time over RANGES, for the keys that apply to it."""
    points = [Point({}, scenario)]
    for key, sides in RANGES.items():
        usual = value_of(scenario, key)
        values = [value for side in sides for value in (side[-1:] if harshest_only else side)]
        if key in SHARES:
            values = [] if usual is None else [float(f"{usual * share:.2g}") for share in values]
        with suppress(InputError):
            points += [Point({key: v}, variant(scenario, {key: v})) for v in sorted({*values} - {usual})]
    return points


def _axis(key: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{key} needs a list of values, not {values!r}")
    if isinstance(values, range) and len(values) > MAX_SWEEP_POINTS:
        raise InputError(f"{key} has {len(values):,} values, and at most {MAX_SWEEP_POINTS:,} are allowed")
    listed = as_written(list(values))
    if not listed:
        raise InputError(f"{key} needs at least one value")
    if all(isinstance(value, Real) for value in listed):
        return sorted(set(listed))
    return [value for place, value in enumerate(listed) if value not in listed[:place]]

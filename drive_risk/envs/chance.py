"""An episode's draws above the traffic: its parameters, its disturbances and its sensors' errors.

Each is a hash of the episode's key and of a counter. They take nothing from highway-env's stream, so the
stock traffic of a seed stays as it is, and they do not depend on the slot or the backend.
"""

import numpy as np
from scipy.special import ndtri

from drive_risk.envs.schema import Distribution, DrawnTable, WrittenScenario
from drive_risk.limits import SENSING_LIMITS, TRAFFIC_LIMITS

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB)))
_COUNTERS = {name: counter for counter, name in enumerate([*TRAFFIC_LIMITS, *SENSING_LIMITS])}
_FIRST_STEP = 16  # lower counters belong to the parameters, and from the top down to `reseed`


def scramble(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's output function, on uint64."""
    keys = keys + _GOLDEN
    for shift, multiplier in _MIXERS:
        keys = (keys ^ (keys >> shift)) * multiplier
    return keys ^ (keys >> 31)


def _hash(keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    return scramble(keys ^ scramble(counters.astype(np.uint64)))


def _uniform(keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    return ((_hash(keys, counters) >> 12) + 0.5) / 2**52


def step_keys(keys: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A key for each episode's given step."""
    return _hash(keys, steps + _FIRST_STEP)


def step_uniform(keys: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A number in (0, 1) for each episode's given step."""
    return _uniform(keys, steps + _FIRST_STEP)


def reseed(slots: np.ndarray, seeds: np.ndarray) -> None:
    """Give SLOTs a key and a stream from their seeds, unlike those of the real episodes of these seeds."""
    words = scramble(
        scramble(seeds) ^ scramble(np.arange(_FIRST_STEP - 5, _FIRST_STEP, dtype=np.uint64))[:, None]
    )
    stream = slots["stream"]
    slots["key"], stream["high"], stream["low"], stream["increment_high"] = words[:4]
    stream["increment_low"], stream["spare"], stream["has_spare"] = words[4] | 1, 0, False


def draw_table(table: DrawnTable, keys: np.ndarray, out: np.ndarray) -> None:
    """Set the fields of the records `out` that the table names. A normal is clipped to the limits."""
    for name, limits in table.limits.items():
        if distribution := getattr(table, name):
            levels = _uniform(keys, np.array([_COUNTERS[name]]))
            out[name] = np.clip(_quantile(distribution, levels), *limits)


def drawn_columns(scenario: WrittenScenario, seeds: np.ndarray) -> dict[str, np.ndarray]:
    """By dotted key, the values in these seeds' episodes of the parameters that vary between episodes."""
    keys = scramble(seeds.astype(np.uint64))
    columns: dict[str, np.ndarray] = {}
    for title in ("traffic", "sensing"):
        table = getattr(scenario, title)
        if varying := [name for name, given in table if given and given.constant is None]:
            drawn = np.zeros(len(keys), [(name, float) for name in table.limits])
            draw_table(table, keys, drawn)
            columns |= {f"{title}.{name}": drawn[name] for name in varying}
    return columns


def _quantile(distribution: Distribution, levels: np.ndarray) -> np.ndarray:
    if distribution.uniform:
        return np.interp(levels, (0, 1), distribution.uniform)
    if distribution.normal:
        return distribution.normal[0] + distribution.normal[1] * ndtri(levels)
    values = np.array(distribution.choice)
    return values[(levels * len(values)).astype(int)]

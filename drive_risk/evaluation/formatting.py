"""Which figures a table or a sentence shows, and how they are written."""

from collections.abc import Iterable, Mapping, Sequence

from drive_risk.evaluation.estimate import Estimate
from drive_risk.evaluation.metrics import METRICS, Metric

Figures = Mapping[str, Estimate]

FIGURES = METRICS | {"accident_rate": Metric("Collisions or off road", ".2%")}
HEADLINE = (
    "collision_rate",
    "offroad_rate",
    "success_rate",
    "mean_cost",
    "mean_return",
    "mean_speed",
    "override_rate",
)


def style(key: str) -> str:
    """The format that writes an estimate of `key` with the digits that its interval supports."""
    return "%" if FIGURES[key].spec.endswith("%") else ""


def shown(keys: Iterable[str], rows: Sequence[Figures]) -> list[str]:
    """Those of `keys` that were measured in any of `rows`; off-road only where it occurred."""
    return [
        key for key in keys if any(key in row and (key != "offroad_rate" or row[key].value) for row in rows)
    ]


def figures_text(figures: Figures, keys: Iterable[str] = HEADLINE) -> str:
    """Such as `collisions 1.2% [0.9%, 1.6%], speed 24.3 [24.1, 24.5] m/s`."""
    return ", ".join(figure_text(key, figures[key]) for key in shown(keys, [figures]))


def figure_text(key: str, estimate: Estimate, sign: str = "") -> str:
    """One figure in a sentence, between its name and its unit."""
    name, _, unit = FIGURES[key].label.removesuffix(")").partition(" (")
    return f"{name.lower()} {estimate:{sign}{style(key)}} {unit}".rstrip()

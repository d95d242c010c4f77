"""A figure with its confidence interval."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A measured `value`, and an interval from `low` to `high` that covers the true one.

    `episodes` counts the episodes that the value rests on: for VaR and CVaR, those in the tail. A side that
    the data cannot bound is infinite, and `note` says why. The value is NaN when no episode bears on it.
    """

    value: float
    low: float
    high: float
    episodes: int = 0
    note: str = ""

    def __format__(self, spec: str) -> str:
        """Apply a number format to all three figures: `f"{rate:.1%}"` gives `1.2% [0.9%, 1.6%]`.

        A rate of zero is written as its upper bound, `< 0.37%`.
        """
        value, interval = self.parts(spec)
        return f"{value} {interval}".rstrip()

    def __str__(self) -> str:
        return format(self)

    def parts(self, spec: str = "") -> tuple[str, str]:
        """The value and the interval as two texts, for tables that set them apart."""
        if math.isnan(self.value):
            return "n/a", ""
        if self.value == self.low == 0 < self.high < math.inf:
            return f"< {_bound(self.high, spec)}", ""
        return _number(self.value, spec), f"[{_number(self.low, spec)}, {_number(self.high, spec)}]"


def _bound(value: float, spec: str) -> str:
    """Two significant digits, rounded up so that the bound stays true."""
    scale, unit = (100, "%") if spec.endswith("%") else (1, "")
    step = 10.0 ** (math.floor(math.log10(scale * value)) - 1)
    return f"{math.ceil(scale * value / step) * step:g}{unit}"


def _number(value: float, spec: str) -> str:
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    text = format(value, spec or ".4g")
    if value != 0 and spec.endswith("%") and float(text[:-1]) == 0:
        # A rare event must not be rounded to one that never happens.
        decimals = 1 - math.floor(math.log10(abs(100 * value)))
        return f"{value:.{decimals}%}"
    return text

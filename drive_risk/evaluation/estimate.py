"""A figure with its confidence interval."""

import math
import re
from dataclasses import dataclass

LEAST_WIDTH = 5  # of an interval, in units of its last printed digit
MAX_DECIMALS = 12
FIXED_POINT = re.compile(r"(?P<sign>[+ ]?)(?:\.(?P<decimals>\d+)(?=[f%]))?(?P<kind>[f%]?)")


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

    def __float__(self) -> float:
        return float(self.value)

    def __format__(self, spec: str) -> str:
        """All three figures, to the digits that the interval supports: `f"{rate:%}"` is `1.2% [0.9%, 1.6%]`.

        A precision, as in `.2%` or `.3f`, is the least number of decimals. A rate of zero is written as its
        upper bound, `< 0.37%`.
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
            return f"< {bound_text(self.high, spec)}", ""
        value, low, high = (self.written(number, spec) for number in (self.value, self.low, self.high))
        return value, f"[{low}, {high}]"

    def written(self, number: float, spec: str = "") -> str:
        """`number` to the digits that this interval supports."""
        if math.isinf(number):
            return "inf" if number > 0 else "-inf"
        asked = FIXED_POINT.fullmatch(spec)
        if asked is None:
            return format(number, spec)
        kind = asked["kind"] or "f"
        scale = 100 if kind == "%" else 1
        decimals = max(int(asked["decimals"] or 0), self._decimals(scale))
        if kind == "%" and 0 < abs(number) < 1:
            # A rare event must not be rounded to one that never happens, nor a common one to a certain one.
            gap = scale * min(abs(number), 1 - abs(number))
            if round(gap, decimals) == 0:
                decimals = 1 - math.floor(math.log10(gap))
        return format(number, f"{asked['sign']}z.{decimals}{kind}")

    def _decimals(self, scale: float) -> int:
        """Enough to show the interval's width; if it has none to show, three digits of the value."""
        width = scale * (self.high - self.low)
        if not 10.0**-MAX_DECIMALS < width < math.inf:
            size = scale * abs(self.value)
            width = size / 20 if 0 < size < math.inf else LEAST_WIDTH
        decimals = max(math.ceil(round(math.log10(LEAST_WIDTH / width), 9)), 0)
        one_digit = self.low >= 0 and 0 < scale * self.value * 10**decimals < 10  # 1.4% is not to read 1%
        return min(decimals + one_digit, MAX_DECIMALS)


def bound_text(value: float, spec: str) -> str:
    """An upper bound to two significant digits, rounded up so that it stays true."""
    scale, unit = (100, "%") if spec.endswith("%") else (1, "")
    step = 10.0 ** (math.floor(math.log10(scale * value)) - 1)
    return f"{math.ceil(round(scale * value / step, 9)) * step:g}{unit}"

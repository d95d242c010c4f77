"""Intervals, for bounding highway-env's own rewards."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """An interval, with interval arithmetic. `|` gives the least one that holds both."""

    low: float
    high: float

    @staticmethod
    def of(*values: float) -> Span:
        return Span(min(values), max(values))

    def __add__(self, other: Span) -> Span:
        return Span(self.low + other.low, self.high + other.high)

    def __mul__(self, factor: float) -> Span:
        return Span.of(self.low * factor, self.high * factor)

    def __or__(self, other: Span) -> Span:
        return Span(min(self.low, other.low), max(self.high, other.high))

    def rescaled(self, zero: float, one: float) -> Span:
        return Span.of((self.low - zero) / (one - zero), (self.high - zero) / (one - zero))


ZERO, ONE, SHARE = Span(0, 0), Span(1, 1), Span(0, 1)

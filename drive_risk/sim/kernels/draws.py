"""Random draws from a STREAM record, which advances exactly as NumPy's `Generator(PCG64(seed))` does."""

from typing import Any

import numpy as np
from numba import from_dtype
from numba.extending import overload
from numba.np.random import generator_core
from numba.np.random.distributions import random_standard_exponential as exponential
from numba.np.random.distributions import random_standard_normal as normal
from numba.np.random.random_methods import buffered_bounded_lemire_uint32, random_interval

from drive_risk.sim.kernels.jit import kernel
from drive_risk.sim.kernels.scene import STREAM
from drive_risk.sim.records import Record

__all__ = ["below", "exponential", "normal", "random_interval", "stream_of", "two_of", "uniform", "unit"]

_TIMES_HIGH, _TIMES_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)  # PCG64's multiplier
_HALF, _LOW_HALF = np.uint64(32), np.uint64(0xFFFFFFFF)


def stream_of(generator: np.random.PCG64) -> tuple[int, ...]:
    """The fields of the STREAM that continues a NumPy bit generator."""
    state = generator.state
    words = (*divmod(state["state"]["state"], 2**64), *divmod(state["state"]["inc"], 2**64))
    return *words, state["uinteger"], state["has_uint32"]


@kernel
def _next_64(stream: Record) -> Any:
    """state = state * multiplier + increment, in 128 bits; then its halves' xor, rotated."""
    a, b, c, d = stream.low >> _HALF, stream.low & _LOW_HALF, _TIMES_LOW >> _HALF, _TIMES_LOW & _LOW_HALF
    middle = a * d + (b * d >> _HALF)
    carry = a * c + (middle >> _HALF) + (b * c + (middle & _LOW_HALF) >> _HALF)
    low = stream.low * _TIMES_LOW + stream.increment_low
    high = stream.high * _TIMES_LOW + stream.low * _TIMES_HIGH + carry + stream.increment_high
    stream.high, stream.low = high + np.uint64(low < stream.increment_low), low
    bits, turn = stream.high ^ low, stream.high >> np.uint64(58)
    return bits >> turn | bits << (-turn & np.uint64(63))


@kernel
def _next_32(stream: Record) -> Any:
    stream.has_spare = not stream.has_spare
    if not stream.has_spare:
        return stream.spare
    bits = _next_64(stream)
    stream.spare = bits >> _HALF
    return np.uint32(bits)


@kernel
def unit(stream: Record) -> float:
    return (_next_64(stream) >> np.uint64(11)) * 2.0**-53


def _supply(stub: Any, source: Any) -> None:
    """Let numba's ports of NumPy's distributions take their bits from a STREAM."""
    overload(stub)(lambda bitgen: (lambda bitgen: source(bitgen)) if bitgen == from_dtype(STREAM) else None)


_supply(generator_core.next_uint64, _next_64)
_supply(generator_core.next_uint32, _next_32)
_supply(generator_core.next_double, unit)


@kernel
def uniform(stream: Record, low: float, high: float) -> float:
    return low + (high - low) * unit(stream)


@kernel
def below(stream: Record, limit: int) -> int:
    """As `Generator.integers(limit)`."""
    return int(np.int64(buffered_bounded_lemire_uint32(stream, limit - 1))) if limit > 1 else 0


@kernel
def two_of(stream: Record, count: int) -> tuple[int, int]:
    """As `Generator.choice(count, size=2, replace=False)`."""
    first = below(stream, count - 1)
    second = below(stream, count)
    if second == first:
        second = count - 1
    return (first, second) if below(stream, 2) else (second, first)

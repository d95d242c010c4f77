"""Random draws by NumPy's own C routines, so that a stream advances exactly as under a `Generator`."""

import ctypes

import llvmlite.binding
import numpy as np
from numba import types

from drive_risk.sim.kernels.jit import kernel

_NUMPY = ctypes.CDLL(np.random._generator.__file__)


def _routine(name: str, result: types.Type, *arguments: types.Type) -> types.ExternalFunction:
    """Bind by name: code that held the routine's address could not be cached."""
    llvmlite.binding.add_symbol(name, ctypes.cast(getattr(_NUMPY, name), ctypes.c_void_p).value)
    return types.ExternalFunction(name, result(types.uint64, *arguments))


unit = _routine("random_standard_uniform", types.float64)
normal = _routine("random_standard_normal", types.float64)
exponential = _routine("random_standard_exponential", types.float64)
shuffle_partner = _routine("random_interval", types.int64, types.int64)
_bounded = _routine("random_bounded_uint64", types.int64, types.int64, types.int64, types.int64, types.int32)


@kernel
def uniform(stream: int, low: float, high: float) -> float:
    return low + (high - low) * unit(stream)


@kernel
def below(stream: int, limit: int) -> int:
    """As `Generator.integers(limit)`."""
    return _bounded(stream, 0, limit - 1, 0, 0)


@kernel
def two_of(stream: int, count: int) -> tuple[int, int]:
    """As `Generator.choice(count, size=2, replace=False)`."""
    first = below(stream, count - 1)
    second = below(stream, count)
    if second == first:
        second = count - 1
    return (first, second) if below(stream, 2) else (second, first)

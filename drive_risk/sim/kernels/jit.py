"""How kernels are compiled and cached."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic

from drive_risk.sim.records import Record

# Kernels allocate nothing, so they go without reference counts; only other kernels call them.
_INNER = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_SIM = Path(__file__).parents[1]
_work: Any = None  # each `per_slot` entry has its own


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that other kernels call."""
    return numba.njit(**_INNER)(function)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that runs for each car and frame into its callers."""
    return numba.njit(forceinline=True, **_INNER)(function)


@intrinsic
def seldom(typing_context: Any, condition: Any) -> Any:
    """`condition`, with a hint that the code for its being false should be the fast one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bit = arguments[0].type
        expect = builder.module.declare_intrinsic("llvm.expect", [bit], ir.FunctionType(bit, [bit, bit]))
        return builder.call(expect, [arguments[0], bit(0)])

    return numba.boolean(numba.boolean), generate


def entry[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and its machine code is kept on disk."""
    # numba watches only the entry's own file, so the name of its cache stands for the other sources.
    function.__qualname__ += "_" + _source_digest(function.__module__.startswith("drive_risk.sim.roads"))
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # no folder is writable, so every process compiles for itself
        compiled.enable_caching()
    return compiled


def per_slot(function: Callable[..., None]) -> Callable[..., None]:
    """Make `function(scene, slot, row, *rest)` an entry `(scenes, slots, cars, chosen, *rest)`.

    `row` has the slot's `count` cars, and then its spare places.
    """
    loop = FunctionType(_each_slot.__code__, globals() | {"_work": kernel(function)})
    loop.__module__, loop.__qualname__ = function.__module__, f"{function.__module__}.{function.__qualname__}"
    return entry(loop)


def _each_slot(scenes: Record, slots: Record, cars: Record, chosen: Record, *rest: Any) -> None:
    for index in chosen:
        _work(scenes[0], slots[index], cars[index], *rest)


@cache
def _source_digest(with_roads: bool) -> str:
    sources = [
        _SIM / "records.py",
        *_SIM.glob("kernels/*.py"),
        *(_SIM.glob("roads/**/*.py") if with_roads else ()),
    ]
    text = b"".join(path.read_bytes() for path in sorted(sources))
    return hashlib.sha256(text + bytes(bool(numba.config.BOUNDSCHECK))).hexdigest()[:12]


class _Announcer(event.Listener):
    """Says once why the first run takes long."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("drive_risk."):
            self.said = True
            print(
                "drive_risk: compiling a part of the traffic engine on first use (up to 30 s)",
                file=sys.stderr,
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())

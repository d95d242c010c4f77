"""Notices changes to Python objects, at the cost of one comparison of two lists."""

import copyreg
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any

import numpy as np

FOREIGN = ("builtins", "abc", "typing", "gymnasium")  # packages whose classes nobody patches


class Snapshot:
    """Remembers what some dicts, lists and arrays hold. A copy of it holds no more."""

    __slots__ = ("_kept", "_live")

    def __init__(self, live: list[Any], kept: list[Any] | None = None) -> None:
        """`live` has the containers, an array as its `memoryview`; `kept` their copies, if already made."""
        self._live, self._kept = live, list(map(_copy, live)) if kept is None else kept

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, ([], [None])

    def holds(self) -> bool:
        try:
            return self._live == self._kept
        except ValueError:  # an array was replaced
            return False


STALE = Snapshot([], [None])


def containers(values: Iterable[Any]) -> list[Any]:
    """The dicts, lists and arrays among `values` and within them, as a `Snapshot` takes them."""
    found: list[Any] = []
    for value in values:
        if isinstance(value, dict):
            found += value, *containers(value.values())
        elif isinstance(value, list):
            found += value, *containers(value)
        elif isinstance(value, np.ndarray):
            found.append(value.data)
    return found


def class_dicts(classes: Iterable[type]) -> list[MappingProxyType[str, Any]]:
    """The members of the classes and of their ancestors, but for Python's and Gymnasium's own."""
    ancestors = dict.fromkeys(c for cls in classes for c in cls.__mro__)
    watched = [c for c in ancestors if c.__module__.partition(".")[0] not in FOREIGN]
    for cls in watched:  # or the first copy of an instance would add this cache, and pass for a patch
        copyreg._slotnames(cls)  # type: ignore[attr-defined]
    return list(map(vars, watched))


def _copy(container: Any) -> Any:
    return np.array(container).data if type(container) is memoryview else container.copy()

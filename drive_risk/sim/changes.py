"""What a subclass, an instance or a patch has changed in highway-env's own classes and functions."""

import inspect
import sys
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from drive_risk.sim.snapshot import FOREIGN, Snapshot, class_dicts

# Special methods through which a class could change what any of its attributes or comparisons mean.
_HOOKS = {"__getattribute__", "__getattr__", "__setattr__", "__eq__", "__bool__", "__len__"}
_OWN_MODULES = ("drive_risk.sim.hybrid.", "drive_risk.sim.probe")
_MISSING = object()
_known: dict[type, tuple[Snapshot, tuple[frozenset[str], frozenset[str]]]] = {}


class Unsupported(Exception):
    """Something that the engine does not compute. The message is a phrase that names it."""


def changes(thing: Any) -> frozenset[str]:
    """The methods and constants that are not as shipped on an object, and attributes made properties."""
    cls = type(thing)
    changed, members = _changes_of(cls)
    own = vars(thing)
    hidden = (name for name in members.intersection(own) if not is_hook(own[name]))
    return changed.union(name for name in hidden if not _same(own[name], getattr(cls, name)))


def is_original(method: Any, owner: type, name: str) -> bool:
    """Whether a method, bound or not, is that of a highway-env class as shipped."""
    return _is_original(getattr(method, "__func__", method), owner, name)


@lru_cache(maxsize=64)
def _is_original(function: Any, owner: type, name: str) -> bool:
    return _same(function, _shipped_members(owner)[name])


def is_hook(method: Any) -> bool:
    """Whether this package has put the method on an object, to measure it or to stand in for its own."""
    return str(getattr(getattr(method, "func", method), "__module__", "")).startswith(_OWN_MODULES)


def require_shipped(thing: Any, but: Collection[str] = ()) -> None:
    """Raise `Unsupported` if an object has changes, other than to the members named."""
    if changed := changes(thing).difference(but):
        raise Unsupported(f"a changed {type(thing).__name__}.{min(changed)}")


def first_patch(parts: Iterable[type | ModuleType], but: Collection[str] = ()) -> str | None:
    """A member of these classes, or a function of these modules, that is not as shipped, as a phrase."""
    for part in parts:
        if isinstance(part, type):
            changed = _changes_of(part)[0].difference(but)
        else:
            functions = (item for item in _shipped(part.__name__).items() if inspect.isfunction(item[1]))
            changed = frozenset(
                name for name, shipped in functions if not _same(vars(part).get(name), shipped)
            )
        if changed:
            return f"a changed {part.__name__}.{min(changed)}"
    return None


def _changes_of(cls: type) -> tuple[frozenset[str], frozenset[str]]:
    known = _known.get(cls)
    if known is None or not known[0].holds():
        known = _known[cls] = Snapshot(class_dicts([cls])), _class_changes(cls)
    return known[1]


def _class_changes(cls: type) -> tuple[frozenset[str], frozenset[str]]:
    """The members that differ, and all the methods and constants that an instance could hide."""
    pairs = [(vars(c), _shipped_members(c)) for c in cls.__mro__[:-1]]
    inherited = {name: value for _, shipped in pairs[::-1] for name, value in shipped.items()}
    members = {name for name, value in inherited.items() if name.isupper() or _code(value)}
    members.discard("__annotate_func__")  # which Python gives to any class with annotated attributes
    changed = {
        name
        for own, shipped in pairs
        for name, value in own.items()
        if name in members or name in _HOOKS or getattr(value, "fset", None)
        if not _same(value, shipped.get(name, inherited.get(name, _MISSING)))
    }
    return frozenset(changed), frozenset(members)


def _shipped_members(cls: type) -> Any:
    """Nothing for a user's class; its present members for one of Python's or Gymnasium's."""
    package = cls.__module__.partition(".")[0]
    if package == "highway_env" and cls.__name__ in _shipped(cls.__module__):
        return vars(_shipped(cls.__module__)[cls.__name__])
    return vars(cls) if package in FOREIGN else {}


@cache
def _shipped(module: str) -> dict[str, Any]:
    """A module's names as its source defines them, whatever has happened to them since."""
    loader: Any = sys.modules[module].__loader__
    names = {"__name__": module, "__package__": sys.modules[module].__package__}
    exec(loader.get_code(module), names)
    return names


def _code(member: Any) -> Any:
    """What a function, a property or a class method does; None for anything else."""
    if isinstance(member, property):
        return _code(member.fget), _code(member.fset)
    function = member.__func__ if isinstance(member, classmethod | staticmethod) else member
    return (function.__code__, repr(function.__defaults__)) if inspect.isfunction(function) else None


def _same(value: Any, shipped: Any) -> bool:
    if value is shipped:
        return True
    if _code(shipped) or callable(value):
        return _code(value) is not None and _code(value) == _code(shipped)
    return shipped is not _MISSING and np.array_equal(value, shipped)

"""What a subclass, an instance or a patch has changed in highway-env's own classes and functions."""

import inspect
import sys
from collections.abc import Collection
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from drive_risk.sim.hybrid.snapshot import FOREIGN, Snapshot, class_dicts

# Special methods through which a class could change what any of its attributes or comparisons mean.
_HOOKS = {"__getattribute__", "__getattr__", "__setattr__", "__eq__", "__bool__", "__len__"}
_OWN_MODULES = ("drive_risk.sim.hybrid.", "drive_risk.sim.probe")
_MISSING = object()
_known: dict[type, tuple[Snapshot, frozenset[str], frozenset[str]]] = {}


class Unsupported(Exception):
    """Something that the engine does not compute. The message is a phrase that names it."""


def changes(thing: Any) -> frozenset[str]:
    """The methods and constants that are not as shipped on an object, and attributes made properties."""
    cls = type(thing)
    known = _known.get(cls)
    if known is None or not known[0].holds():
        known = _known[cls] = (Snapshot(class_dicts([cls])), *_class_changes(cls))
    _, changed, members = known
    own = vars(thing)
    hidden = (name for name in members.intersection(own) if not is_hook(own[name]))
    return changed.union(name for name in hidden if not _same(own[name], getattr(cls, name)))


@lru_cache(maxsize=64)
def is_original(function: Any, owner: type, name: str) -> bool:
    """Whether a function is that method of a highway-env class, as shipped."""
    return _same(function, _shipped_members(owner)[name])


def is_hook(method: Any) -> bool:
    """Whether this package has put the method on an object, to measure it or to stand in for its own."""
    return str(getattr(method, "__module__", "")).startswith(_OWN_MODULES)


def require_shipped(thing: Any, but: Collection[str] = ()) -> None:
    """Raise `Unsupported` if an object has changes, other than to the members named."""
    if changed := changes(thing).difference(but):
        raise Unsupported(f"a changed {type(thing).__name__}.{min(changed)}")


def require_shipped_functions(module: ModuleType) -> None:
    for name, shipped in _shipped(module.__name__).items():
        if inspect.isfunction(shipped) and not _same(vars(module).get(name), shipped):
            raise Unsupported(f"a changed {module.__name__}.{name}")


def _class_changes(cls: type) -> tuple[frozenset[str], frozenset[str]]:
    """The members that differ, and all the methods and constants that an instance could hide."""
    pairs = [(vars(c), _shipped_members(c)) for c in cls.__mro__[:-1]]
    inherited = {name: value for _, shipped in pairs[::-1] for name, value in shipped.items()}
    members = {name for name, value in inherited.items() if name.isupper() or _code(value)}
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

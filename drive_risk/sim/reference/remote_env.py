"""Stands in for a highway-env environment that lives in a worker process."""

from collections.abc import Callable
from functools import partial
from numbers import Number
from typing import Any


class RemoteEnv:
    """Methods, numbers and assignments are relayed. Reading anything else first brings the env here.

    A copy of a vehicle or a list would not do, since writing to it would have no effect.
    """

    def __init__(self, visit: Callable[..., Any], fetch: Callable[[], Any]) -> None:
        vars(self).update(_visit=visit, _fetch=fetch)

    def __getattr__(self, name: str) -> Any:
        kind, value = self._visit(_read, name)
        if kind == "method":
            return partial(_relay, self._visit, name)
        return value if kind == "fixed" else getattr(self._fetch(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._visit(setattr, name, value)


def _read(env: Any, name: str) -> tuple[str, Any]:
    value = getattr(env, name)
    if isinstance(value, Number | str | None):
        return "fixed", value
    return "method" if callable(value) else "object", None


def _relay(visit: Callable[..., Any], name: str, /, *args: Any, **kwargs: Any) -> Any:
    return visit(_call, name, args, kwargs)


def _call(env: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return getattr(env, name)(*args, **kwargs)

"""Errors whose message is written for the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """A name, value or file that cannot be used. The message is one line that names the cause."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Build the error for a name outside `known`, offering the nearest one or else all of them."""
    names = sorted(known)
    folded = {known_name.casefold(): known_name for known_name in names}
    nearest = [folded[match] for match in get_close_matches(str(name).casefold(), folded, n=1)]
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
    return InputError(f"unknown {kind} {name!r}; {hint}")


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Say, of an `InputError` in the block, which of several things it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{module} is not installed; in the drive_risk folder, run: pip install '.[{extra}]'"
        ) from error

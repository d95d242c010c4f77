"""Ranges of arguments, and their checks. Nothing slow is imported, so that a mistake is answered at once."""

import math
from numbers import Integral, Real

from drive_risk.errors import InputError

FINAL_SEED = 1_000_000  # where the seeds of reported figures start
CHOICE_SEED = 500_000_000  # where the seeds for choosing checkpoints and settings start
MAX_SEED = 2**62
MAX_EPISODES = 10_000_000
MAX_THREADS = 1_024


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"from {least:,} to {most:,}" if most < math.inf else f"of at least {least:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")


def check_fraction(name: str, value: object, *, allow_one: bool = False) -> None:
    """Refuse a level, rate or confidence outside (0, 1), or outside (0, 1] with `allow_one`."""
    if not (isinstance(value, Real) and (0 < float(value) < 1 or (allow_one and value == 1))):
        raise InputError(f"{name} must be above 0 and {'at most' if allow_one else 'below'} 1, not {value!r}")


def check_share(name: str, value: object) -> None:
    """Refuse anything outside [0, 1]."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} must be between 0 and 1, not {value!r}")


def check_version(what: str, stored: int, newest: int) -> None:
    """Refuse something that a later release stored."""
    if stored > newest:
        raise InputError(f"{what} has format {stored}, from a newer drive-risk; upgrade to open it")

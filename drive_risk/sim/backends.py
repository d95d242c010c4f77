"""Chooses the backend for a blueprint."""

import logging
from functools import cache

import loky

from drive_risk.errors import InputError, unknown_name
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.backend import CompiledTraffic
from drive_risk.sim.compiled.support import what_is_lacking
from drive_risk.sim.reference.backend import ReferenceTraffic
from drive_risk.sim.traffic import Traffic

BACKENDS = ("auto", "compiled", "highway-env")


def open_traffic(
    blueprint: Blueprint, n: int, backend: str, workers: int | None, render_mode: str | None, observe: bool
) -> Traffic:
    """`workers` counts threads or processes. Without `observe`, the stock observation may be left out."""
    workers = workers or loky.cpu_count()
    if choose_backend(blueprint, backend) == "compiled":
        return CompiledTraffic(blueprint, n, workers, render_mode, observe)
    return ReferenceTraffic(blueprint, n, workers, render_mode)


def choose_backend(blueprint: Blueprint, backend: str) -> str:
    """What `backend` comes to on this traffic: "compiled" or "highway-env"."""
    if backend not in BACKENDS:
        raise unknown_name("backend", backend, BACKENDS)
    if backend == "highway-env":
        return backend
    lacking = what_is_lacking(blueprint)
    if lacking is None:
        return "compiled"
    if backend == "compiled":
        raise InputError(f"the compiled backend does not support {lacking}")
    _explain(lacking)
    return "highway-env"


@cache
def _explain(lacking: str) -> None:
    logging.getLogger("drive_risk").warning(
        "drive_risk: running on highway-env, far more slowly: the compiled backend does not support %s",
        lacking,
    )

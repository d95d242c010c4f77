"""Chooses the backend for a blueprint."""

import loky

from drive_risk.errors import InputError, unknown_name
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.support import what_is_lacking
from drive_risk.sim.hybrid.backend import HybridTraffic, explain_slowness, what_hybrid_lacks
from drive_risk.sim.hybrid.live import LiveTraffic
from drive_risk.sim.reference.backend import ReferenceTraffic
from drive_risk.sim.traffic import Traffic

BACKENDS = ("auto", "compiled", "hybrid", "highway-env")


def open_traffic(
    blueprint: Blueprint, n: int, backend: str, workers: int | None, render_mode: str | None, observe: bool
) -> Traffic:
    """`workers` counts threads or processes. Without `observe`, the stock observation may be left out."""
    workers, chosen = workers or loky.cpu_count(), choose_backend(blueprint, backend)
    if chosen == "compiled":
        return LiveTraffic(blueprint, n, workers, render_mode, observe)
    return (HybridTraffic if chosen == "hybrid" else ReferenceTraffic)(blueprint, n, workers, render_mode)


def choose_backend(blueprint: Blueprint, backend: str) -> str:
    """What `backend` comes to on this traffic. "auto" is the fastest that computes it exactly."""
    if backend not in BACKENDS:
        raise unknown_name("backend", backend, BACKENDS)
    for name, what_it_lacks in (("compiled", what_is_lacking), ("hybrid", what_hybrid_lacks)):
        if backend in ("auto", name):
            if backend == "auto" and name == "hybrid" and _is_a_lone_unstable_car(blueprint):
                return "highway-env"
            if (lacking := what_it_lacks(blueprint)) is None:
                return name
            if backend == name:
                raise InputError(f"the {name} backend does not support {lacking}")
    if backend == "auto":
        explain_slowness(lacking)
    return "highway-env"


def _is_a_lone_unstable_car(blueprint: Blueprint) -> bool:
    """With no traffic to compute, the engine would gain too little for what its rounding grows into."""
    return blueprint.chaotic and not blueprint.road.has_drivers

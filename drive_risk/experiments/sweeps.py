"""Where does a policy break? Evaluate it over changes to its scenario, on the same seeds."""

import pickle
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import cloudpickle
import gymnasium
import loky
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from drive_risk.envs.scenario import ScenarioLike, is_scenario, load_scenario
from drive_risk.errors import InputError, naming
from drive_risk.evaluation import Evaluation, Policy, evaluate
from drive_risk.evaluation.drivers import Guarded
from drive_risk.evaluation.intervals import rate_upper_bound
from drive_risk.evaluation.sweep_result import Sweep, label
from drive_risk.evaluation.variations import Point, grid_points, survey_points
from drive_risk.experiments.workers import cluster_client
from drive_risk.limits import FINAL_SEED, MAX_EPISODES, MAX_THREADS, check_count, check_fraction
from drive_risk.progress import counting

WORTH_WORKERS = 30.0  # s of work left; a process takes a few to start
_ONE_AT_A_TIME = threading.Lock()  # a dask worker has threads, and highway-env keeps its drivers in a class


def sweep(
    policy: Policy,
    scenario: ScenarioLike,
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
    episodes: int = 2000,
    seed: int = FINAL_SEED,
    max_collision_rate: float | None = None,
    confidence: float = 0.95,
    config: Mapping[str, Any] | None = None,
    backend: str = "auto",
    name: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    n_threads: int | None = None,
    progress_bar: bool = False,
) -> Sweep:
    """`evaluate` at every combination of the values in `vary`, whose keys are dotted as in a scenario file.

    Without `vary`, each key that applies is tried alone over a usual range. With `max_collision_rate`, the
    result tells the range in which collisions and off-road endings are certified to stay below it.

    The points go to `workers` processes, or to the dask cluster at `scheduler`. By default, a sweep that
    would take over half a minute uses a process for each core, if the policy can be sent there.
    """
    if not is_scenario(scenario):
        raise InputError("a sweep changes a scenario's keys, so give it a scenario and not an env")
    check_count("episodes", episodes, 1, MAX_EPISODES)
    check_count("workers", 1 if workers is None else workers, 1, MAX_THREADS)
    check_fraction("confidence", confidence)
    if workers is not None and scheduler is not None:
        raise InputError("workers is for this machine; a cluster has its own workers")
    resolved = load_scenario(scenario, config)
    points = survey_points(resolved) if vary is None else grid_points(resolved, vary)
    if max_collision_rate is not None:
        check_fraction("max_collision_rate", max_collision_rate)
        if (least := rate_upper_bound(0, episodes, (1 - confidence) / len(points))) > max_collision_rate:
            raise InputError(
                f"{episodes:,} episodes at each of {len(points)} points cannot certify a rate below "
                f"{least:.2g}; that of {max_collision_rate:g} takes at least "
                f"{episodes * least / max_collision_rate:,.0f}"
            )
    options = {"episodes": episodes, "seed": seed, "backend": backend, "name": name, "confidence": confidence}
    evaluations = []
    with counting("sweep", len(points), progress_bar) as advance:
        for result in _results(policy, points, options | {"n_threads": n_threads}, workers, scheduler):
            evaluations.append(result)
            advance(1)
    return Sweep(resolved, [point.changes for point in points], evaluations, max_collision_rate)


def _results(
    policy: Policy, points: list[Point], options: dict[str, Any], workers: int | None, scheduler: str | None
) -> Iterator[Evaluation]:
    """The first point runs here in any case, which shows a misfit at once."""
    for done, point in enumerate(points, 1):
        started = time.perf_counter()
        yield _at(policy, point, options)
        left = points[done:]
        # Only the second point's time tells, since the first may include compiling.
        slow = done == 2 and (time.perf_counter() - started) * len(left) > WORTH_WORKERS
        if left and (scheduler or (workers or 0) > 1):
            yield from _elsewhere(_packed(policy), left, options, workers, scheduler)
            return
        if slow and workers is None and (cores := options["n_threads"] or loky.cpu_count()) > 1:
            packed = None
            with suppress(InputError):
                packed = _packed(policy)
            if packed:
                yield from _elsewhere(packed, left, options, cores, None)
                return


def _at(policy: Policy, point: Point, options: dict[str, Any]) -> Evaluation:
    with naming(label(point.changes)):
        return evaluate(policy, point.scenario, **options)


def _elsewhere(
    packed: bytes, points: list[Point], options: dict[str, Any], workers: int | None, scheduler: str | None
) -> Iterator[Evaluation]:
    with ExitStack() as stack:
        if scheduler is None:
            executor = loky.ProcessPoolExecutor(
                min(workers or 1, len(points)), initializer=torch.set_num_threads, initargs=(1,)
            )
            stack.callback(executor.shutdown, kill_workers=True)
        else:
            executor = stack.enter_context(cluster_client(scheduler)).get_executor(pure=False)
        spec = points[0].scenario.blueprint().spec
        yield from executor.map(partial(_in_worker, packed, spec, options | {"n_threads": 1}), points)


def _in_worker(packed: bytes, spec: Any, options: dict[str, Any], point: Point) -> Evaluation:
    gymnasium.registry.setdefault(spec.id, spec)  # a worker lacks the ids that the program has registered
    with _ONE_AT_A_TIME:
        return _at(_unpacked(packed), point, options)


def _packed(policy: Any) -> bytes:
    try:
        return cloudpickle.dumps(_lean(policy))
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"the policy cannot be sent to other processes ({error}); pass workers=1") from error


def _lean(policy: Any) -> Any:
    """A model without what only learning needs."""
    if isinstance(policy, Guarded):
        return replace(policy, policy=_lean(policy.policy))
    if isinstance(policy, BaseAlgorithm):
        policy = copy(policy)
        unused = {"replay_buffer", "rollout_buffer", "belief", "_logger"}
        vars(policy).update(dict.fromkeys(vars(policy).keys() & unused))
    return policy


_unpacked = lru_cache(maxsize=1)(pickle.loads)

"""Carry out a study's runs, on this machine or on a dask cluster, and write one report."""

import json
import logging
import shlex
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import loky
from rich.console import Console
from rich.progress import track

from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError, import_extra
from drive_risk.experiments.studies import jobs
from drive_risk.experiments.studies.study_file import (
    FORMAT_VERSION,
    Study,
    Trial,
    plan_baselines,
    plan_trials,
    read_study,
)
from drive_risk.files import read_document, replacing
from drive_risk.limits import MAX_THREADS, check_count
from drive_risk.runs import checkpoints, load
from drive_risk.runs.conditions import Conditions, audit_steps, baselines_of
from drive_risk.runs.effort import read_effort
from drive_risk.runs.folder import REPORT_FILE, is_free, read_run, slug, writing
from drive_risk.runs.recipes import own_defaults
from drive_risk.tables import flatten

if TYPE_CHECKING:
    from drive_risk.evaluation import Evaluation
    from drive_risk.experiments.studies.summary import Row

STUDY_FILE = "study.json"
CONNECT_TIMEOUT = 10  # s
Submit = Callable[[str], Future]  # starts `jobs.carry_out` on a job


class Benchmark(NamedTuple):
    """`skipped` counts the runs that were finished before, and `failures` says why each failed run did."""

    folder: Path
    results: list["Evaluation"]
    summary: list["Row"]
    finished: int
    skipped: int
    failures: dict[Path, str]


def benchmark(
    path: Path,
    out: Path | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    progress_bar: bool = False,
) -> Benchmark:
    """Make every run of the study that `out` lacks, `workers` at a time or on the cluster at `scheduler`."""
    if workers is not None:
        check_count("workers", workers, 1, MAX_THREADS)
        if scheduler is not None:
            raise InputError("--workers is for this machine; a cluster has its own workers")
    study, folder = read_study(path), out or Path("runs", slug(path.stem))
    if (folder / STUDY_FILE).exists():
        read_document(folder / STUDY_FILE, Study, FORMAT_VERSION, "a study")  # a newer one is left alone
    elif not is_free(folder):
        raise InputError(f"{folder} exists and holds no study; choose another --out")
    trials, baselines = plan_trials(study, path.parent), plan_baselines(study, path.parent)
    _rehearse(trials, baselines, device if scheduler is None else "cpu")
    with _workplace(workers, scheduler) as submit, writing(folder):
        missing = [trial for trial in trials if not _is_finished(folder, trial)]
        with replacing(folder / STUDY_FILE) as scratch:
            scratch.write_text(json.dumps(study.model_dump(), indent=2, default=str), encoding="utf-8")
        failures = _carry_out(submit, folder, missing, device, progress_bar)
        finished = [trial for trial in trials if trial.folder not in failures]
        command = shlex.join(["drive-risk", "benchmark", str(path)])
        results, rows = (
            _report(folder, study, finished, baselines, failures, command, progress_bar)
            if finished
            else ([], [])
        )
    return Benchmark(folder, results, rows, len(finished), len(trials) - len(missing), failures)


def _rehearse(trials: list[Trial], baselines: dict[str, list[str]], device: str) -> None:
    """Build each agent and play each baseline once, so that a bad value shows now and not hours later."""
    from drive_risk.runs.models import build

    for name, trial in {trial.name: trial for trial in trials}.items():
        try:
            model = build(trial.run, seed=None, device=device, backend=trial.run.backend, n_threads=1)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        assert model.env is not None
        model.env.close()
    for scenario, conditions in _scenarios(trials):
        for name in baselines.get(scenario.name, ()):
            replace(conditions, episodes=1).evaluate(name, scenario, name)


@contextmanager
def _workplace(workers: int | None, scheduler: str | None) -> Iterator[Submit]:
    if scheduler is None:
        local = ThreadPoolExecutor(workers or loky.cpu_count())  # each thread waits for one run's process
        stop = threading.Event()
        try:
            yield lambda job: local.submit(jobs.carry_out, job, stop)
        finally:
            local.shutdown(wait=False, cancel_futures=True)
            stop.set()
        return
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a dask scheduler at {scheduler}: {error}") from error
    with client:
        yield partial(client.get_executor(pure=False).submit, jobs.carry_out)


def _is_finished(folder: Path, trial: Trial) -> bool:
    """A run's folder appears whole or not at all."""
    place = folder / trial.folder
    if not place.exists():
        return False
    stored, asked = read_run(place), trial.run
    was, now = (run.model_dump(include={"agent", "seed", "episodes"}) for run in (stored, asked))
    was |= flatten(own_defaults(stored.agent) | stored.recipe)  # `load` too fills in arguments added since
    now |= flatten(asked.recipe)
    differences = [
        f"{key} {was.get(key, 'none')}, not {now.get(key, 'none')}"
        for key in was | now
        if was.get(key) != now.get(key)
    ]
    if not stored.scenario.same_episodes(asked.scenario):
        differences.insert(0, f"another version of {asked.scenario.name}")
    if differences:
        raise InputError(
            f"{place} was made with other settings ({'; '.join(differences)}), and is left as it is; "
            "restore them in the study file, remove that folder, or choose another --out"
        )
    return True


def _carry_out(
    submit: Submit, folder: Path, trials: list[Trial], device: str, progress_bar: bool
) -> dict[Path, str]:
    pending = {submit(jobs.Job(run=t.run, tests=t.tests, device=device).model_dump_json()): t for t in trials}
    failures = {}
    console = Console(stderr=True)
    for future in track(
        as_completed(pending), "runs", len(pending), console=console, disable=not progress_bar
    ):
        trial = pending.pop(future)
        try:
            files = future.result()
        except Exception as error:  # the run's own failure, or the cluster's
            failures[trial.folder] = " ".join(str(error).split()) or type(error).__name__
        else:
            _store(folder / trial.folder, files)
        ending = "failed" if trial.folder in failures else "finished"
        logging.getLogger("drive_risk").info(f"{trial.folder} {ending}; {len(pending)} to go")
    return dict(sorted(failures.items()))


def _store(place: Path, files: dict[str, bytes]) -> None:
    scratch = place.with_name(f".{place.name}")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        for name, content in files.items():
            target = scratch.joinpath(*map(slug, name.split("/")))  # a worker's names stay inside
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as part:
                part.write_bytes(content)
        scratch.rename(place)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _scenarios(trials: list[Trial]) -> list[tuple[Scenario, Conditions]]:
    """Every scenario that the trials are evaluated on, once."""
    found: dict[str, tuple[Scenario, Conditions]] = {}
    for trial in trials:
        found[trial.run.scenario.name] = (
            trial.run.scenario,
            Conditions(trial.run.episodes, backend=trial.run.backend),
        )
        for scenario in trial.tests:
            found.setdefault(scenario.name, (scenario, Conditions(trial.run.episodes)))
    return list(found.values())


def _gather(folder: Path, trials: list[Trial]) -> tuple[list["Evaluation"], list["Row"]]:
    """The evaluations of finished runs, and a row of the summary for each setting and scenario."""
    from drive_risk.evaluation import Evaluation
    from drive_risk.experiments.studies.summary import summarise

    settings: dict[str, list[Trial]] = {}
    for trial in trials:
        settings.setdefault(trial.name, []).append(trial)
    results, rows = [], []
    for name, seeds in settings.items():
        by_seed = []
        for trial in seeds:
            place = folder / trial.folder
            own = [Evaluation.load(place), *jobs.further_results(place, trial.run, trial.tests, None)]
            by_seed.append([replace(result, name=name) for result in own])
            results += by_seed[-1]
        efforts = [read_effort(folder / trial.folder) for trial in seeds]
        trained_on, setting = seeds[0].run.scenario.name, seeds[0].setting
        rows += [summarise(trained_on, setting, found, efforts) for found in zip(*by_seed, strict=True)]
    return results, rows


def _showcases(trials: list[Trial], rows: list["Row"]) -> list[Trial]:
    """For each agent and scenario, the first run of the setting with the highest mean return there."""
    returns = {
        (r["tested_on"], r["setting"]): r["mean_return"] for r in rows if r["tested_on"] == r["trained_on"]
    }
    best: dict[tuple[str, str], Trial] = {}
    for trial in sorted(trials, key=lambda trial: -returns[trial.run.scenario.name, trial.setting]):
        best.setdefault((trial.run.scenario.name, trial.run.agent), trial)
    return list(best.values())


def _report(
    folder: Path,
    study: Study,
    trials: list[Trial],
    baselines: dict[str, list[str]],
    failures: dict[Path, str],
    command: str,
    progress_bar: bool,
) -> tuple[list["Evaluation"], list["Row"]]:
    from drive_risk.experiments.studies.summary import summarise, write_summary
    from drive_risk.report import write_report

    results, rows = _gather(folder, trials)
    for scenario, conditions in _scenarios(trials):
        for name in baselines[scenario.name] if scenario.name in baselines else baselines_of(scenario):
            results.append(replace(conditions, progress_bar=progress_bar).evaluate(name, scenario, name))
            rows.append(summarise("", name, results[-1:], []))
    write_summary(folder, rows)
    curves = {}
    for trial in trials:
        if trial.name not in curves:
            last = checkpoints.latest(folder / trial.folder, trial.run)
            curves[trial.name] = last[1].history if last else []
    failed = {"failed_runs": {str(place): cause for place, cause in failures.items()}} if failures else {}
    write_report(
        folder / REPORT_FILE,
        results,
        policies={trial.name: load(folder / trial.folder) for trial in _showcases(trials, rows)},
        curves=curves,
        settings=failed | study.model_dump(mode="json", exclude_none=True),
        command=command,
        title=study.title,
        audit_steps=audit_steps(trials[0].run.episodes),
        progress_bar=progress_bar,
    )
    return results, rows

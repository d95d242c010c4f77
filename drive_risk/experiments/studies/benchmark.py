"""Carry out a study's runs, on this machine or on a dask cluster, and write one report."""

import hashlib
import json
import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import loky
from rich.console import Console
from rich.progress import track

from drive_risk import report
from drive_risk.errors import InputError, import_extra, naming
from drive_risk.evaluation import Evaluation
from drive_risk.evaluation.storage import METRICS_FILE
from drive_risk.experiments.studies import jobs
from drive_risk.experiments.studies.study_file import FORMAT_VERSION, Study
from drive_risk.experiments.studies.summary import SUMMARY_FILE, Row, summarise, write_summary
from drive_risk.experiments.studies.trials import Course, Trial, plan_trials
from drive_risk.experiments.workers import cluster_client
from drive_risk.files import check_replaceable, command_line, read_document, replacing, slug
from drive_risk.runs import checkpoints
from drive_risk.runs.conditions import audit_steps
from drive_risk.runs.effort import read_effort
from drive_risk.runs.folder import REPORT_FILE, RUN_FILE, is_free, writing
from drive_risk.runs.models import build
from drive_risk.runs.plan import differences, settings
from drive_risk.runs.run_file import read_run
from drive_risk.runs.training import check_report

STUDY_FILE = "study.json"
Submit = Callable[[str], Future]  # starts `jobs.carry_out` on a job


class _StoredStudy(Study):
    file: str = ""  # its `_address`


class Benchmark(NamedTuple):
    """`skipped` counts the runs that were finished before, and `failures` says why each failed run did."""

    folder: Path
    results: list[Evaluation]
    summary: list[Row]
    finished: int
    skipped: int
    failures: dict[Path, str]


def benchmark(
    study: Study,
    path: Path,
    out: Path | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    paper: str | None = None,
    progress_bar: bool = False,
) -> Benchmark:
    """Make every run that `out` lacks, `workers` at a time or on a cluster. `path` is the study's file."""
    folder = out or Path("runs", slug(path.stem))
    trials = plan_trials(study, path.parent)
    _check_folder(folder, trials, path if out is None else None)
    _rehearse(trials, device if scheduler is None else "cpu")
    with _workplace(workers, scheduler) as submit, writing(folder):
        whole = all((folder / trial.folder).exists() for trial in trials)
        missing = [trial for trial in trials if not _is_finished(folder, trial, whole)]
        record = study.model_dump() | {"file": _address(path)}
        with replacing(folder / STUDY_FILE) as scratch:
            scratch.write_text(json.dumps(record, indent=2, default=str), encoding="utf-8")
        failures = _carry_out(submit, folder, missing, device, progress_bar)
        finished = [trial for trial in trials if trial.folder not in failures]
        results, rows = _gather(folder, finished, progress_bar)
        if finished:
            write_summary(folder, rows)
            failed = (
                {"failed_runs": {str(place): cause for place, cause in failures.items()}} if failures else {}
            )
            report.write_report(
                folder / REPORT_FILE,
                results,
                policies={
                    t.name: checkpoints.load(folder / t.folder, trust=True)
                    for t in _showcases(finished, rows)
                },
                curves={name: _curves(folder, seeds) for name, seeds in _by_name(finished).items()},
                settings=failed | study.model_dump(mode="json", exclude_none=True),
                command=command_line("benchmark", str(path)),
                title=study.title,
                paper=paper,
                audit_steps=audit_steps(finished[0].plan.run.episodes),
                progress_bar=progress_bar,
            )
    return Benchmark(folder, results, rows, len(finished), len(trials) - len(missing), failures)


def _check_folder(folder: Path, trials: list[Trial], path: Path | None) -> None:
    """`path` is the study's file where its name chose the folder, which another file's name may have done."""
    if not (folder / STUDY_FILE).exists():
        if not is_free(folder):
            raise InputError(f"{folder} exists and holds no study; choose another --out")
        return
    stored = read_document(folder / STUDY_FILE, _StoredStudy, FORMAT_VERSION, "a study")
    made = {file.parent.relative_to(folder) for file in folder.glob(f"*/*/seed*/{RUN_FILE}")}
    if path and stored.file != _address(path) and made - {trial.folder for trial in trials}:
        raise InputError(f"{folder} holds another study; choose a folder with --out, which may be that one")
    check_report(folder)
    check_replaceable(folder / SUMMARY_FILE, "trained_on,tested_on,")


def _address(path: Path) -> str:
    """Tells study files apart, and says nothing about the machine to those who are sent the folder."""
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


def _rehearse(trials: list[Trial], device: str) -> None:
    """Build each agent and play each policy once, so that a bad value shows now and not hours later."""
    for name, trial in {trial.name: trial for trial in trials}.items():
        with naming(name):
            model = build(trial.plan, device=device, backend=trial.plan.run.backend)
            assert model.env is not None
            with closing(model.env):
                for scenario, conditions, _ in trial.courses[1:]:
                    replace(conditions, episodes=1).evaluate(model, scenario, name)
    for scenario, conditions, baselines in _courses(trials):
        replace(conditions, episodes=1).baseline_results(scenario, baselines or [])


@contextmanager
def _workplace(workers: int | None, scheduler: str | None) -> Iterator[Submit]:
    """Leaving it ends the runs that are under way."""
    with ExitStack() as stack:
        if scheduler is None:  # each thread waits for one run's process
            executor, stop = ThreadPoolExecutor(workers or loky.cpu_count()), threading.Event()
            stack.callback(stop.set)
            stack.callback(executor.shutdown, wait=False, cancel_futures=True)
        else:
            client = stack.enter_context(cluster_client(scheduler))
            executor, stop = (
                client.get_executor(pure=False),
                import_extra("distributed", "cluster").Event(client=client),
            )
            stack.callback(stop.set)
        yield lambda job: executor.submit(jobs.carry_out, job, stop)


def _is_finished(folder: Path, trial: Trial, whole: bool) -> bool:
    """A run's folder appears whole or not at all. A finished one has the scenario that the user named.

    A study that is `whole` gains no run, so it may keep the defaults and recipes of an earlier release.
    """
    place = folder / trial.folder
    if not place.exists():
        return False
    stored, asked = read_run(place, trust=True), trial.plan.run
    earlier = stored.versions.get("drive-risk") != asked.versions["drive-risk"]
    if whole and earlier and (stored.recipe_name, stored.overrides) == (asked.recipe_name, asked.overrides):
        asked = asked.model_copy(update={"recipe": stored.recipe})
    was, now = (settings(run) | {"recipe": None, "episodes": run.episodes} for run in (stored, asked))
    changes = [f"{key} {old}, not {new}" for key, old, new in differences(was, now)]
    if not stored.scenario.same_episodes(asked.scenario):
        changes.insert(0, f"another version of {asked.scenario.name}")
    if changes:
        raise InputError(
            f"{place} was made with other settings ({'; '.join(changes)}), and is left as it is; "
            "restore them in the study file, remove that folder, or choose another --out"
        )
    if not (place / METRICS_FILE).exists():
        raise InputError(f"{place} was stopped while it trained further; finish it with train --resume")
    return True


def _carry_out(
    submit: Submit, folder: Path, trials: list[Trial], device: str, progress_bar: bool
) -> dict[Path, str]:
    pending = {
        submit(jobs.Job(run=t.plan.run, courses=t.courses, device=device).model_dump_json()): t
        for t in trials
    }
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


def _by_name(trials: list[Trial]) -> dict[str, list[Trial]]:
    """The runs of each setting, one for each seed."""
    return {name: list(seeds) for name, seeds in groupby(trials, lambda trial: trial.name)}


def _courses(trials: list[Trial]) -> list[Course]:
    """Every scenario that the trials are evaluated on, once, and as it is played where agents train on it."""
    every = {course.scenario.name: course for trial in trials for course in trial.courses}
    return list((every | {trial.plan.run.scenario.name: trial.courses[0] for trial in trials}).values())


def _gather(folder: Path, trials: list[Trial], progress_bar: bool) -> tuple[list[Evaluation], list[Row]]:
    """The evaluations of runs and baselines, and a row of the summary for each setting and scenario."""
    results: list[Evaluation] = []
    rows = []
    for name, seeds in _by_name(trials).items():
        by_seed = [[replace(r, name=name) for r in jobs.results(folder / t.folder, t.courses)] for t in seeds]
        results += chain(*by_seed)
        efforts = [read_effort(folder / trial.folder) for trial in seeds]
        trained_on, setting = seeds[0].plan.run.scenario.name, seeds[0].setting
        rows += [summarise(trained_on, setting, found, efforts) for found in zip(*by_seed, strict=True)]
    for scenario, conditions, baselines in _courses(trials):
        for result in replace(conditions, progress_bar=progress_bar).baseline_results(scenario, baselines):
            results.append(result)
            rows.append(summarise("", result.name, [result], []))
    return results, rows


def _showcases(trials: list[Trial], rows: list[Row]) -> list[Trial]:
    """For each agent and scenario, the first run of the setting with the highest mean return there."""
    returns = {
        (r["tested_on"], r["setting"]): r["mean_return"] for r in rows if r["tested_on"] == r["trained_on"]
    }
    best: dict[tuple[str, str], Trial] = {}
    for trial in sorted(trials, key=lambda trial: -returns[trial.plan.run.scenario.name, trial.setting]):
        best.setdefault((trial.plan.run.scenario.name, trial.plan.run.agent), trial)
    return list(best.values())


def _curves(folder: Path, trials: list[Trial]) -> list[list[dict[str, Any]]]:
    """The scores of each run's checkpoints."""
    lasts = (checkpoints.latest(folder / trial.folder, trial.plan.run) for trial in trials)
    return [last[1].history for last in lasts if last]

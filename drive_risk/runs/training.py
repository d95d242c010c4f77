"""The main job: train an agent, evaluate its best checkpoint beside the baselines, and write the report."""

from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from stable_baselines3.common.base_class import BaseAlgorithm

import drive_risk.report
from drive_risk.errors import InputError
from drive_risk.evaluation import Evaluation
from drive_risk.evaluation.storage import EPISODES_FILE, FORMAT_VERSION, METRICS_FILE, Header
from drive_risk.files import check_replaceable, read_document
from drive_risk.report.data_files import check_report_path
from drive_risk.runs import checkpoints, training_loop
from drive_risk.runs.conditions import Conditions, audit_steps
from drive_risk.runs.effort import EFFORT_FILE, Effort, read_effort, write_effort
from drive_risk.runs.folder import MODEL_FILE, REPORT_FILE, check_free, writing
from drive_risk.runs.plan import Plan
from drive_risk.runs.run_file import Run, read_run, write_run

REPORT_FILES = (REPORT_FILE, "report.json", "report.csv")


class Trained(NamedTuple):
    """A finished run. `results` holds the agent's evaluation, then the baselines'."""

    results: list[Evaluation]
    notes: list[str]


def complete(
    folder: Path,
    plan: Plan,
    *,
    resume: bool = False,
    device: str = "auto",
    n_threads: int | None = None,
    progress_bar: bool = False,
    report: bool = True,
    paper: str | None = None,
) -> Trained:
    """Do whatever the run still lacks in `folder`. Without `report`, the baselines are left out too.

    Nothing is written until the model has been built.
    """
    run = plan.run
    conditions = Conditions(run.episodes, backend=run.backend, n_threads=n_threads, progress_bar=progress_bar)
    stored = read_run(folder, trust=True) if resume else None
    found = checkpoints.latest(folder, run) if resume else None
    if run == stored and (folder / REPORT_FILE).exists():
        results = [Evaluation.load(folder), *conditions.baseline_results(run.scenario)]
        if paper and found:
            check_report(folder)
            model = checkpoints.load(folder, device=device, trust=True)
            with writing(folder):
                _write_report(folder, run, model, found[1].history, results, conditions, paper)
        return Trained(results, ["The run was already finished; ask for more --steps to go on."])
    if found and stored and stored.recipe["steps"] != plan.recipe.steps < found[1].steps:
        raise InputError(
            f"cannot resume with {plan.recipe.steps:,} steps: {folder} has made {found[1].steps:,}"
        )
    if found and max(run.resumed_at, default=0) < found[1].steps < plan.recipe.steps:
        plan = plan.with_run(resumed_at=[*run.resumed_at, found[1].steps])
    model = training_loop.new_model(plan, device, n_threads)
    assert model.env is not None
    with closing(model.env), writing(folder):
        if found:
            checkpoints.restore(found[0], model, found[1])
        if not resume:
            check_free(folder)  # now that no other process can fill it
        earlier = read_effort(folder) if found else Effort(steps=0, cpu_seconds=0, episodes=0, collisions=0)
        _discard_results(folder, run)
        write_run(folder, plan.run)
        history, effort = training_loop.learn(
            folder, plan, model, found[1].history if found else [], n_threads, progress_bar
        )
        if earlier and earlier.steps + effort.steps == model.num_timesteps:  # no stretch is unrecorded
            write_effort(folder, earlier + effort)
        notes = training_loop.notes(model, history)
        checkpoints.restore(folder / MODEL_FILE, model, checkpoints.read(folder / MODEL_FILE, run))
        results = [conditions.evaluate(model, run.scenario, run.agent)]
        results[0].save(folder)
        if report:
            results += conditions.baseline_results(run.scenario)
            notes += _write_report(folder, plan.run, model, history, results, conditions, paper)
    return Trained(results, notes)


def _write_report(
    folder: Path,
    run: Run,
    model: BaseAlgorithm,
    history: list[Any],
    results: list[Evaluation],
    conditions: Conditions,
    paper: str | None,
) -> list[str]:
    """Returns the verdicts of its sweeps."""
    sweeps = conditions.short_sweeps(model, run.scenario, run.agent)
    drive_risk.report.write_report(
        folder / REPORT_FILE,
        results,
        policies={run.agent: model},
        curves={run.agent: history},
        sweeps=sweeps,
        paper=paper,
        settings=run.model_dump(mode="json", exclude={"scenario", "versions", "overrides"}),
        command=run.command,
        audit_steps=audit_steps(run.episodes),
        progress_bar=conditions.progress_bar,
    )
    return [sweep.verdict for sweep in sweeps]


def check_report(folder: Path) -> None:
    """Refuse a folder where a report would replace anything but an earlier report."""
    check_replaceable(folder / REPORT_FILE, '<p class="brand">drive-risk')
    check_report_path(folder / REPORT_FILE)


def _discard_results(folder: Path, run: Run) -> None:
    """Delete what we wrote about a model that may be about to change. Other files of those names stop us."""
    check_report(folder)
    check_replaceable(folder / EPISODES_FILE, "seed,outcome,return,")
    if (path := folder / METRICS_FILE).exists():
        scenario = read_document(path, Header, FORMAT_VERSION, "this run's figures").scenario
        if not (scenario and scenario.same_episodes(run.scenario)):
            raise InputError(f"{path} would be replaced, but is not this run's evaluation; move it away")
    for name in (*REPORT_FILES, METRICS_FILE, EPISODES_FILE, EFFORT_FILE):
        (folder / name).unlink(missing_ok=True)

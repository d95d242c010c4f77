"""The main job: train an agent, evaluate its best checkpoint beside the baselines, and write the report."""

from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from drive_risk.errors import InputError
from drive_risk.runs import checkpoints
from drive_risk.runs.conditions import Conditions, audit_steps, baseline_results
from drive_risk.runs.effort import EFFORT_FILE, Effort
from drive_risk.runs.folder import (
    MODEL_FILE,
    REPORT_FILE,
    Run,
    check_free,
    default_folders,
    is_free,
    is_pretrained,
    read_run,
    run_folder,
    write_run,
    writing,
)
from drive_risk.runs.plan import plan, replan

if TYPE_CHECKING:
    from drive_risk.evaluation import Evaluation

REPORT_FILES = (REPORT_FILE, "report.json", "report.csv")


class Trained(NamedTuple):
    """A finished run. `results` holds the agent's evaluation, then the baselines'."""

    folder: Path
    run: Run
    results: list["Evaluation"]
    notes: list[str]
    effort: Effort | None = None  # of the training in this call


class Interrupted(KeyboardInterrupt):
    """Training or its report was stopped. `folder` holds a model, and can be resumed."""

    def __init__(self, folder: Path, run: Run) -> None:
        super().__init__(folder, run)
        self.folder, self.run = folder, run


def train(
    scenario: str,
    out: str | Path | None = None,
    *,
    resume: bool = False,
    device: str = "auto",
    n_threads: int | None = None,
    progress_bar: bool = False,
    **request: Any,
) -> Trained:
    """Make a run in the folder `out`, by default a new one under `runs/`, or with `resume` continue one.

    `request` holds the options of `plan`. Nothing is written until the model has been built.
    """
    conditions = Conditions(n_threads=n_threads, progress_bar=progress_bar)
    folder = None if out is None else Path(out).expanduser()
    if folder is not None and is_pretrained(folder):
        raise InputError(f"{out} belongs to the package and is never written to; choose another --out")
    names = default_folders(scenario, request.get("agent", "sentinel"), request.get("seed", 0))
    if resume:
        folder = run_folder(folder or [next(names), *takewhile(Path.exists, names)][-1])
        run = replan(read_run(folder), scenario, **request)
    else:
        folder = folder or next(filter(is_free, names))
        check_free(folder)
        run = plan(scenario, **request)
    if resume and run == read_run(folder) and (folder / REPORT_FILE).exists():
        from drive_risk.evaluation import Evaluation

        conditions = replace(conditions, episodes=run.episodes, backend=run.backend)
        results = [Evaluation.load(folder), *baseline_results(run.scenario, conditions)]
        return Trained(folder, run, results, ["The run was already finished; ask for more --steps to go on."])
    return complete(folder, run, resume=resume, device=device, n_threads=n_threads, progress_bar=progress_bar)


def complete(
    folder: Path,
    run: Run,
    *,
    resume: bool = False,
    device: str = "auto",
    n_threads: int | None = None,
    progress_bar: bool = False,
    report: bool = True,
) -> Trained:
    """Do whatever `run` still lacks in `folder`. Without `report`, the baselines are left out too."""
    from drive_risk.evaluation.storage import EPISODES_FILE, METRICS_FILE
    from drive_risk.runs import training_loop

    found = checkpoints.latest(folder, run) if resume else None
    if found and max(run.resumed_at, default=0) < found[1].steps < run.recipe["steps"]:
        run = run.model_copy(update={"resumed_at": [*run.resumed_at, found[1].steps]})
    conditions = Conditions(run.episodes, backend=run.backend, n_threads=n_threads, progress_bar=progress_bar)
    model = training_loop.new_model(run, device, n_threads)
    assert model.env is not None
    with closing(model.env), writing(folder):
        if found:
            checkpoints.restore(found[0], model, found[1])
        if not resume:
            check_free(folder)  # again, now that no other process can fill it
        try:
            # These describe a model that may be about to change.
            for name in (*REPORT_FILES, METRICS_FILE, EPISODES_FILE, EFFORT_FILE):
                (folder / name).unlink(missing_ok=True)
            write_run(folder, run)
            history, effort = training_loop.learn(
                folder, run, model, found[1].history if found else [], n_threads, progress_bar
            )
            notes = training_loop.notes(model, history)
            best = folder / MODEL_FILE
            checkpoints.restore(best, model, checkpoints.read(best, run))
            results = [conditions.evaluate(model, run.scenario, run.agent)]
            results[0].save(folder)
            if report:
                results += baseline_results(run.scenario, conditions)
                _write_report(folder, run, model, results, history, progress_bar)
        except KeyboardInterrupt:
            raise Interrupted(folder, run) from None
    return Trained(folder, run, results, notes, effort)


def _write_report(
    folder: Path,
    run: Run,
    model: Any,
    results: list["Evaluation"],
    history: list[dict[str, Any]],
    progress_bar: bool,
) -> None:
    from drive_risk.report import write_report

    write_report(
        folder / REPORT_FILE,
        results,
        policies={run.agent: model},
        curves={run.agent: history},
        settings=run.model_dump(mode="json", exclude={"scenario", "versions", "overrides"}),
        command=run.command,
        audit_steps=audit_steps(run.episodes),
        progress_bar=progress_bar,
    )

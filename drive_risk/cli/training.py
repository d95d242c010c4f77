"""The commands that train."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from drive_risk.cli import options as opt
from drive_risk.cli import printing
from drive_risk.envs.scenario_files import find_scenario
from drive_risk.errors import InputError
from drive_risk.experiments.studies.study_file import read_study
from drive_risk.files import command_line, slug
from drive_risk.limits import MAX_RUN_SEED, MAX_THREADS, MAX_TRAINING_STEPS
from drive_risk.runs.catalogue import AGENTS
from drive_risk.runs.folder import RUN_FILE, choose_folder
from drive_risk.runs.recipes import RECIPES, check_values
from drive_risk.tables import unflatten
lazy from drive_risk.envs.imports import foreign_imports
lazy from drive_risk.experiments.guardians import make_guardian
lazy from drive_risk.experiments.studies.benchmark import benchmark as run_study
lazy from drive_risk.runs.conditions import Conditions
lazy from drive_risk.runs.plan import plan, replan
lazy from drive_risk.runs.run_file import read_run
lazy from drive_risk.runs.training import complete
lazy from drive_risk.runs.zoo import launch

INTERRUPTED = 130  # the shell's status for Ctrl-C


def train(
    scenario: opt.Scenario,
    agent: Annotated[
        str | None,
        typer.Option(
            parser=opt.one_of("agent", AGENTS),
            metavar="NAME",
            help=f"{', '.join(AGENTS)}; the first by default.",
        ),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(parser=opt.one_of("recipe", RECIPES), metavar="NAME", help="quick (default) or full."),
    ] = None,
    steps: Annotated[int | None, opt.number(help="Training steps, in place of the recipe's.")] = None,
    seed: Annotated[int | None, opt.number(0, MAX_RUN_SEED, help="The run's seed; 0 by default.")] = None,
    out: Annotated[Path | None, opt.folder("The run folder; a new one in runs/ by default.")] = None,
    static_cvar: Annotated[
        float | None, opt.fraction(help="Maximise the mean of this worst share of returns.")
    ] = None,
    collision_budget: Annotated[float | None, opt.fraction(help="Train toward this collision rate.")] = None,
    overrides: Annotated[
        list[str] | None,
        opt.text("--set", metavar="KEY=VALUE", help="Change a key of the recipe. Repeatable."),
    ] = None,
    episodes: opt.Episodes = None,
    backend: opt.AnyBackend = None,
    device: opt.Device = "auto",
    threads: opt.Threads = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    trust: opt.Trust = False,
    paper: opt.Paper = None,
) -> None:
    """Train an agent, evaluate it and write a report.

    The evaluation uses episodes that neither trained the agent nor chose its checkpoint.
    """
    flags = {"steps": steps, "static_cvar": static_cvar, "collision_budget": collision_budget}
    changes = opt.settings(overrides) | {key: value for key, value in flags.items() if value is not None}
    asked = {"agent": agent, "recipe": recipe, "seed": seed, "episodes": episodes, "backend": backend}
    request: dict[str, Any] = {key: value for key, value in asked.items() if value is not None}
    request["overrides"] = changes
    check_values(unflatten(changes))
    folder = choose_folder(out, scenario, agent or "sentinel", seed or 0, resume)
    found = None if resume else find_scenario(scenario)
    # Asked before the plan imports them: the commands that are suggested below run in a new process.
    trusting = ["--trust"] if foreign_imports(found or read_run(folder, trust=True).scenario) else []
    planned = replan(folder, scenario, trust=trust, **request) if resume else plan(scenario, **request)
    try:
        done = complete(
            folder,
            planned,
            resume=resume,
            device=device,
            n_threads=threads,
            paper=paper,
            progress_bar=sys.stderr.isatty(),
        )
    except KeyboardInterrupt:
        if not (folder / RUN_FILE).exists():
            raise
        command = command_line("train", planned.run.source, "--out", str(folder), "--resume", *trusting)
        print(f"Stopped, and saved in {folder}. Continue with: {command}", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    printing.results(done.results)
    print(*done.notes, f"Report: {folder / 'report.html'}", sep="\n")
    print("Watch its worst episode:", command_line("replay", str(folder), *trusting))


def shield(
    scenario: opt.Scenario,
    out: Annotated[Path | None, opt.file(opt.new_file, "SCENARIO.guardian by default.")] = None,
    steps: Annotated[
        int | None, opt.number(1, MAX_TRAINING_STEPS, help="Training steps; 1.5 million on the engine.")
    ] = None,
    seed: Annotated[int, opt.number(0, MAX_RUN_SEED, help="The training's seed.")] = 0,
    episodes: opt.Episodes = None,
    threads: opt.Threads = None,
) -> None:
    """Train a shield's guardian for a road, action set or frequency that no shipped one fits."""
    name = slug(find_scenario(scenario).name)
    conditions = Conditions(episodes, n_threads=threads, progress_bar=sys.stderr.isatty())
    path, results = make_guardian(scenario, out, name, steps, seed, conditions)
    printing.results(results)
    print(f"Guardian: {path}\nUse it with: --guardian, or guardian= in Python")


def benchmark(
    study: Annotated[
        Path, typer.Argument(metavar="STUDY.toml", help="Agents, settings, scenarios and seeds.")
    ],
    out: Annotated[Path | None, opt.folder("The study's folder; runs/STUDY by default.")] = None,
    workers: Annotated[
        int | None,
        opt.number(1, MAX_THREADS, help="Runs at a time on this machine; one per core by default."),
    ] = None,
    scheduler: Annotated[
        str | None, opt.text(metavar="ADDRESS", help="Run on this dask cluster instead.")
    ] = None,
    device: opt.Device = "auto",
    paper: opt.Paper = None,
) -> None:
    """Make a study's missing runs and write one report. Exits with 1 if a run failed."""
    if workers is not None and scheduler is not None:
        raise InputError("--workers is for this machine; a cluster has its own workers")
    described = read_study(study)
    done = run_study(
        described,
        study,
        out,
        workers=workers,
        scheduler=scheduler,
        device=device,
        paper=paper,
        progress_bar=sys.stderr.isatty(),
    )
    printing.results(done.results)
    printing.efforts(done.summary)
    print(f"Runs: {done.finished} finished ({done.skipped} of them earlier), {len(done.failures)} failed.")
    if done.results:
        print(f"Report: {done.folder / 'report.html'}\nSummary: {done.folder / 'summary.csv'}")
    for folder, cause in done.failures.items():
        print(f"drive-risk: {folder} failed: {cause}", file=sys.stderr)
    raise typer.Exit(1 if done.failures else 0)


def zoo(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="train or enjoy.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="...", help="The script's own arguments.")
    ] = None,
) -> None:
    """Run an rl_zoo3 script with our agents and batched envs."""
    launch(script, arguments or [])

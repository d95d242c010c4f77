"""The commands that ask where a policy breaks, how rare its crashes are, and whether it could avoid them."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from drive_risk.cli import options as opt
from drive_risk.cli import printing
from drive_risk.cli.policies import check_out, find_policy, found_scenarios, opens_policies
from drive_risk.envs.scenario_files import find_scenario
from drive_risk.files import command_line
from drive_risk.limits import FINAL_SEED, MAX_EPISODES, MAX_THREADS, MAX_TRAINING_EPISODES
from drive_risk.runs.sources import Opening
lazy from drive_risk.envs.imports import foreign_imports
lazy from drive_risk.experiments.failures import stress_policy
lazy from drive_risk.experiments.signoff import Output, explain_policy, sweep_policy
lazy from drive_risk.report.causes import cause_table
lazy from drive_risk.runs.conditions import Conditions

Out = Annotated[Path | None, opt.folder("Write a report and a table here.")]


@opens_policies
def sweep(
    opening: Opening,
    context: typer.Context,
    policy: opt.Policy,
    vary: Annotated[
        list[str] | None,
        opt.text(
            metavar="KEY=VALUES",
            help="Such as traffic.speed=0.6,1,1.4 or sensing.latency=0:0.5:6. Repeatable.",
        ),
    ] = None,
    scenario: opt.ScenarioOption = None,
    episodes: Annotated[
        int | None, opt.number(1, MAX_EPISODES, help="At each point; 2,000 on the engine.")
    ] = None,
    max_collision_rate: Annotated[
        float | None, opt.fraction(help="Certify the range that meets this limit.")
    ] = None,
    confidence: opt.Confidence = 0.95,
    seed: opt.Seed = FINAL_SEED,
    out: Out = None,
    paper: opt.Paper = None,
    risk: opt.Risk = None,
    backend: opt.Backend = "auto",
    threads: opt.Threads = None,
    workers: Annotated[
        int | None, opt.number(1, MAX_THREADS, help="Processes; by default, as many as pay.")
    ] = None,
    scheduler: Annotated[str | None, opt.text(metavar="ADDRESS", help="Run on this dask cluster.")] = None,
) -> None:
    """Find where a policy breaks. Without --vary, tries the usual keys and ranks them by harm."""
    check_out(out, paper)
    source, named, varied = find_policy(policy), found_scenarios(scenario), opt.variations(vary)
    found = sweep_policy(
        *(source, named, Conditions(episodes, seed, backend, threads, sys.stderr.isatty())),
        *(replace(opening, risk=risk), Output(out, paper, command_line(*context.obj))),
        vary=varied,
        max_collision_rate=max_collision_rate,
        confidence=confidence,
        workers=workers,
        scheduler=scheduler,
    )
    printing.answer(found.texts(), found.verdict, out)


@opens_policies
def explain(
    opening: Opening,
    context: typer.Context,
    policy: opt.Policy,
    scenario: opt.ScenarioOption = None,
    episodes: opt.Episodes = None,
    limit: Annotated[int, opt.number(1, MAX_EPISODES, help="The most collisions to go through.")] = 100,
    seed: opt.Seed = FINAL_SEED,
    out: Out = None,
    paper: opt.Paper = None,
    risk: opt.Risk = None,
    backend: opt.Backend = "auto",
    threads: opt.Threads = None,
) -> None:
    """Evaluate a policy, and find out which of its collisions it could have avoided."""
    check_out(out, paper)
    source, named, opening = find_policy(policy), found_scenarios(scenario), replace(opening, risk=risk)
    conditions = Conditions(episodes, seed, backend, threads, sys.stderr.isatty())
    result, explained = explain_policy(
        source, named, conditions, opening, Output(out, paper, command_line(*context.obj)), limit
    )
    printing.results([result])
    words = f"Went through {len(explained):,} of {result.ended('collision').sum():,} collisions."
    printing.answer(cause_table(explained), words, out)
    for first in explained["seed"][explained["avoidable"].fillna(False)][:1]:
        replay = ["replay", policy, *(["--scenario", scenario] if scenario else []), *opening.arguments]
        print("Watch an escape:", command_line(*replay, "--seed", str(first), "--escape"))


@opens_policies
def stress(
    opening: Opening,
    context: typer.Context,
    policy: opt.Policy,
    scenario: opt.ScenarioOption = None,
    episodes: Annotated[int | None, opt.number(1, MAX_EPISODES, help="Episodes behind the estimate.")] = None,
    training_episodes: Annotated[
        int | None, opt.number(0, MAX_TRAINING_EPISODES, help="Episodes that train the antagonist.")
    ] = None,
    seed: opt.Seed = FINAL_SEED,
    out: Annotated[
        Path | None, opt.file(opt.new_file, "For the failures; in the run folder by default.")
    ] = None,
    report: Annotated[Path | None, opt.folder("Write a report here.")] = None,
    risk: opt.Risk = None,
    backend: opt.Backend = "auto",
    threads: opt.Threads = None,
) -> None:
    """Find a policy's rare crashes and estimate their rate."""
    check_out(report, None)
    source, named, opening = find_policy(policy), found_scenarios(scenario), replace(opening, risk=risk)
    foreign = any(foreign_imports(find_scenario(name)) for name in named)  # the failures will name them too
    conditions = Conditions(episodes, seed, backend, threads, progress_bar=sys.stderr.isatty())
    output = Output(report, None, command_line(*context.obj))
    path, result = stress_policy(source, named, conditions, opening, training_episodes, out, output)
    printing.stress(result)
    print(f"Failures: {path}")
    if report is not None:
        print(f"Report: {report / 'report.html'}")
    if result.failures:
        words = [
            "replay",
            policy,
            *replace(opening, trust=opening.trust or foreign).arguments,
            "--failures",
            str(path),
        ]
        print("Watch one:", command_line(*words), "--failure 1")

"""The commands that ask something about a policy or a scenario."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from drive_risk.cli import options as opt
from drive_risk.cli import printing
from drive_risk.cli.policies import check_out, find_policy, find_side, found_scenarios, opens_policies
from drive_risk.envs.scenario_files import find_scenario, preset_names
from drive_risk.errors import InputError
from drive_risk.files import command_line
from drive_risk.limits import FINAL_SEED, MAX_EPISODES, check_fraction
from drive_risk.runs.sources import Opening, split_risk
lazy from drive_risk.envs.scenario import load_scenario
lazy from drive_risk.envs.verify import verify as verify_engine
lazy from drive_risk.evaluation.calibration import CALIBRATION_SEED
lazy from drive_risk.experiments.evaluations import calibrate_policies, compare_policies, evaluate_policies
lazy from drive_risk.experiments.failures import replay_policy
lazy from drive_risk.runs.conditions import Conditions

SIDE = f"{opt.POLICY} For several training seeds: a folder of runs, or a list with commas."


@opens_policies
def evaluate(
    opening: Opening,
    context: typer.Context,
    policies: opt.Policies,
    scenario: Annotated[
        list[str] | None,
        opt.text(metavar="NAME", help=f"{opt.SCENARIO} Repeatable. By default, the runs' own."),
    ] = None,
    episodes: opt.Episodes = None,
    seed: opt.Seed = FINAL_SEED,
    out: Annotated[Path | None, opt.folder("Write a report and the episodes here.")] = None,
    paper: opt.Paper = None,
    baselines: Annotated[bool, typer.Option(help="Show the scripted baselines too.")] = True,
    risk: opt.Risk = None,
    backend: opt.Backend = "auto",
    threads: opt.Threads = None,
) -> None:
    """Measure policies on scenarios, all on the same episodes."""
    check_out(out, paper)
    sources, named = [find_policy(text) for text in dict.fromkeys(policies)], found_scenarios(*scenario or [])
    opening = replace(opening, risk=risk)
    results = evaluate_policies(
        sources,
        named,
        Conditions(episodes, seed, backend, threads, progress_bar=sys.stderr.isatty()),
        opening,
        baselines=baselines,
        out=out,
        paper=paper,
        command=command_line(*context.obj),
    )
    printing.results(results)
    if out is not None:
        print(f"Report: {out / 'report.html'}")


def scenarios(
    scenario: Annotated[
        str | None, typer.Argument(metavar="[SCENARIO]", help="Show this one, resolved, as JSON.")
    ] = None,
) -> None:
    """List the presets, or show everything about one scenario."""

    if scenario is None:
        printing.scenarios([find_scenario(name) for name in preset_names()])
    else:
        find_scenario(scenario)
        print(load_scenario(scenario).model_dump_json(indent=2))


@opens_policies
def replay(
    opening: Opening,
    policy: opt.Policy,
    scenario: opt.ScenarioOption = None,
    seed: Annotated[
        int | None, opt.number(help="The episode's seed. By default, the run's worst episode.")
    ] = None,
    failures: Annotated[
        Path | None, opt.file(opt.old_file, "Replay a failure that stress wrote here.")
    ] = None,
    failure: Annotated[int | None, opt.number(1, help="The failure's number; 1 by default.")] = None,
    escape: Annotated[
        bool, typer.Option("--escape", help="Show beside a crash the actions that would have avoided it.")
    ] = False,
    out: Annotated[
        Path | None, opt.file(opt.new_file, "A .gif or .mp4; in the run folder by default.")
    ] = None,
    risk: opt.Risk = None,
    backend: opt.Backend = "auto",
) -> None:
    """Write one episode as a real-time GIF or MP4."""
    if failures is None and failure is not None:
        raise InputError("--failure needs --failures FILE, the file that drive-risk stress wrote")
    if failures is not None and escape:
        raise InputError("--escape is for a plain episode; leave out --failures")
    if failures is not None and (seed is not None or scenario is not None):
        raise InputError("a failure has its own seed and scenario; leave out --seed and --scenario")
    source, named, opening = find_policy(policy), found_scenarios(scenario), replace(opening, risk=risk)
    path, result = replay_policy(
        source,
        named,
        opening,
        seed=seed,
        failures=failures,
        number=failure or 1,
        escape=escape,
        backend=backend,
        out=out,
    )
    printing.episode(result)
    print(f"Replay: {path}")


@opens_policies
def compare(
    opening: Opening,
    a: Annotated[str, typer.Argument(metavar="A", help=SIDE)],
    b: Annotated[str, typer.Argument(metavar="B", help="Likewise.")],
    scenario: opt.ScenarioOption = None,
    episodes: opt.Episodes = None,
    seed: opt.Seed = FINAL_SEED,
    confidence: opt.Confidence = 0.95,
    latex: Annotated[bool, typer.Option("--latex", help="Print the table as LaTeX.")] = False,
    backend: opt.Backend = "auto",
    threads: opt.Threads = None,
) -> None:
    """Test whether A or B collides less, on the same episodes."""
    check_fraction("confidence", confidence)
    sides, named = [(text, find_side(text)) for text in (a, b)], found_scenarios(scenario)
    conditions = Conditions(episodes, seed, backend, threads, progress_bar=sys.stderr.isatty())
    found = compare_policies(sides, named, conditions, opening, confidence)
    if latex:
        print(found.to_latex())
    else:
        printing.comparison(found)


@opens_policies
def calibrate(
    opening: Opening,
    policies: opt.Policies,
    max_collision_rate: Annotated[
        float, opt.fraction(help="The limit on collisions and off-road endings together, such as 0.01 or 1%.")
    ],
    risk: Annotated[
        list[str] | None,
        opt.text(metavar="ALEATORY/EPISTEMIC", help="A setting to try for one Sentinel. Repeatable."),
    ] = None,
    scenario: opt.ScenarioOption = None,
    episodes: Annotated[
        int | None, opt.number(1, MAX_EPISODES, help="Episodes to choose on, and as many to certify on.")
    ] = None,
    confidence: opt.Confidence = 0.95,
    check_seed: Annotated[
        int | None, opt.number(help="Repeat the certificate that printed this seed.")
    ] = None,
    backend: opt.Backend = "auto",
    threads: opt.Threads = None,
) -> None:
    """Certify a risk setting below a collision rate.

    Of one Sentinel's settings, of a shield's levels of caution, or of several policies, finds the most
    successful one that qualifies, or the fastest where the scenario has no goal.
    """
    sources, named = [find_policy(text) for text in dict.fromkeys(policies)], found_scenarios(scenario)
    settings = {"settings": [split_risk(text) for text in risk]} if risk else {}
    found = calibrate_policies(
        sources,
        named,
        Conditions(episodes, CALIBRATION_SEED, backend, threads, progress_bar=sys.stderr.isatty()),
        opening,
        max_collision_rate=max_collision_rate,
        confidence=confidence,
        check_seed=check_seed,
        **settings,
    )
    printing.calibration(found, opening)


def verify(
    scenario: opt.Scenario,
    episodes: Annotated[int, opt.number(help="Episodes to play on both backends.")] = 40,
    seed: opt.Seed = 0,
) -> None:
    """Replay seeds on the engine, compiled or hybrid, and on highway-env. Exits with 1 if they disagree."""
    find_scenario(scenario)
    agreement = verify_engine(scenario, episodes=episodes, seed=seed)
    printing.agreement(agreement)
    raise typer.Exit(0 if agreement.ok else 1)

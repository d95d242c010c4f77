"""The commands that ask something about a policy or a scenario."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drive_risk.cli import options as opt
from drive_risk.limits import FINAL_SEED

if TYPE_CHECKING:
    from drive_risk.runs.policies import Opening

SIDE = f"{opt.POLICY} For several training seeds: a folder of runs, or a list with commas."


@opt.opens_policies
def evaluate(
    opening: "Opening",
    context: typer.Context,
    policies: opt.Policies,
    scenario: Annotated[
        list[str] | None,
        opt.text(metavar="NAME", help=f"{opt.SCENARIO} Repeatable. By default, the runs' own."),
    ] = None,
    episodes: opt.Episodes = None,
    seed: opt.Seed = FINAL_SEED,
    out: Annotated[Path | None, opt.location("DIR", "Write a report and the episodes here.")] = None,
    baselines: Annotated[bool, typer.Option(help="Show the scripted baselines too.")] = True,
    risk: opt.Risk = None,
    backend: opt.Backend = "auto",
    threads: opt.Threads = None,
) -> None:
    """Measure policies on scenarios, all on the same episodes."""
    from drive_risk.cli import printing
    from drive_risk.experiments.evaluations import Conditions, evaluate_policies

    results = evaluate_policies(
        policies,
        scenario or [],
        Conditions(episodes, seed, backend, threads, progress_bar=sys.stderr.isatty()),
        replace(opening, risk=risk),
        baselines=baselines,
        out=out,
        command=shlex.join(["drive-risk", *context.obj]),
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
    from drive_risk.cli import printing
    from drive_risk.envs.scenario import find_scenario, load_scenario, preset_names

    if scenario is None:
        printing.scenarios([find_scenario(name) for name in preset_names()])
    else:
        print(load_scenario(scenario).model_dump_json(indent=2))


@opt.opens_policies
def replay(
    opening: "Opening",
    policy: opt.Policy,
    scenario: opt.ScenarioOption = None,
    seed: Annotated[
        int | None, opt.number(help="The episode's seed. By default, the run's worst episode.")
    ] = None,
    failures: Annotated[Path | None, opt.location("FILE", "Replay a failure that stress wrote here.")] = None,
    failure: Annotated[int | None, opt.number(help="The failure's number; 1 by default.")] = None,
    out: Annotated[Path | None, opt.location("FILE", "A .gif or .mp4; in the run folder by default.")] = None,
    risk: opt.Risk = None,
    backend: opt.Backend = "auto",
) -> None:
    """Write one episode as a real-time GIF or MP4."""
    from drive_risk.cli import printing
    from drive_risk.experiments.failures import replay_policy

    opening = replace(opening, risk=risk)
    path, result = replay_policy(
        policy, scenario, opening, seed=seed, failures=failures, failure=failure, backend=backend, out=out
    )
    printing.episode(result)
    print(f"Replay: {path}")


@opt.opens_policies
def compare(
    opening: "Opening",
    a: Annotated[str, typer.Argument(metavar="A", help=SIDE)],
    b: Annotated[str, typer.Argument(metavar="B", help="Likewise.")],
    scenario: opt.ScenarioOption = None,
    episodes: opt.Episodes = None,
    seed: opt.Seed = FINAL_SEED,
    confidence: opt.Confidence = 0.95,
    backend: opt.Backend = "auto",
    threads: opt.Threads = None,
) -> None:
    """Test whether A or B collides less, on the same episodes."""
    from drive_risk.cli import printing
    from drive_risk.experiments.evaluations import Conditions, compare_policies

    conditions = Conditions(episodes, seed, backend, threads, progress_bar=sys.stderr.isatty())
    printing.comparison(compare_policies(a, b, scenario, conditions, opening, confidence))


@opt.opens_policies
def calibrate(
    opening: "Opening",
    policies: opt.Policies,
    max_collision_rate: Annotated[float, opt.fraction(help="The limit to certify, such as 0.01 or 1%.")],
    risk: Annotated[
        list[str] | None,
        opt.text(metavar="ALEATORY/EPISTEMIC", help="A setting to try for one Sentinel. Repeatable."),
    ] = None,
    scenario: opt.ScenarioOption = None,
    episodes: Annotated[
        int | None, opt.number(help="Episodes to choose on, and as many to certify on.")
    ] = None,
    confidence: opt.Confidence = 0.95,
    backend: opt.Backend = "auto",
    threads: opt.Threads = None,
) -> None:
    """Certify a risk setting below a collision rate.

    Of one Sentinel's settings, or of several policies, finds the most successful one that qualifies, or
    the fastest where the scenario has no goal.
    """
    from drive_risk.cli import printing
    from drive_risk.experiments.evaluations import CALIBRATION_SEED, Conditions, calibrate_policies

    found = calibrate_policies(
        policies,
        scenario,
        Conditions(episodes, CALIBRATION_SEED, backend, threads, progress_bar=sys.stderr.isatty()),
        opening,
        max_collision_rate=max_collision_rate,
        risks=risk or [],
        confidence=confidence,
    )
    printing.calibration(found)


@opt.opens_policies
def stress(
    opening: "Opening",
    policy: opt.Policy,
    scenario: Annotated[
        str | None, opt.text(metavar="NAME", help="One with disturbances. By default, the run's own.")
    ] = None,
    episodes: Annotated[int | None, opt.number(help="Episodes behind the estimate.")] = None,
    training_episodes: Annotated[int | None, opt.number(help="Episodes that train the antagonist.")] = None,
    seed: opt.Seed = FINAL_SEED,
    out: Annotated[
        Path | None, opt.location("FILE", "For the failures; in the run folder by default.")
    ] = None,
    risk: opt.Risk = None,
    backend: opt.Backend = "auto",
    threads: opt.Threads = None,
) -> None:
    """Find a policy's rare crashes and estimate their rate."""
    from drive_risk.cli import printing
    from drive_risk.experiments.failures import Conditions, stress_policy

    conditions = Conditions(episodes, seed, backend, threads, progress_bar=sys.stderr.isatty())
    opening = replace(opening, risk=risk)
    path, result = stress_policy(
        policy, scenario, conditions, opening, training_episodes=training_episodes, out=out
    )
    printing.stress(result)
    print(f"Failures: {path}")
    if result.failures:
        words = ["drive-risk", "replay", policy, *opening.arguments, "--failures", str(path)]
        print("Watch one:", shlex.join(words), "--failure 1")


def verify(
    scenario: opt.Scenario,
    episodes: Annotated[int, opt.number(help="Episodes to play on both backends.")] = 40,
    seed: opt.Seed = 0,
) -> None:
    """Replay seeds on the compiled engine and on highway-env. Exits with 1 if they disagree."""
    from drive_risk.cli import printing
    from drive_risk.envs.scenario import load_scenario

    found = load_scenario(scenario)  # before the engine is imported
    from drive_risk.envs.verify import verify

    agreement = verify(found, episodes=episodes, seed=seed)
    printing.agreement(agreement)
    raise typer.Exit(0 if agreement.ok else 1)

"""Evaluate, compare and calibrate policies that are named as on the command line."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.limits import (
    CHOICE_SEED,
    MAX_EPISODES,
    check_fraction,
)
from drive_risk.runs.conditions import Conditions, audit_steps, baselines_of
from drive_risk.runs.folder import REPORT_FILE, check_empty, slug, writing
from drive_risk.runs.policies import (
    Opening,
    Source,
    choose_scenario,
    choose_scenarios,
    find_policy,
    find_side,
    split_risk,
)

if TYPE_CHECKING:
    from drive_risk.evaluation import Calibration, Comparison, Evaluation

CALIBRATION_SEED = CHOICE_SEED + MAX_EPISODES  # past every seed that chose a checkpoint


def evaluate_policies(
    policies: list[str],
    scenarios: list[str],
    conditions: Conditions,
    opening: Opening,
    *,
    baselines: bool = True,
    out: Path | None = None,
    command: str | None = None,
) -> list["Evaluation"]:
    """Every policy on every scenario, on the same seeds. `out` gets a report, and each evaluation's files."""
    if out is not None:
        check_empty(out)
    sources = [find_policy(text) for text in dict.fromkeys(policies)]
    chosen = choose_scenarios(sources, scenarios)
    opened = _open_all(sources, chosen, conditions, opening)
    results = []
    for scenario in chosen:
        beside = {name: name for name in baselines_of(scenario)} if baselines else {}
        results += [conditions.evaluate(policy, scenario, name) for name, policy in (opened | beside).items()]
    if out is not None:
        from drive_risk.report import write_report

        with writing(out):
            for number, result in enumerate(results, 1):
                assert result.scenario is not None
                result.save(out / slug(f"{number}-{result.name}-on-{result.scenario.name}"))
            write_report(
                out / REPORT_FILE,
                results,
                policies=opened,
                command=command,
                audit_steps=audit_steps(len(results[0].episodes)),
                progress_bar=conditions.progress_bar,
            )
    return results


def compare_policies(
    a: str, b: str, scenario: str | None, conditions: Conditions, opening: Opening, confidence: float = 0.95
) -> "Comparison":
    """Is A safer than B? A side with several training seeds is a folder of runs, or a list with commas."""
    check_fraction("confidence", confidence)
    sides = {text: find_side(text) for text in (a, b)}
    sources = [source for side in sides.values() for source in side]
    chosen = choose_scenario(sources, scenario)
    from drive_risk.evaluation import compare

    opened = _open_all(sources, [chosen], conditions, opening)
    results = {
        text: [conditions.evaluate(opened[source.name], chosen, text) for source in side]
        for text, side in sides.items()
    }
    return compare(results[a], results[b], confidence=confidence)


def calibrate_policies(
    policies: list[str],
    scenario: str | None,
    conditions: Conditions,
    opening: Opening,
    *,
    max_collision_rate: float,
    risks: list[str],
    confidence: float = 0.95,
) -> "Calibration":
    """Choose among the risk settings of one Sentinel, or else among the policies."""
    options: dict[str, Any] = {"settings": [split_risk(text) for text in risks]} if risks else {}
    sources = [find_policy(text) for text in dict.fromkeys(policies)]
    chosen = choose_scenario(sources, scenario)
    candidates: Any = _open_all(sources, [chosen], conditions, opening)
    if len(sources) == 1 and hasattr(candidates[sources[0].name], "set_risk"):
        candidates = candidates[sources[0].name]
    elif risks:
        raise InputError("--risk lists the settings to try for one Sentinel agent")
    from drive_risk.evaluation import calibrate

    options |= conditions.options(chosen)
    return calibrate(
        candidates, chosen, max_collision_rate=max_collision_rate, confidence=confidence, **options
    )


def _open_all(
    sources: list[Source], scenarios: list[Scenario], conditions: Conditions, opening: Opening
) -> dict[str, Any]:
    """Open each policy and try it on each scenario, so that a misfit shows before the long part."""
    for scenario in scenarios:
        conditions.options(scenario)
        for source in sources:
            source.check(scenario, opening)
    opened = {source.name: source.open(scenarios[0], opening) for source in sources}
    if len(opened) * len(scenarios) > 1:
        trial = replace(conditions, episodes=1, progress_bar=False)
        for name, policy in opened.items():
            for scenario in scenarios:
                try:
                    trial.evaluate(policy, scenario, name)
                except InputError as error:
                    raise InputError(f"{name}: {error}") from error
    return opened

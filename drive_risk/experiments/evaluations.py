"""Evaluate, compare and calibrate policies that are named as on the command line."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import drive_risk.report
from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError, naming
from drive_risk.evaluation import Calibration, Comparison, Evaluation, calibrate, compare
from drive_risk.experiments.policies import open_policy
from drive_risk.files import slug
from drive_risk.runs.conditions import Conditions, audit_steps, baselines_of
from drive_risk.runs.folder import REPORT_FILE, filling
from drive_risk.runs.policies import choose_scenario, choose_scenarios
from drive_risk.runs.sources import Opening, Source


def evaluate_policies(
    sources: list[Source],
    named: list[str],
    conditions: Conditions,
    opening: Opening,
    *,
    baselines: bool = True,
    out: Path | None = None,
    paper: str | None = None,
    command: str | None = None,
) -> list[Evaluation]:
    """Every policy on every scenario, on the same seeds. `out` gets a report, and each evaluation's files."""
    scenarios = choose_scenarios(sources, named, opening.trust)
    opened = _open_all(sources, scenarios, conditions, opening)
    results = []
    for scenario in scenarios:
        beside = {name: name for name in baselines_of(scenario)} if baselines else {}
        results += [conditions.evaluate(policy, scenario, name) for name, policy in (opened | beside).items()]
    if out is not None:
        with filling(out):
            for number, result in enumerate(results, 1):
                assert result.scenario is not None
                result.save(out / slug(f"{number}-{result.name}-on-{result.scenario.name}"))
            drive_risk.report.write_report(
                out / REPORT_FILE,
                results,
                policies=opened,
                paper=paper,
                command=command,
                audit_steps=audit_steps(len(results[0].episodes)),
                progress_bar=conditions.progress_bar,
            )
    return results


def compare_policies(
    sides: list[tuple[str, list[Source]]],
    named: list[str],
    conditions: Conditions,
    opening: Opening,
    confidence: float,
) -> Comparison:
    """Which of two sides is safer? Each has a name, and a policy for each of its training seeds."""
    sources = [source for _, side in sides for source in side]
    scenario = choose_scenario(sources, named, opening.trust)
    opened = _open_all(sources, [scenario], conditions, opening)
    a, b = (
        [conditions.evaluate(opened[opening.title(s)], scenario, name) for s in side] for name, side in sides
    )
    return compare(a, b, confidence=confidence)


def calibrate_policies(
    sources: list[Source], named: list[str], conditions: Conditions, opening: Opening, **options: Any
) -> Calibration:
    """Choose among the risk settings of one Sentinel or the cautions of one shield, or else the policies."""
    scenario = choose_scenario(sources, named, opening.trust)
    candidates: Any = _open_all(sources, [scenario], conditions, opening)
    first = candidates[opening.title(sources[0])]
    if "settings" in options and not (len(sources) == 1 and hasattr(first, "set_risk")):
        raise InputError("--risk lists the settings to try for one Sentinel agent without a shield")
    if len(sources) == 1 and (hasattr(first, "set_risk") or (opening.shielded and opening.caution is None)):
        candidates = first
    return calibrate(candidates, scenario, **options, **vars(conditions.on(scenario)))


def _open_all(
    sources: list[Source], scenarios: list[Scenario], conditions: Conditions, opening: Opening
) -> dict[str, Any]:
    """Open each policy and try it on each scenario, so that a misfit shows before the long part."""
    opened = {opening.title(source): open_policy(source, scenarios[0], opening) for source in sources}
    if len(opened) * len(scenarios) > 1:
        for name, scenario in product(opened, scenarios):
            with naming(name):
                replace(conditions, episodes=1, progress_bar=False).evaluate(opened[name], scenario, name)
    return opened

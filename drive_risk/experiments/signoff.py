"""Sweep and explain a policy that is named as on the command line, and write what was found."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import drive_risk.report
from drive_risk.evaluation import Evaluation, Sweep
from drive_risk.experiments.explanation import explain
from drive_risk.experiments.policies import open_policy
from drive_risk.experiments.sweeps import sweep
from drive_risk.files import spreadsheet_text
from drive_risk.runs.conditions import Conditions, audit_steps
from drive_risk.runs.folder import REPORT_FILE, filling
from drive_risk.runs.policies import choose_scenario
from drive_risk.runs.sources import Opening, Source


class Output(NamedTuple):
    """The folder, if any, for a report and a table; the format of its figures; and the command line."""

    folder: Path | None
    paper: str | None
    command: str

    def write(
        self, policy: Any, result: Evaluation, tables: dict[str, pd.DataFrame], **sections: Any
    ) -> None:
        assert self.folder is not None
        with filling(self.folder):
            for name, table in tables.items():
                safe = table.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
                safe.to_csv(self.folder / name, index=False)
            drive_risk.report.write_report(
                self.folder / REPORT_FILE,
                result,
                policies={result.name: policy},
                paper=self.paper,
                command=self.command,
                audit_steps=audit_steps(len(result.episodes)),
                **sections,
            )


def sweep_policy(
    source: Source, named: list[str], conditions: Conditions, opening: Opening, output: Output, **options: Any
) -> Sweep:
    """`options` are those of `sweep`."""
    scenario = choose_scenario([source], named, opening.trust)
    policy, name = open_policy(source, scenario, opening), opening.title(source)
    conditions = conditions.brief(scenario)
    found = sweep(policy, scenario, name=name, **vars(conditions), **options)
    if output.folder is not None:
        usual = found.evaluations[0] if found.is_survey else conditions.evaluate(policy, scenario, name)
        output.write(policy, usual.at(options["confidence"]), {"sweep.csv": found.table}, sweeps=[found])
    return found


def explain_policy(
    source: Source, named: list[str], conditions: Conditions, opening: Opening, output: Output, limit: int
) -> tuple[Evaluation, pd.DataFrame]:
    scenario = choose_scenario([source], named, opening.trust)
    policy = open_policy(source, scenario, opening)
    result = conditions.evaluate(policy, scenario, opening.title(source))
    explained = explain(policy, result, limit=limit, progress_bar=conditions.progress_bar)
    if output.folder is not None:
        output.write(policy, result, {"collisions.csv": explained}, explanations={result.name: explained})
    return result, explained

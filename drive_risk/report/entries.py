"""Sort evaluations into scenarios and policies."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from drive_risk.envs.baselines import BASELINES
from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.evaluation import Estimate, Evaluation
from drive_risk.evaluation.aggregation import mean_over_runs, means_over_runs, told_apart
from drive_risk.evaluation.formatting import shown

CROWD = 8  # with more policies than this on a scenario, only the best of each family is shown in full


@dataclass(eq=False)
class Entry:
    """One policy on one scenario, with an evaluation per training run.

    `number` marks the policy in every figure, and `colour` numbers its family.
    """

    name: str
    number: int
    colour: int
    runs: list[Evaluation] = field(default_factory=list)

    @property
    def is_baseline(self) -> bool:
        """Whether this is one of the scripted drivers."""
        return _is_baseline(self.name)

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """Every figure that was measured, averaged over the runs."""
        return means_over_runs(self.runs)

    def figure(self, key: str) -> Estimate:
        """One of `metrics`, or the accident rate."""
        return self.metrics.get(key) or mean_over_runs(self.runs, key)

    def ending(self, outcome: str) -> str:
        """`outcome`, or "ended" where the env does not tell that one from others."""
        return outcome if f"{outcome}_rate" in self.metrics else "ended"

    def pooled(self, *columns: str) -> pd.DataFrame:
        """These columns of the episodes of all runs."""
        return pd.concat([run.episodes[list(columns)] for run in self.runs], ignore_index=True)


@dataclass
class Section:
    """One scenario or env, and the policies that drove it."""

    title: str
    scenario: Scenario | None
    entries: list[Entry] = field(default_factory=list)

    def entry(self, name: str) -> Entry | None:
        """The entry of the policy with this name."""
        return next((entry for entry in self.entries if entry.name == name), None)

    def shown(self, keys: Iterable[str]) -> list[str]:
        """Those of `keys` that get a column here."""
        return shown(keys, [entry.metrics for entry in self.entries])

    def has(self, key: str) -> bool:
        """Whether every entry has this metric."""
        return all(key in entry.metrics for entry in self.entries)

    @property
    def danger(self) -> str:
        """The metric that caution lowers here."""
        return "accident_rate" if self.shown(["offroad_rate"]) else "collision_rate"

    @property
    def progress(self) -> str:
        """The metric that caution costs here."""
        return self.entries[0].runs[0].progress_metric

    @property
    def crowded(self) -> bool:
        """Whether there are too many entries to show each in full."""
        return len(self.entries) > CROWD

    @property
    def families(self) -> dict[str, list[Entry]]:
        """The entries by the name of their family."""
        found: dict[str, list[Entry]] = {}
        for entry in self.entries:
            found.setdefault(family_of(entry.name), []).append(entry)
        return found

    @property
    def featured(self) -> list[Entry]:
        """The entries to show in full."""
        return [best_of(family) for family in self.families.values()] if self.crowded else self.entries


def best_of(entries: Sequence[Entry]) -> Entry:
    """The entry with the highest mean return."""
    return max(entries, key=lambda entry: entry.metrics["mean_return"].value)


def family_of(name: str) -> str:
    """A name less its setting: that of `ppo reward.collision=-10 (my-scenario)` is `ppo`."""
    if _is_baseline(name):
        return name.partition(":")[0]
    return re.sub(r" \S+=.*| \(\S+\)$", "", name)


def sections_of(evaluations: Sequence[Evaluation]) -> list[Section]:
    """Group by scenario, then by name, in the order given but with the baselines last."""
    if not evaluations or not all(isinstance(result, Evaluation) for result in evaluations):
        raise InputError("a report needs one or more results of `evaluate`")
    if len({result.confidence for result in evaluations}) > 1:
        raise InputError("the evaluations in a report must have the same confidence; see `Evaluation.at`")
    evaluations = told_apart(evaluations)
    names = sorted(dict.fromkeys(result.name for result in evaluations), key=_is_baseline)
    families = list(dict.fromkeys(map(family_of, names)))
    sections: list[Section] = []
    for result in evaluations:
        section = _section_for(result, sections)
        entry = section.entry(result.name)
        if entry is None:
            entry = Entry(result.name, names.index(result.name) + 1, families.index(family_of(result.name)))
            section.entries = sorted([*section.entries, entry], key=lambda entry: entry.number)
        entry.runs.append(result)
    return sections


def _is_baseline(name: str) -> bool:
    return name.partition(":")[0] in BASELINES


def _title(result: Evaluation) -> str:
    """Returns and endings that wrappers changed must not pass for the scenario's own."""
    return (result.place or "Monitored episodes") + (", changed by wrappers" if result.altered else "")


def _section_for(result: Evaluation, sections: list[Section]) -> Section:
    title = _title(result)
    namesakes = [s for s in sections if _title(s.entries[0].runs[0]) == title]
    for section in namesakes:
        if section.entries[0].runs[0].same_task(result):
            return section
    sections.append(Section(f"{title} ({len(namesakes) + 1})" if namesakes else title, result.scenario))
    return sections[-1]

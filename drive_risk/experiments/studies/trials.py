"""The runs that a study stands for, and the scenarios on which they are evaluated."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from drive_risk.envs.baselines import BASELINES
from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.errors import InputError, naming
from drive_risk.experiments.studies.study_file import Study, located
from drive_risk.files import slug
from drive_risk.runs.conditions import Conditions
from drive_risk.runs.plan import Plan, plan
from drive_risk.runs.policies import distinct_scenarios


class Course(NamedTuple):
    """A scenario, and how it is played. Without `baselines`, all that can drive there are shown."""

    scenario: Scenario
    conditions: Conditions
    baselines: list[str] | None


class Trial(NamedTuple):
    """One run of a study. Those with the same `name` differ only in their seed."""

    name: str
    setting: str  # the name, without the scenario
    folder: Path  # inside the study's
    plan: Plan
    courses: list[Course]  # its own first


def plan_trials(study: Study, home: Path) -> list[Trial]:
    """Resolve and check every run of the study, whose file lies in `home`."""
    scenarios = {source: load_scenario(located(source, home)) for source in study.sources}
    distinct_scenarios(scenarios.values(), "give one of them another `name`")
    trials: dict[str, Trial] = {}
    for source, table in study.pairs:
        if table.name and table.name.partition(":")[0] in BASELINES:
            raise InputError(f"{table.name} is a baseline's name; give the {table.agent} agent another")
        scenario, courses = scenarios[source], _courses(study, source, scenarios)
        for label, overrides in table.settings():
            with naming(f"{label} on {source}"):
                planned = plan(
                    located(source, home),
                    scenario,
                    agent=table.agent,
                    recipe=table.recipe or study.recipe,
                    overrides=overrides,
                    episodes=study.episodes,
                    backend=study.backend,
                )
            name = label if len(study.scenarios) == 1 else f"{label} ({scenario.name})"
            for seed in study.seeds:
                folder = Path(slug(scenario.name), slug(label), f"seed{seed}")
                trial = Trial(name, label, folder, planned.with_run(seed=seed), courses)
                if trials.setdefault(str(folder).lower(), trial) is not trial:
                    raise InputError(
                        f"two runs would share the folder {folder}; give each [[agents]] table its own name"
                    )
    return list(trials.values())


def _courses(study: Study, source: str, scenarios: dict[str, Scenario]) -> list[Course]:
    own = Conditions(study.episodes, backend=study.backend).on(scenarios[source])
    courses: dict[str, Course] = {}
    for name in (source, *study.also_test_on.get(source, [])):
        conditions = own
        if name != source:  # unless the study says how many, no more episodes than suit either backend
            conditions = Conditions(study.episodes).on(scenarios[name])
            conditions = replace(conditions, episodes=min(conditions.episodes, own.episodes))
        named = study.baselines.get(name) if isinstance(study.baselines, dict) else study.baselines
        courses.setdefault(
            scenarios[name].name, Course(scenarios[name], conditions, named and [*dict.fromkeys(named)])
        )
    if len({slug(name).lower() for name in courses}) < len(courses):
        raise InputError(f"two of {', '.join(courses)} would share a folder; give one of them another `name`")
    return list(courses.values())

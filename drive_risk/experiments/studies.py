"""A study file, and the runs that it stands for: agents x settings x scenarios x seeds."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, ValidationError

from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.envs.schema import Table
from drive_risk.errors import InputError, unknown_name
from drive_risk.experiments.planning import as_text, flatten, plan
from drive_risk.experiments.policies import check_transfer
from drive_risk.experiments.runs import Run, slug
from drive_risk.files import check_format, first_problem, read_toml

FORMAT_VERSION = 1
MAX_RUNS = 10_000


class Contender(Table):
    """One `[[agents]]` table. `set` holds recipe keys, and `sweep` a list of values for each of its keys."""

    agent: str
    name: str | None = None
    scenarios: list[str] | None = Field(None, min_length=1)  # some of the study's; by default, all
    recipe: str | None = None  # by default, the study's
    set: dict[str, Any] = Field(default_factory=dict)
    sweep: dict[str, Any] = Field(default_factory=dict)

    def settings(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """The label and the recipe keys of every combination in `sweep`."""
        swept = flatten(self.sweep)
        for values in product(*swept.values()):
            point = dict(zip(swept, values, strict=True))
            words = [self.name or self.agent, *(f"{key}={text}" for key, text in as_text(point).items())]
            yield " ".join(words), flatten(self.set) | point

    def count(self) -> int:
        swept = flatten(self.sweep)
        for key, values in swept.items():
            if not isinstance(values, list) or not values:
                raise InputError(f"sweep.{key} must be a list of values, not {values!r}")
        return math.prod(len(values) for values in swept.values())


class Study(Table):
    format_version: int = FORMAT_VERSION
    title: str | None = None
    scenarios: list[str] = Field(min_length=1)
    also_test_on: dict[str, list[str]] = Field(default_factory=dict)  # by training scenario
    seeds: list[int] = Field([0, 1, 2], min_length=1)
    recipe: str = "quick"
    episodes: int | float | None = None
    backend: str = "auto"
    baselines: list[str] | dict[str, list[str]] | None = None  # by default, all that can drive there
    agents: list[Contender] = Field(min_length=1)


class Trial(NamedTuple):
    """One run of a study. Those with the same `name` differ only in their seed."""

    name: str
    setting: str  # the name, without the scenario
    folder: Path  # inside the study's
    run: Run
    tests: list[Scenario]  # on which it is evaluated besides its own


def read_study(path: Path) -> Study:
    values = read_toml(path)
    check_format(path, {"format_version": FORMAT_VERSION} | values, FORMAT_VERSION)
    try:
        return Study.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{path.name}: {first_problem(error)}") from error


def plan_trials(study: Study, home: Path) -> list[Trial]:
    """Resolve and check every run. Scenario files are looked for from `home`, the study file's folder."""
    for name in study.also_test_on.keys() - set(study.scenarios):
        raise unknown_name("training scenario in also_test_on:", name, study.scenarios)
    for name in {name for contender in study.agents for name in contender.scenarios or ()} - {
        *study.scenarios
    }:
        raise unknown_name("training scenario in [[agents]]:", name, study.scenarios)
    pairs = [
        (source, contender)
        for source, contender in product(study.scenarios, study.agents)
        if source in (contender.scenarios or study.scenarios)
    ]
    total = len(study.seeds) * sum(contender.count() for _, contender in pairs)
    if total > MAX_RUNS:
        raise InputError(f"the study has {total:,} runs, and at most {MAX_RUNS:,} are allowed")
    episodes: Any = int(study.episodes) if study.episodes and study.episodes % 1 == 0 else study.episodes
    trials: dict[str, Trial] = {}
    for source, contender in pairs:
        tests = [load_scenario(_located(name, home)) for name in study.also_test_on.get(source, [])]
        for (label, overrides), seed in product(contender.settings(), study.seeds):
            try:
                run = plan(
                    _located(source, home),
                    agent=contender.agent,
                    recipe=contender.recipe or study.recipe,
                    seed=seed,
                    overrides=overrides,
                    episodes=episodes,
                    backend=study.backend,
                )
            except InputError as error:
                raise InputError(f"{label} on {source}: {error}") from error
            for test in tests:
                check_transfer(label, run.scenario, test)
            folder = Path(slug(run.scenario.name), slug(label), f"seed{seed}")
            if str(folder).lower() in trials:
                raise InputError(
                    f"two runs would share the folder {folder}; give each [[agents]] table its own name"
                )
            name = label if len(study.scenarios) == 1 else f"{label} ({run.scenario.name})"
            trials[str(folder).lower()] = Trial(
                name, label, folder, run, [t for t in tests if t.name != run.scenario.name]
            )
    return list(trials.values())


def plan_baselines(study: Study, home: Path) -> dict[str, list[str]]:
    """The baselines that the study names, by the name of each scenario for which it names any."""
    sources = [*study.scenarios, *(name for names in study.also_test_on.values() for name in names)]
    named = dict.fromkeys(sources, study.baselines) if isinstance(study.baselines, list) else study.baselines
    for name in (named or {}).keys() - set(sources):
        raise unknown_name("scenario in baselines:", name, set(sources))
    return {load_scenario(_located(source, home)).name: names for source, names in (named or {}).items()}


def _located(scenario: str, home: Path) -> str:
    return str(home / Path(scenario).expanduser()) if scenario.lower().endswith(".toml") else scenario

"""A study file: agents x settings x scenarios x seeds."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, ValidationError, field_validator, model_validator

from drive_risk.envs.scenario_files import find_scenario
from drive_risk.envs.schema import Table
from drive_risk.errors import InputError, unknown_name
from drive_risk.files import check_format, read_toml, validated
from drive_risk.limits import MAX_EPISODES, MAX_RUN_SEED, MAX_RUNS, check_count
from drive_risk.runs.catalogue import AGENTS
from drive_risk.runs.recipes import RECIPES, as_text, check_values
from drive_risk.tables import flatten, unflatten

FORMAT_VERSION = 1
DEFAULT_SEEDS = (
    6  # the fewest with which `compare` can reach p < 0.05 against a baseline, as well as an agent
)


class Contender(Table):
    """One `[[agents]]` table. `set` holds recipe keys, and `sweep` a list of values for each of its keys."""

    agent: Annotated[str, StringConstraints(to_lower=True)]
    name: str | None = None
    scenarios: list[str] | None = Field(None, min_length=1)  # some of the study's; by default, all
    recipe: str | None = None  # by default, the study's
    set: dict[str, Any] = Field(default_factory=dict)
    sweep: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.agent not in AGENTS:
            raise unknown_name("agent", self.agent, AGENTS)
        for key, values in flatten(self.sweep).items():
            if not isinstance(values, list) or not values:
                raise InputError(f"sweep.{key} must be a list of values, not {values!r}")
            for value in values:
                check_values(unflatten({key: value}))
        check_values(unflatten(flatten(self.set)))
        return self

    def settings(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """The label and the recipe keys of every combination in `sweep`."""
        swept = flatten(self.sweep)
        for values in product(*swept.values()):
            point = dict(zip(swept, values, strict=True))
            words = [self.name or self.agent, *(f"{key}={text}" for key, text in as_text(point).items())]
            yield " ".join(words), flatten(self.set) | point

    def count(self) -> int:
        return math.prod(len(values) for values in flatten(self.sweep).values())


class Study(Table):
    format_version: int = FORMAT_VERSION
    title: str | None = None
    scenarios: list[str] = Field(min_length=1)
    also_test_on: dict[str, list[str]] = Field(default_factory=dict)  # by training scenario
    seeds: list[int] = Field([*range(DEFAULT_SEEDS)], min_length=1)
    recipe: str = "quick"
    episodes: int | None = Field(None, ge=1, le=MAX_EPISODES)
    backend: str = "auto"
    baselines: list[str] | dict[str, list[str]] | None = None  # by default, all that can drive there
    agents: list[Contender] = Field(min_length=1)

    @property
    def sources(self) -> list[str]:
        """Every scenario, as it is named, on which agents train or are tested."""
        return [*self.scenarios, *(name for names in self.also_test_on.values() for name in names)]

    @property
    def pairs(self) -> list[tuple[str, Contender]]:
        """Each training scenario, with each table that trains there."""
        every = product(self.scenarios, self.agents)
        return [(source, table) for source, table in every if source in (table.scenarios or [source])]

    @field_validator("episodes", mode="before")
    @classmethod
    def _accept_1e4(cls, value: Any) -> Any:
        return int(value) if isinstance(value, float) and value.is_integer() else value

    @field_validator("baselines", mode="wrap")
    @classmethod
    def _explain_baselines(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValidationError as error:
            raise ValueError("give a list of names, or a table with such a list for a scenario") from error

    @model_validator(mode="after")
    def _check(self) -> Self:
        subsets = [name for table in self.agents for name in table.scenarios or ()]
        for kind, names, known in (
            ("training scenario in also_test_on:", self.also_test_on, self.scenarios),
            ("training scenario in [[agents]]:", subsets, self.scenarios),
            (
                "scenario in baselines:",
                self.baselines if isinstance(self.baselines, dict) else [],
                self.sources,
            ),
            ("recipe", [table.recipe or self.recipe for table in self.agents], RECIPES),
        ):
            for name in sorted({*names} - {*known}):
                raise unknown_name(kind, name, {*known})
        for seed, times in Counter(self.seeds).items():
            check_count("a seed", seed, 0, MAX_RUN_SEED)
            if times > 1:
                raise InputError(f"seeds lists {seed} twice")
        total = len(self.seeds) * sum(table.count() for _, table in self.pairs)
        if total > MAX_RUNS:
            raise InputError(f"the study has {total:,} runs, and at most {MAX_RUNS:,} are allowed")
        return self


def read_study(path: Path) -> Study:
    """Read the file, and check the scenario files that it names."""
    values = read_toml(path)
    check_format(path, {"format_version": FORMAT_VERSION} | values, FORMAT_VERSION)
    study = validated(Study, values, f"{path.name}: ")
    for source in study.sources:
        find_scenario(located(source, path.parent))
    return study


def located(scenario: str, home: Path) -> str:
    """Scenario files are looked for from `home`, the study file's folder. So is the module of `module:id`."""
    if ":" in scenario and str(home.resolve()) not in sys.path:
        sys.path.append(str(home.resolve()))
    return str(home / Path(scenario).expanduser()) if scenario.lower().endswith(".toml") else scenario

"""`run.toml`: the record of how a run was made."""

import json
from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, Json

from drive_risk.envs.imports import check_trust
from drive_risk.envs.scenario import Scenario
from drive_risk.files import check_format, command_line, read_toml, replacing, validated
from drive_risk.limits import MAX_RUN_SEED
from drive_risk.runs.folder import RUN_FILE

FORMAT_VERSION = 1


class Run(BaseModel):
    """Everything that a run needs, with no reference to any other file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    agent: str
    seed: int = Field(ge=0, le=MAX_RUN_SEED)
    source: str  # the scenario as it was named
    recipe_name: str
    backend: Literal["compiled", "hybrid", "highway-env"]
    episodes: int = Field(ge=1)  # of the final evaluation
    resumed_at: list[int] = []  # steps
    overrides: dict[str, str] = {}  # by dotted key, as written after --set
    recipe: dict[str, Any]
    versions: dict[str, str]
    scenario: Scenario

    @property
    def command(self) -> str:
        """The command line that makes this run."""
        words = ["train", self.source, "--agent", self.agent, "--recipe", self.recipe_name]
        words += ["--seed", str(self.seed), "--episodes", str(self.episodes), "--backend", self.backend]
        for key, value in self.overrides.items():
            words += ["--set", f"{key}={value}"]
        return command_line(*words)


class _StoredRun(Run):
    scenario: Json[Scenario]  # its config may hold None, which TOML cannot


def write_run(folder: Path, run: Run) -> None:
    # No apostrophe is left to end the literal string.
    scenario = json.dumps(run.scenario.model_dump(mode="json"), indent=2).replace("'", "\\u0027")
    values = run.model_dump(mode="json", exclude={"scenario"})
    tables = {key: values.pop(key) for key in ("overrides", "recipe", "versions")}
    head = tomli_w.dumps({"format_version": FORMAT_VERSION} | values)
    with replacing(folder / RUN_FILE) as scratch:
        scratch.write_text(
            f"{head}scenario = '''\n{scenario}\n'''\n\n{tomli_w.dumps(tables)}", encoding="utf-8"
        )


def read_run(folder: Path, trust: bool = False) -> Run:
    """A run whose scenario names other people's modules needs `trust`. Reading it imports none."""
    path = folder / RUN_FILE
    values = read_toml(path)
    check_format(path, values, FORMAT_VERSION)
    del values["format_version"]
    run = Run(**dict(validated(_StoredRun, values, f"{path}: ")))
    check_trust(folder, run.scenario, trust)
    return run

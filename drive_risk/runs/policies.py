"""Open a run folder, a baseline or somebody else's SB3 zip, and choose the scenarios that it drives in."""

from collections.abc import Iterable, Sequence
from typing import Any

from drive_risk.envs.scenario import Scenario, ScenarioLike, load_scenario
from drive_risk.errors import InputError
from drive_risk.runs.checkpoints import load
from drive_risk.runs.run_file import read_run
from drive_risk.runs.sb3_zip import open_zip
from drive_risk.runs.sources import Opening, Source, split_risk


def open_bare(source: Source, scenario: Scenario, opening: Opening) -> Any:
    """The policy, as `evaluate` takes it, without any shield."""
    if source.path is None:
        return source.name
    model: Any = (
        load(source.path, device=opening.device, trust=opening.trust)
        if source.path.is_dir()
        else open_zip(source.path, scenario, opening)
    )
    if opening.risk is not None:
        if not hasattr(model, "set_risk"):
            raise InputError(f"--risk is for Sentinel agents, and {source.name} is a {type(model).__name__}")
        model.set_risk(*split_risk(opening.risk))
    return model


def choose_scenarios(sources: list[Source], named: Sequence[ScenarioLike], trust: bool) -> list[Scenario]:
    """The scenarios that are named, or else those that the runs among `sources` trained on."""
    folders = [source.path for source in sources if source.path and source.path.is_dir()]
    found = [load_scenario(each) for each in named or [read_run(path, trust).scenario for path in folders]]
    if not found:
        raise InputError(f"name a scenario for {sources[0].name} with --scenario")
    return distinct_scenarios(found, "choose one with --scenario")


def distinct_scenarios(scenarios: Iterable[Scenario], advice: str) -> list[Scenario]:
    """Each scenario once. Results are filed by name, so two that differ may not share one."""
    distinct: dict[str, Scenario] = {}
    for scenario in scenarios:
        if not distinct.setdefault(scenario.name, scenario).same_episodes(scenario):
            raise InputError(f"two different scenarios are called {scenario.name}; {advice}")
    return list(distinct.values())


def choose_scenario(sources: list[Source], named: Sequence[ScenarioLike], trust: bool) -> Scenario:
    """As `choose_scenarios`, for a command that needs exactly one."""
    first, *others = choose_scenarios(sources, named, trust)
    if others:
        raise InputError(f"the runs trained on {first.name} and {others[0].name}; choose one with --scenario")
    return first

"""A scenario with some of its keys changed, and the value that a key has before."""

from collections.abc import Mapping
from typing import Any

from drive_risk.envs.batch import check_tunable
from drive_risk.envs.idle_settings import idle_settings
from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.envs.scenario_files import as_written
from drive_risk.envs.schema import Distribution
from drive_risk.errors import InputError, naming, unknown_name
from drive_risk.files import validated
from drive_risk.tables import flatten, merge, unflatten

TABLES = ("traffic", "sensing", "observation", "disturbances", "reward", "config")


def variant(scenario: Scenario, changes: Mapping[str, Any]) -> Scenario:
    """`changes` maps dotted keys, as in a scenario file, to values. One that would do nothing is refused."""
    for key in changes:
        table, dot, _ = str(key).partition(".")
        if not (dot and table in TABLES):
            homes = [name for name in TABLES if key in dict(getattr(scenario, name))]
            hint = (
                f"did you mean '{homes[0]}.{key}'?" if homes else f"it starts with one of {', '.join(TABLES)}"
            )
            raise InputError(f"unknown scenario key {key!r}; {hint}")
    given, tables = unflatten(as_written(changes)), scenario.model_dump()
    config = given.pop("config", {})
    for name, table in given.items():
        tables[name] |= table  # a distribution is replaced whole
    with naming(", ".join(f"{key} = {value}" for key, value in changes.items())):
        written = validated(Scenario, tables)
        if config:  # an id would take a nested table in place of its own, so that goes in complete
            whole = merge(scenario.config, config)
            config = {key: whole[key] for key in config} if scenario.is_id else config
            for key in config.keys() - scenario.config.keys():
                raise unknown_name("config key", key, scenario.config)
        changed = load_scenario(written, config)
        if "traffic" in given:
            check_tunable(changed.blueprint())
        for problem in idle_settings(changed, given | {"config": unflatten(changes).get("config", {})}):
            raise InputError(problem)
    return changed


def value_of(scenario: Scenario, key: str) -> Any:
    """What a dotted key is in `scenario`; None if it is drawn anew for each episode."""
    table, _, name = key.partition(".")
    if table == "config":
        return flatten(scenario.config).get(name)
    value = getattr(getattr(scenario, table), name, None)
    if isinstance(value, Distribution):
        return value.constant
    if value is None and table == "traffic":
        return scenario.blueprint().stock_traffic[name].item()
    return 0.0 if value is None else value

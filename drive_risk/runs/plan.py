"""A run's plan: its scenario, backend and recipe, resolved and checked once."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.envs.scenario_files import find_scenario
from drive_risk.errors import InputError
from drive_risk.evaluation.result import installed_versions
from drive_risk.files import validated
from drive_risk.limits import MAX_RUN_SEED, check_count
from drive_risk.runs.conditions import Conditions
from drive_risk.runs.recipes import (
    FULL_FACTOR,
    SIZES,
    Recipe,
    as_text,
    check_recipe,
    own_defaults,
    resolve_recipe,
)
from drive_risk.runs.run_file import Run, read_run
from drive_risk.tables import flatten, merge, unflatten


class Plan(NamedTuple):
    """`run` is what its folder records. `training_scenario` is its scenario with the recipe's changes."""

    run: Run
    recipe: Recipe
    training_scenario: Scenario

    def with_run(self, **changes: Any) -> Plan:
        """The same plan with another seed, or other entries that bear on neither recipe nor scenario."""
        return self._replace(run=self.run.model_copy(update=changes))


def plan(
    source: str,
    scenario: Scenario | None = None,
    *,
    agent: str = "sentinel",
    recipe: str = "quick",
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    backend: str = "auto",
) -> Plan:
    """A new run on `source`, which resolves to `scenario`. `overrides` are recipe keys, dotted or nested."""
    check_count("seed", seed, 0, MAX_RUN_SEED)
    scenario, flat = scenario or load_scenario(source), flatten(overrides or {})
    conditions = Conditions(episodes, backend=backend).on(scenario)
    resolved = resolve_recipe(scenario, agent, recipe, conditions.backend, unflatten(flat))
    if backend == "auto" and agent in scenario.recipes:  # the default recipes are sized by the backend
        _check_speed(scenario, conditions.backend, resolved.steps)
    run = Run(
        agent=agent,
        seed=seed,
        source=source,
        recipe_name=recipe,
        backend=conditions.backend,
        episodes=conditions.episodes,
        overrides=as_text(flat),
        recipe=resolved.plain(),
        versions=installed_versions(),
        scenario=scenario,
    )
    return Plan(run, resolved, _training_scenario(scenario, resolved))


def stored_plan(run: Run) -> Plan:
    """The plan of a run that was read from a file."""
    recipe = check_recipe(run.agent, run.recipe)
    return Plan(run, recipe, _training_scenario(run.scenario, recipe))


def replan(
    folder: Path,
    source: str,
    *,
    overrides: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    backend: str | None = None,
    trust: bool = False,
    **fixed: Any,
) -> Plan:
    """The run in `folder`, to be resumed. Only its steps, its final episodes and its backend may change."""
    named = None
    with suppress(InputError):  # the run outlives its scenario file
        named = load_scenario(find_scenario(source))  # which imports what the user's own file names
    run = read_run(folder, trust)
    values = merge(run.recipe, unflatten(flatten(overrides or {})))
    conditions = Conditions(episodes or run.episodes, backend=backend or run.backend).on(run.scenario)
    changes = {"recipe": values, "episodes": conditions.episodes, "backend": conditions.backend}
    new = stored_plan(run.model_copy(update=changes))
    asked = settings(new.run) | fixed | {"steps": run.recipe["steps"]}
    if source not in (run.source, run.scenario.name) and named != run.scenario:
        raise InputError(f"cannot resume with scenario {source}: the run has {run.source}")
    for key, stored, given in differences(settings(run), asked):
        raise InputError(f"cannot resume with {key} {given}: the run has {stored}")
    if backend == "auto" and run.backend != conditions.backend:
        _check_speed(run.scenario, conditions.backend, new.recipe.steps)
    steps = {} if new.recipe.steps == run.recipe["steps"] else {"steps": new.recipe.steps}
    return new.with_run(recipe=run.recipe | steps, overrides=run.overrides | as_text(steps))


def settings(run: Run) -> dict[str, Any]:
    """What decides how a run trains, by dotted key, with the defaults of arguments added since."""
    named = {"agent": run.agent, "recipe": run.recipe_name, "seed": run.seed}
    return named | flatten(own_defaults(run.agent) | check_recipe(run.agent, run.recipe).plain())


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """Each key whose values differ, with both of them."""
    pairs = ((key, first.get(key, "none"), second.get(key, "none")) for key in {**first, **second})
    return [(key, a, b) for key, a, b in pairs if a != b]


def _check_speed(scenario: Scenario, backend: str, steps: int) -> None:
    most = FULL_FACTOR * SIZES[backend].steps
    if backend != "compiled" and steps > most:
        raise InputError(
            f"{scenario.name} cannot be compiled, and its {steps:,} steps would take hours on {backend}; "
            f"pass --backend {backend} to train all the same, or --steps {most} or fewer"
        )


def _training_scenario(scenario: Scenario, recipe: Recipe) -> Scenario:
    changes = {name: table for name in ("reward", "traffic", "sensing") if (table := getattr(recipe, name))}
    if not changes:
        return scenario
    if recipe.reward and scenario.stock:
        raise InputError(f"{scenario.name} keeps highway-env's own reward, which a recipe cannot change")
    tables = scenario.model_dump()
    changed = {name: tables[name] | table for name, table in changes.items()}
    return load_scenario(validated(Scenario, tables | changed))

"""From what a user asks for to a `Run`, with every name and value checked."""

import json
from collections.abc import Mapping
from typing import Any

from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.errors import InputError
from drive_risk.limits import MAX_EPISODES, MAX_RUN_SEED, check_count
from drive_risk.runs.folder import Run
from drive_risk.runs.recipes import SIZES, check_recipe, check_values, own_defaults, resolve_recipe
from drive_risk.tables import flatten, merge, unflatten


def plan(
    source: str,
    *,
    agent: str = "sentinel",
    recipe: str = "quick",
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    backend: str = "auto",
) -> Run:
    """Resolve a new run on the scenario `source`. `overrides` are recipe keys, dotted or nested."""
    flat = flatten(overrides or {})
    check_count("seed", seed, 0, MAX_RUN_SEED)
    check_episodes(episodes)
    check_values(unflatten(flat))
    scenario = load_scenario(source)
    from drive_risk.evaluation.result import installed_versions

    backend = backend_for(scenario, backend)
    values = resolve_recipe(scenario, agent, recipe, backend, unflatten(flat)).plain()
    return Run(
        agent=agent,
        seed=seed,
        source=source,
        recipe_name=recipe,
        backend=backend,
        episodes=episodes_for(backend, episodes),
        overrides=as_text(flat),
        recipe=check_recipe(agent, own_defaults(agent) | values).plain(),
        versions=installed_versions(),
        scenario=scenario,
    )


def replan(
    run: Run,
    source: str,
    *,
    agent: str | None = None,
    recipe: str | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    backend: str | None = None,
) -> Run:
    """`run` as it is to be resumed. Only its steps, its final episodes and its backend may change."""
    flat = flatten(overrides or {})
    values = check_recipe(run.agent, merge(run.recipe, unflatten(flat))).plain()
    same_scenario = source in (run.source, run.scenario.name) or load_scenario(source) == run.scenario
    asked = {
        "scenario": (run.source, run.source if same_scenario else source),
        "agent": (run.agent, agent or run.agent),
        "recipe": (run.recipe_name, recipe or run.recipe_name),
        "seed": (run.seed, run.seed if seed is None else seed),
    }
    asked |= {key: (run.recipe.get(key), values.get(key)) for key in run.recipe | values if key != "steps"}
    for key, (stored, given) in asked.items():
        if stored != given:
            raise InputError(
                f"cannot resume with {key} {given}: the run has {'none' if stored is None else stored}"
            )
    changes = {
        "recipe": values,
        "episodes": episodes_for(run.backend, run.episodes if episodes is None else episodes),
        "backend": run.backend if backend is None else backend_for(run.scenario, backend),
    }
    if values != run.recipe:
        changes["overrides"] = run.overrides | as_text({"steps": values["steps"]})
    return run.model_copy(update=changes)


def backend_for(scenario: Scenario, backend: str) -> Any:
    """The backend that `backend` comes to on this scenario: "compiled" or "highway-env"."""
    from drive_risk.sim.backends import choose_backend
    from drive_risk.sim.blueprint import Blueprint

    return choose_backend(Blueprint(scenario.base, scenario.config), backend)


def episodes_for(backend: str, episodes: int | None) -> int:
    """`episodes`, or as many as the backend plays in a short while."""
    check_episodes(episodes)
    return episodes or SIZES[backend].episodes


def check_episodes(episodes: object) -> None:
    if episodes is not None:
        check_count("episodes", episodes, 1, MAX_EPISODES)


def as_text(flat: Mapping[str, Any]) -> dict[str, str]:
    """Each value as it is written after `--set KEY=`."""
    return {
        key: "none" if value is None else value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in flat.items()
    }

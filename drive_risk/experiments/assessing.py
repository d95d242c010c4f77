"""Evaluate, compare and calibrate policies that are named as on the command line."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.experiments import runs
from drive_risk.experiments.planning import backend_for, check_episodes, episodes_for
from drive_risk.experiments.policies import (
    Opening,
    Source,
    choose_scenario,
    choose_scenarios,
    find_policy,
    find_side,
    split_risk,
)
from drive_risk.limits import (
    CHOICE_SEED,
    FINAL_SEED,
    MAX_EPISODES,
    MAX_SEED,
    MAX_THREADS,
    check_count,
    check_fraction,
)

if TYPE_CHECKING:
    from drive_risk.evaluation import Calibration, Comparison, Evaluation

CALIBRATION_SEED = CHOICE_SEED + MAX_EPISODES  # past every seed that chose a checkpoint
MAX_AUDIT_STEPS = 400


@dataclass(frozen=True)
class Conditions:
    """Which episodes to play, and how. The number of `episodes` suits the backend unless it is given."""

    episodes: int | None = None
    seed: int = FINAL_SEED
    backend: str = "auto"
    n_threads: int | None = None
    progress_bar: bool = False

    def __post_init__(self) -> None:
        check_episodes(self.episodes)
        check_count("seed", self.seed, 0, MAX_SEED)
        if self.n_threads is not None:
            check_count("threads", self.n_threads, 1, MAX_THREADS)

    def options(self, scenario: Scenario) -> dict[str, Any]:
        """The keyword arguments of `evaluate`."""
        return vars(self) | {"episodes": episodes_for(backend_for(scenario, self.backend), self.episodes)}

    def evaluate(self, policy: Any, scenario: Scenario, name: str) -> "Evaluation":
        from drive_risk.evaluation import evaluate

        return evaluate(policy, scenario, name=name, **self.options(scenario))


def baselines_of(scenario: Scenario) -> list[str]:
    """The names of the baselines that can drive in `scenario`."""
    from drive_risk.envs.baselines import BASELINES, make_baseline
    from drive_risk.envs.batch import Batch

    names = []
    with closing(Batch(scenario, 1, n_threads=1)) as batch:
        for name in BASELINES:
            with suppress(InputError):
                make_baseline(name, batch)
                names.append(name)
    return names


def baseline_results(scenario: Scenario, conditions: Conditions) -> list["Evaluation"]:
    return [conditions.evaluate(name, scenario, name) for name in baselines_of(scenario)]


def audit_steps(episodes: int) -> int:
    """How many steps a report replays on highway-env: a small evaluation is not held up by a long audit."""
    return min(episodes, MAX_AUDIT_STEPS)


def evaluate_policies(
    policies: list[str],
    scenarios: list[str],
    conditions: Conditions,
    opening: Opening,
    *,
    baselines: bool = True,
    out: Path | None = None,
    command: str | None = None,
) -> list["Evaluation"]:
    """Every policy on every scenario, on the same seeds. `out` gets a report, and each evaluation's files."""
    if out is not None:
        runs.check_empty(out)
    sources = [find_policy(text) for text in dict.fromkeys(policies)]
    chosen = choose_scenarios(sources, scenarios)
    opened = _open_all(sources, chosen, conditions, opening)
    results = []
    for scenario in chosen:
        beside = {name: name for name in baselines_of(scenario)} if baselines else {}
        results += [conditions.evaluate(policy, scenario, name) for name, policy in (opened | beside).items()]
    if out is not None:
        from drive_risk.report import write_report

        with runs.writing(out):
            for number, result in enumerate(results, 1):
                assert result.scenario is not None
                result.save(out / runs.slug(f"{number}-{result.name}-on-{result.scenario.name}"))
            write_report(
                out / runs.REPORT_FILE,
                results,
                policies=opened,
                command=command,
                audit_steps=audit_steps(len(results[0].episodes)),
                progress_bar=conditions.progress_bar,
            )
    return results


def compare_policies(
    a: str, b: str, scenario: str | None, conditions: Conditions, opening: Opening, confidence: float = 0.95
) -> "Comparison":
    """Is A safer than B? A side with several training seeds is a folder of runs, or a list with commas."""
    check_fraction("confidence", confidence)
    sides = {text: find_side(text) for text in (a, b)}
    sources = [source for side in sides.values() for source in side]
    chosen = choose_scenario(sources, scenario)
    from drive_risk.evaluation import compare

    opened = _open_all(sources, [chosen], conditions, opening)
    results = {
        text: [conditions.evaluate(opened[source.name], chosen, text) for source in side]
        for text, side in sides.items()
    }
    return compare(results[a], results[b], confidence=confidence)


def calibrate_policies(
    policies: list[str],
    scenario: str | None,
    conditions: Conditions,
    opening: Opening,
    *,
    max_collision_rate: float,
    risks: list[str],
    confidence: float = 0.95,
) -> "Calibration":
    """Choose among the risk settings of one Sentinel, or else among the policies."""
    options: dict[str, Any] = {"settings": [split_risk(text) for text in risks]} if risks else {}
    sources = [find_policy(text) for text in dict.fromkeys(policies)]
    chosen = choose_scenario(sources, scenario)
    candidates: Any = _open_all(sources, [chosen], conditions, opening)
    if len(sources) == 1 and hasattr(candidates[sources[0].name], "set_risk"):
        candidates = candidates[sources[0].name]
    elif risks:
        raise InputError("--risk lists the settings to try for one Sentinel agent")
    from drive_risk.evaluation import calibrate

    options |= conditions.options(chosen)
    return calibrate(
        candidates, chosen, max_collision_rate=max_collision_rate, confidence=confidence, **options
    )


def _open_all(
    sources: list[Source], scenarios: list[Scenario], conditions: Conditions, opening: Opening
) -> dict[str, Any]:
    """Open each policy and try it on each scenario, so that a misfit shows before the long part."""
    for scenario in scenarios:
        conditions.options(scenario)
        for source in sources:
            source.check(scenario, opening)
    opened = {source.name: source.open(scenarios[0], opening) for source in sources}
    if len(opened) * len(scenarios) > 1:
        trial = replace(conditions, episodes=1, progress_bar=False)
        for name, policy in opened.items():
            for scenario in scenarios:
                try:
                    trial.evaluate(policy, scenario, name)
                except InputError as error:
                    raise InputError(f"{name}: {error}") from error
    return opened

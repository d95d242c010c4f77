"""Find a policy's failures under stress, keep them in a file, and replay one of them or any seed."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from drive_risk.envs.imports import check_trust
from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.evaluation import Evaluation, evaluate
from drive_risk.evaluation.storage import METRICS_FILE, plain
from drive_risk.experiments.explanation import explain
from drive_risk.experiments.policies import open_policy
from drive_risk.experiments.signoff import Output
from drive_risk.experiments.stress import StressResult, stress
from drive_risk.files import read_document, replacing, slug, unused
from drive_risk.limits import FINAL_SEED
from drive_risk.report import write_replay
from drive_risk.runs.conditions import Conditions
from drive_risk.runs.folder import is_pretrained
from drive_risk.runs.policies import choose_scenario
from drive_risk.runs.sources import Opening, Source

FORMAT_VERSION = 1
MAX_KEPT = 1_000  # failures in a file


class StoredFailure(BaseModel):
    seed: int
    disturbances: list[int]  # one for each step, as an index into `disturbance_names`
    probability: float
    kind: str


class FailureFile(BaseModel):
    """What `stress` writes. The failures are listed from the likeliest down, and numbered from 1."""

    format_version: int = FORMAT_VERSION
    policy: str
    collision_rate: dict[str, object]
    success_rate: dict[str, object]
    offroad_rate: dict[str, object] | None = None
    disturbance_names: list[str]
    failures: list[StoredFailure]
    scenario: Scenario


def stress_policy(
    source: Source,
    named: list[str],
    conditions: Conditions,
    opening: Opening,
    training_episodes: int | None,
    out: Path | None,
    output: Output,
) -> tuple[Path, StressResult]:
    """Train an antagonist against the policy, and write the failures that it finds to `out`."""
    scenario = choose_scenario([source], named, opening.trust)
    if out is not None and out.exists():
        _read_failures(out)  # only an earlier list of failures may be replaced
    options = vars(conditions) | {"training_episodes": training_episodes}
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    policy, name = open_policy(source, scenario, opening), opening.title(source)
    result = stress(policy, scenario, **given)
    content = FailureFile(
        policy=name,
        collision_rate=plain(result.collision_rate),
        success_rate=plain(result.success_rate),
        offroad_rate=plain(result.offroad_rate),
        disturbance_names=list(result.disturbance_names),
        failures=[StoredFailure.model_validate(f, from_attributes=True) for f in result.failures[:MAX_KEPT]],
        scenario=scenario,
    )
    path = out or _new_file(source, f"stress-{slug(scenario.name)}", ".json")
    with replacing(path) as scratch:
        scratch.write_text(content.model_dump_json() + "\n", encoding="utf-8")
    if output.folder is not None:
        output.write(policy, conditions.evaluate(policy, scenario, name), {}, stresses={name: result})
    return path, result


def replay_policy(
    source: Source,
    named: list[str],
    opening: Opening,
    *,
    seed: int | None,
    failures: Path | None,
    number: int,
    escape: bool,
    backend: str,
    out: Path | None,
) -> tuple[Path, Evaluation]:
    """Film one episode: failure `number` of a stress test, that of `seed`, or else the run's worst."""
    if failures is None:
        scenario, imposed = choose_scenario([source], named, opening.trust), None
        seed = _worst_seed(source, scenario, opening.trust) if seed is None else seed
    else:
        stored = _read_failures(failures)
        if not 1 <= number <= len(stored.failures):
            raise InputError(
                f"{failures} lists {len(stored.failures):,} failures, so there is no number {number}"
            )
        check_trust(failures, stored.scenario, opening.trust)
        scenario, picked = stored.scenario, stored.failures[number - 1]
        seed, imposed = picked.seed, picked.disturbances
    path = out or _new_file(source, f"failure-{number}" if failures else f"replay-{seed}", ".gif")
    policy = open_policy(source, scenario, opening)
    shown: Any = {
        "disturbances": imposed,
        "escape": _escape(policy, scenario, seed, backend) if escape else None,
    }
    return path, write_replay(
        path, policy, scenario, seed=seed, backend=backend, name=opening.title(source), **shown
    )


def _escape(policy: Any, scenario: Scenario, seed: int, backend: str) -> tuple[int, list[Any]]:
    explained = explain(policy, evaluate(policy, scenario, episodes=1, seed=seed, backend=backend))
    if explained.empty or not explained["avoidable"].fillna(False).item():
        reason = (
            "has no collision" if explained.empty else f"has a collision that is {explained['cause'].item()}"
        )
        raise InputError(f"there is no escape to show: seed {seed} {reason}")
    return explained["escape_from"].item(), explained["escape"].item()


def _read_failures(path: Path) -> FailureFile:
    return read_document(path, FailureFile, FORMAT_VERSION, "a list of failures")


def _worst_seed(source: Source, scenario: Scenario, trust: bool) -> int:
    if source.path and (source.path / METRICS_FILE).exists():
        result = Evaluation.load(source.path, trust=trust)
        if result.scenario and result.scenario.same_episodes(scenario):
            return int(result.worst(1)["seed"].iloc[0])
    return FINAL_SEED


def _new_file(source: Source, stem: str, suffix: str) -> Path:
    """A name that no file has yet, in the user's run folder or else in the working directory."""
    if source.path and source.path.is_dir() and not is_pretrained(source.path):
        return unused(source.path, stem, suffix)
    return unused(Path(), f"{slug(Path(source.name).name.removesuffix('.zip'))}-{stem}", suffix)

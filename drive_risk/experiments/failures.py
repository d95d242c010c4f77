"""Find a policy's failures under stress, keep them in a file, and replay one of them or any seed."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel

from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.files import read_document, replacing
from drive_risk.limits import FINAL_SEED
from drive_risk.runs.conditions import Conditions
from drive_risk.runs.folder import is_pretrained, slug
from drive_risk.runs.policies import Opening, Source, choose_scenario, find_policy

if TYPE_CHECKING:
    from drive_risk.evaluation import Evaluation
    from drive_risk.experiments.stress import StressResult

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
    disturbance_names: list[str]
    failures: list[StoredFailure]
    scenario: Scenario


class Replay(NamedTuple):
    path: Path
    result: "Evaluation"  # of the one episode


def stress_policy(
    policy: str,
    scenario: str | None,
    conditions: Conditions,
    opening: Opening,
    *,
    training_episodes: int | None = None,
    out: Path | None = None,
) -> tuple[Path, "StressResult"]:
    """Train an antagonist against the policy, and write the failures that it finds to `out`."""
    source = find_policy(policy)
    chosen = choose_scenario([source], scenario)
    path = _output(out, source, f"stress-{slug(chosen.name)}.json")
    if path.exists():
        _read_failures(path)  # only an earlier list of failures may be replaced
    from drive_risk.evaluation.storage import plain
    from drive_risk.experiments.stress import stress

    options = vars(conditions) | {"training_episodes": training_episodes}
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    result = stress(source.open(chosen, opening), chosen, **given)
    content = FailureFile(
        policy=policy,
        collision_rate=plain(result.collision_rate),
        success_rate=plain(result.success_rate),
        disturbance_names=list(result.disturbance_names),
        failures=[StoredFailure.model_validate(f, from_attributes=True) for f in result.failures[:MAX_KEPT]],
        scenario=chosen,
    )
    with replacing(path) as scratch:
        scratch.write_text(content.model_dump_json() + "\n", encoding="utf-8")
    return path, result


def replay_policy(
    policy: str,
    scenario: str | None,
    opening: Opening,
    *,
    seed: int | None = None,
    failures: Path | None = None,
    failure: int | None = None,
    backend: str = "auto",
    out: Path | None = None,
) -> Replay:
    """Film one episode: that of `seed`, a numbered `failure` of a stress test, or else the run's worst."""
    source, disturbances = find_policy(policy), None
    if failures is None:
        if failure is not None:
            raise InputError("--failure needs --failures FILE, the file that drive-risk stress wrote")
        chosen = choose_scenario([source], scenario)
        seed = _worst_seed(source, chosen) if seed is None else seed
        name = f"replay-{seed}.gif"
    else:
        if seed is not None or scenario is not None:
            raise InputError("a failure has its own seed and scenario; leave out --seed and --scenario")
        stored, number = _read_failures(failures), 1 if failure is None else failure
        if not 1 <= number <= len(stored.failures):
            raise InputError(
                f"{failures} lists {len(stored.failures):,} failures, so there is no number {number}"
            )
        chosen, picked = stored.scenario, stored.failures[number - 1]
        seed, disturbances, name = picked.seed, picked.disturbances, f"failure-{number}.gif"
    path = _output(out, source, name)
    driver = source.open(chosen, opening)
    from drive_risk.report import write_replay

    return Replay(
        path,
        write_replay(
            path, driver, chosen, seed=seed, disturbances=disturbances, backend=backend, name=policy
        ),
    )


def _read_failures(path: Path) -> FailureFile:
    return read_document(path, FailureFile, FORMAT_VERSION, "a list of failures")


def _worst_seed(source: Source, scenario: Scenario) -> int:
    from drive_risk.evaluation import Evaluation
    from drive_risk.evaluation.storage import METRICS_FILE

    own = source.run and source.run.scenario.same_episodes(scenario)
    if own and source.path and (source.path / METRICS_FILE).exists():
        return int(Evaluation.load(source.path).worst(1)["seed"].iloc[0])
    return FINAL_SEED


def _output(out: Path | None, source: Source, name: str) -> Path:
    """`out`, or a file in the user's run folder, or else one in the working directory."""
    if out is None:
        if source.run and source.path and not is_pretrained(source.path):
            return source.path / name
        return Path(f"{slug(Path(source.name).stem)}-{name}")
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"--out must name a file in a folder that exists, unlike {out}")
    return out

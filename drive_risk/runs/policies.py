"""Open what a command's POLICY argument names: a run folder, a baseline, or somebody else's SB3 zip."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.errors import InputError, unknown_name
from drive_risk.limits import MAX_STACKED_FRAMES, check_count
from drive_risk.runs import checkpoints
from drive_risk.runs.folder import RUN_FILE, Run, find_run, read_run, run_folder


@dataclass(frozen=True)
class Opening:
    """How to open policies. `risk` is ALEATORY/EPISTEMIC for a Sentinel; the next three are for SB3 zips."""

    risk: str | None = None
    trust_pickle: bool = False
    vec_normalize: Path | None = None
    frame_stack: int | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.risk is not None:
            split_risk(self.risk)
        if self.frame_stack is not None:
            check_count("--frame-stack", self.frame_stack, 1, MAX_STACKED_FRAMES)

    @property
    def arguments(self) -> list[str]:
        """The command-line options that open a policy in the same way."""
        valued = {
            "--risk": self.risk,
            "--vec-normalize": self.vec_normalize,
            "--frame-stack": self.frame_stack,
        }
        words = [
            word for option, value in valued.items() if value is not None for word in (option, str(value))
        ]
        return words + ["--trust-pickle"] * self.trust_pickle


@dataclass(frozen=True)
class Source:
    """A policy that is found and not yet opened. A baseline has no `path`, and only a run has a `run`."""

    name: str
    path: Path | None = None
    run: Run | None = None

    def check(self, scenario: Scenario, opening: Opening) -> None:
        """Refuse what can be refused without reading a model."""
        if self.run is not None:
            check_transfer(self.name, self.run.scenario, scenario)
        elif self.path is not None and not opening.trust_pickle:
            raise InputError(
                f"{self.name} is not in a run folder, and opening an SB3 zip can run any code; "
                "if you trust its author, pass --trust-pickle"
            )

    def open(self, scenario: Scenario, opening: Opening) -> Any:
        """The policy, as `evaluate` takes it."""
        self.check(scenario, opening)
        if self.path is None:
            return self.name
        if self.run is not None:
            model: Any = checkpoints.rebuild(self.path, self.run, opening.device)
        else:
            from drive_risk.runs import sb3_zip

            model = sb3_zip.open_zip(
                self.path, scenario, opening.vec_normalize, opening.frame_stack, opening.device
            )
        if opening.risk is not None:
            if not hasattr(model, "set_risk"):
                raise InputError(
                    f"--risk is for Sentinel agents, and {self.name} is a {type(model).__name__}"
                )
            model.set_risk(*split_risk(opening.risk))
        return model


def find_policy(text: str) -> Source:
    """A baseline's name wins over a folder of that name, which `./` tells apart."""
    path, found = Path(text).expanduser(), find_run(text)
    if Path(text).name == text:
        from drive_risk.envs.baselines import BASELINES, parse_baseline

        if text.partition(":")[0] in BASELINES:
            parse_baseline(text)
            return Source(text)
        if not (found or path.exists()):
            error = unknown_name("policy", text, BASELINES)
            raise InputError(f"{error} (or give pretrained:NAME, or a run folder or SB3 zip that exists)")
    if found is None and path.is_file():
        return Source(text, path)
    folder = run_folder(text)
    return Source(text, folder, read_run(folder))


def find_side(text: str) -> list[Source]:
    """One policy, or several training seeds: a folder of runs, or a list with commas."""
    path = Path(text).expanduser()
    if not path.exists():
        parts = [part.strip() for part in text.split(",") if part.strip()]
    else:  # a hidden folder is a study's run that was being stored when the study was killed
        parts = [] if find_run(path) else sorted(str(run.parent) for run in path.glob(f"[!.]*/{RUN_FILE}"))
    return [find_policy(part) for part in dict.fromkeys(parts or [text])]


def choose_scenarios(sources: list[Source], named: list[str]) -> list[Scenario]:
    """The scenarios that are named, or else those that the runs among `sources` trained on."""
    found = [load_scenario(name) for name in named] or [s.run.scenario for s in sources if s.run is not None]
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


def choose_scenario(sources: list[Source], named: str | None) -> Scenario:
    """As `choose_scenarios`, for a command that needs exactly one."""
    first, *others = choose_scenarios(sources, [] if named is None else [named])
    if others:
        raise InputError(f"the runs trained on {first.name} and {others[0].name}; choose one with --scenario")
    return first


def split_risk(text: str) -> tuple[str, str]:
    """The aleatory and the epistemic measure in a text such as `cvar:0.25/mean`."""
    aleatory, _, epistemic = (part.strip() for part in text.partition("/"))
    if not aleatory or not epistemic:
        raise InputError(f"write a risk setting as ALEATORY/EPISTEMIC, such as cvar:0.25/mean, not {text!r}")
    return aleatory, epistemic


def check_transfer(name: str, trained: Scenario, scenario: Scenario) -> None:
    """Equal shapes are not enough: each road has its own scale of observations and order of actions."""
    own_observation = [s.stock or s.observation.kind == "stock" for s in (trained, scenario)]
    differences = {
        "road": trained.road != scenario.road,
        "kind of observation": trained.stock != scenario.stock or own_observation[0] != own_observation[1],
        "kind of action": trained.config["action"]["type"] != scenario.config["action"]["type"],
    }
    for what, differs in differences.items():
        if differs:
            raise InputError(f"{name} was trained on {trained.name}, and {scenario.name} has another {what}")

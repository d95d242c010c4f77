"""The POLICY arguments: what they name, and the options with which it is opened."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from drive_risk.cli import options as opt
from drive_risk.envs.scenario_files import find_scenario
from drive_risk.errors import InputError, unknown_name
from drive_risk.limits import MAX_STACKED_FRAMES
from drive_risk.runs.folder import RUN_FILE, check_empty, find_run, run_folder
from drive_risk.runs.sources import Opening, Source
lazy from drive_risk.envs.baselines import BASELINES, parse_baseline


def find_policy(text: str) -> Source:
    """A baseline's name wins over a folder of that name, which `./` tells apart."""
    path, found = Path(text).expanduser(), find_run(text)
    if Path(text).name == text and path.suffix != ".zip":
        if text.partition(":")[0] in BASELINES:
            parse_baseline(text)
            return Source(text)
        if not (found or path.exists()):
            error = unknown_name("policy", text, BASELINES)
            raise InputError(f"{error} (or give pretrained:NAME, or a run folder or SB3 zip that exists)")
    if found is None and path.is_file():
        return Source(text, path)
    return Source(text, run_folder(text))


def find_side(text: str) -> list[Source]:
    """One policy, or several training seeds: a folder of runs, or a list with commas."""
    path = Path(text).expanduser()
    if not path.exists():
        parts = [part.strip() for part in text.split(",") if part.strip()]
    else:  # a hidden folder is a study's run that was being stored when the study was killed
        parts = [] if find_run(path) else sorted(str(run.parent) for run in path.glob(f"[!.]*/{RUN_FILE}"))
    return [find_policy(part) for part in dict.fromkeys(parts or [text])]


def found_scenarios(*scenarios: str | None) -> list[str]:
    """The names that are given, once each is known to be found."""
    return [name for name in scenarios if name is not None and find_scenario(name)]


def check_out(out: Path | None, paper: str | None) -> None:
    if out is not None:
        check_empty(out)
    elif paper is not None:
        raise InputError("--paper writes beside the report, so it needs --out")


def _opening_options(
    trust: opt.Trust = False,
    vec_normalize: Annotated[
        Path | None, opt.file(opt.old_file, "The VecNormalize statistics of an SB3 zip.")
    ] = None,
    frame_stack: Annotated[
        int | None,
        opt.number(
            1, MAX_STACKED_FRAMES, help="The n_stack of the VecFrameStack that an SB3 zip trained under."
        ),
    ] = None,
    device: opt.Device = "auto",
    shield: Annotated[bool, typer.Option("--shield", help="Replace its clearly risky actions.")] = False,
    caution: Annotated[
        float | None, typer.Option(metavar="X", help="The shield's; above 1 it steps in sooner.")
    ] = None,
    guardian: Annotated[
        Path | None, opt.file(opt.old_file, "The shield's, from drive-risk shield; a shipped one by default.")
    ] = None,
) -> None:
    """Its signature lists the options of every command that opens a policy."""


def opens_policies(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command those options. It receives them together, as its argument `opening`."""
    shared, signature = inspect.signature(_opening_options).parameters, inspect.signature(command)

    @wraps(command, assigned=("__name__", "__doc__"))
    def with_options(**arguments: Any) -> None:
        command(opening=Opening(**{name: arguments.pop(name) for name in shared}), **arguments)

    own = [parameter for name, parameter in signature.parameters.items() if name != "opening"]
    vars(with_options).clear()  # or typer reads the annotations of the wrapped command
    vars(with_options)["__signature__"] = signature.replace(parameters=[*own, *shared.values()])
    return with_options

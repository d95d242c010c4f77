"""The run folder: its description in `run.toml`, and who may write there."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Literal

import tomli_w
from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, Json, ValidationError

from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.files import check_format, first_problem, read_toml, replacing
from drive_risk.limits import MAX_RUN_SEED

FORMAT_VERSION = 1
RUN_FILE = "run.toml"
MODEL_FILE = "model.zip"
LAST_FILE = "last.zip"
REPORT_FILE = "report.html"
LOCK_FILE = ".lock"
PRETRAINED = Path(__file__).resolve().parents[1] / "pretrained"
PRETRAINED_PREFIX = "pretrained:"
_SCRATCH = re.compile(r"\.\d+\.(run\.toml|\w+\.(zip|json|csv|html))")  # what `replacing` leaves when killed


class Run(BaseModel):
    """Everything that a run needs, with no reference to any other file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    agent: str
    seed: int = Field(ge=0, le=MAX_RUN_SEED)
    source: str  # the scenario as it was named
    recipe_name: str
    backend: Literal["compiled", "highway-env"]
    episodes: int = Field(ge=1)  # of the final evaluation
    resumed_at: list[int] = []  # steps
    overrides: dict[str, str] = {}  # by dotted key, as written after --set
    recipe: dict[str, Any]
    versions: dict[str, str]
    scenario: Scenario

    @property
    def command(self) -> str:
        """The command line that makes this run."""
        words = ["drive-risk", "train", self.source, "--agent", self.agent, "--recipe", self.recipe_name]
        words += ["--seed", str(self.seed), "--episodes", str(self.episodes), "--backend", self.backend]
        for key, value in self.overrides.items():
            words += ["--set", f"{key}={value}"]
        return shlex.join(words)


class _StoredRun(Run):
    scenario: Json[Scenario]  # its config may hold None, which TOML cannot


def run_text(run: Run) -> str:
    """The content of `run.toml`."""
    # No apostrophe is left to end the literal string.
    scenario = json.dumps(run.scenario.model_dump(mode="json"), indent=2).replace("'", "\\u0027")
    values = run.model_dump(mode="json", exclude={"scenario"})
    tables = {key: values.pop(key) for key in ("overrides", "recipe", "versions")}
    head = tomli_w.dumps({"format_version": FORMAT_VERSION} | values)
    return f"{head}scenario = '''\n{scenario}\n'''\n\n{tomli_w.dumps(tables)}"


def write_run(folder: Path, run: Run) -> None:
    with replacing(folder / RUN_FILE) as scratch:
        scratch.write_text(run_text(run), encoding="utf-8")


def read_run(folder: Path) -> Run:
    path = folder / RUN_FILE
    values = read_toml(path)
    check_format(path, values, FORMAT_VERSION)
    del values["format_version"]
    try:
        return Run(**dict(_StoredRun.model_validate(values)))
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)[:200]}") from error


def pretrained_names() -> list[str]:
    """The agents that ship with the package."""
    return sorted(path.parent.name for path in PRETRAINED.glob(f"*/{RUN_FILE}"))


def is_pretrained(path: str | Path) -> bool:
    """Whether `path` names one of the package's agents, whose folders are never written to."""
    return str(path).startswith(PRETRAINED_PREFIX) or Path(path).resolve().is_relative_to(PRETRAINED)


def find_run(path: str | Path) -> Path | None:
    """The run folder that `path` is, or whose `run.toml` or `model.zip` it is, or `pretrained:NAME`'s."""
    if str(path).startswith(PRETRAINED_PREFIX):
        name, names = str(path).removeprefix(PRETRAINED_PREFIX), pretrained_names()
        if name not in names:
            raise InputError(f"unknown pretrained agent {name!r}; there are: {', '.join(names) or 'none'}")
        return PRETRAINED / name
    path = Path(path).expanduser()
    folder = path.parent if path.name in (RUN_FILE, MODEL_FILE) else path
    return folder if (folder / RUN_FILE).is_file() else None


def run_folder(path: str | Path) -> Path:
    """As `find_run`, but says why there is none."""
    folder = find_run(path)
    if folder is None:
        reason = f"it has no {RUN_FILE}" if Path(path).exists() else "it does not exist"
        raise InputError(f"{path} is not a run folder: {reason}")
    return folder


def slug(text: str) -> str:
    """A file name that resembles `text`."""
    return re.sub(r"[^\w.=+-]+", "-", text).strip(".-")[:100] or "unnamed"


def default_folders(source: str, agent: str, seed: int) -> Iterator[Path]:
    """runs/intersection-sentinel-seed0, then the same with -2, -3 and so on."""
    name = f"{slug(Path(source).name.removesuffix('.toml'))}-{agent}-seed{seed}"
    yield Path("runs", name)
    yield from (Path("runs", f"{name}-{number}") for number in count(2))


def is_free(folder: Path) -> bool:
    """Whether `folder` can be filled with nothing of value lost."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name == LOCK_FILE or _SCRATCH.fullmatch(path.name) for path in folder.iterdir())


def check_free(folder: Path) -> None:
    if (folder / RUN_FILE).exists():
        raise InputError(
            f"{folder} already holds a run; choose another --out, or continue that run with --resume"
        )
    check_empty(folder)


def check_empty(folder: Path) -> None:
    if not is_free(folder):
        raise InputError(f"{folder} exists and is not an empty folder; choose another --out")


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other writers out of it. The lock ends with the process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK_FILE, timeout=0):
            for path in folder.iterdir():
                if _SCRATCH.fullmatch(path.name):
                    path.unlink()
            yield
    except Timeout as error:
        raise InputError(f"another drive-risk process is writing to {folder}") from error
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror or error}") from error

"""The run folder: where it lies, and who may write there. Nothing slow is imported."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from drive_risk.errors import InputError
from drive_risk.files import numbered, slug

RUN_FILE = "run.toml"
MODEL_FILE = "model.zip"
LAST_FILE = "last.zip"
REPORT_FILE = "report.html"
LOCK_FILE = ".lock"
PRETRAINED = Path(__file__).resolve().parents[1] / "pretrained"
PRETRAINED_PREFIX = "pretrained:"
# What `replacing` leaves of our files when it is killed.
_SCRATCH = re.compile(
    r"\.\d+\.(run\.toml|(model|last)\.zip|report\.html"
    r"|(metrics|effort|study|report)\.json|(episodes|summary|report)\.csv)"
)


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


def choose_folder(out: Path | None, source: str, agent: str, seed: int, resume: bool) -> Path:
    """Where to train: by default runs/intersection-sentinel-seed0, or the same with -2, -3 and so on."""
    if out is not None and is_pretrained(out):
        raise InputError(f"{out} belongs to the package and is never written to; choose another --out")
    name = f"{slug(Path(source).name.removesuffix('.toml'))}-{agent}-seed{seed}"
    defaults = numbered(Path("runs"), name)
    if resume:
        return run_folder(out or [next(defaults), *takewhile(Path.exists, defaults)][-1])
    folder = out or next(filter(is_free, defaults))
    check_free(folder)
    return folder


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


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """As `writing`, for a folder that must still be empty once no other process can fill it."""
    with writing(folder):
        check_empty(folder)
        yield

"""The files of a saved evaluation: `metrics.json` and `episodes.csv`."""

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.evaluation.estimate import Estimate
from drive_risk.files import read_document, replacing
from drive_risk.limits import SENSING_LIMITS, TRAFFIC_LIMITS
from drive_risk.wrappers.episode_log import CATEGORIES, COLUMNS, EPISODE
from drive_risk.wrappers.watcher import Origin

FORMAT_VERSION = 1
METRICS_FILE = "metrics.json"
EPISODES_FILE = "episodes.csv"
EXACT = ("return", "cost")  # the second column only where the env has costs of its own
DRAWN = (*(f"traffic.{name}" for name in TRAFFIC_LIMITS), *(f"sensing.{name}" for name in SENSING_LIMITS))


class Source(BaseModel):
    """Where a table of episodes came from."""

    name: str
    scenario: Scenario | None
    backend: str
    confidence: float
    return_range: tuple[float, float] | None
    versions: dict[str, str]
    measured: tuple[str, ...] = ("traffic",)
    origin: Origin | None = None
    named: bool = True


class Header(Source):
    """What is read back from `metrics.json`."""

    format_version: int
    episodes: int


def plain(estimate: Estimate) -> dict[str, Any]:
    """An estimate in values that strict JSON can hold: a figure that is not finite becomes None."""
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in vars(estimate).items()
    }


def document(source: Source, episodes: int, metrics: dict[str, Estimate]) -> dict[str, Any]:
    """The content of `metrics.json`."""
    figures = {key: plain(estimate) for key, estimate in metrics.items()}
    head = {"format_version": FORMAT_VERSION, "name": source.name, "episodes": episodes, "metrics": figures}
    return head | source.model_dump(mode="json")


def write(folder: Path, content: dict[str, Any], episodes: pd.DataFrame) -> None:
    """Write both files, replacing neither until both are complete."""
    _check_replaceable(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / METRICS_FILE) as metrics, replacing(folder / EPISODES_FILE) as table:
            metrics.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")
            episodes.to_csv(table, index=False)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def _check_replaceable(folder: Path) -> None:
    """The caller named the folder and not its files, so only an earlier evaluation may be replaced."""
    if (folder / METRICS_FILE).exists():
        try:
            read_document(folder / METRICS_FILE, Header, FORMAT_VERSION, "an evaluation's figures")
        except InputError as error:
            raise InputError(f"{error}; it is left as it is, so save in another folder") from error
    if (table := folder / EPISODES_FILE).is_file():
        with table.open("rb") as file:
            if not file.readline(1000).startswith(",".join(COLUMNS).encode()):
                raise InputError(
                    f"{table} is not an evaluation's; it is left as it is, so save in another folder"
                )


def read(folder: Path) -> tuple[Header, pd.DataFrame]:
    """Read both files and check that they belong together."""
    header = read_document(folder / METRICS_FILE, Header, FORMAT_VERSION, "an evaluation's figures")
    try:
        episodes = _read_episodes(folder / EPISODES_FILE)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    if len(episodes) != header.episodes:
        counts = f"{len(episodes):,} episodes, but {METRICS_FILE} is about {header.episodes:,}"
        raise InputError(f"{folder / EPISODES_FILE} has {counts}")
    return header, episodes


def _read_episodes(path: Path) -> pd.DataFrame:
    types = {name: "category" if name in CATEGORIES else EPISODE[name] for name in EPISODE.names or ()}
    try:
        # Before pandas 3, its own parser can be off in a double's last digit.
        episodes = pd.read_csv(path, dtype=types | dict.fromkeys([*EXACT, *DRAWN], object))
        exact = {name: float for name in (*EXACT, *DRAWN) if name in episodes}
        optional = [name for name in episodes if name not in COLUMNS and name in types | exact]
        episodes = episodes[[*COLUMNS, *optional]].astype(exact)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not a table of episodes: {str(error).splitlines()[0]}") from error
    for name, labels in CATEGORIES.items():
        known = episodes[name].isin(labels)
        if not known.all():
            raise InputError(f"{path} has the unknown {name} {episodes[name][~known].iloc[0]!r}")
        episodes[name] = episodes[name].cat.set_categories(labels)
    return episodes

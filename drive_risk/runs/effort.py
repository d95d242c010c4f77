"""What a run spent on training, kept beside its results."""

from pathlib import Path

from pydantic import BaseModel

from drive_risk.files import read_document, replacing

FORMAT_VERSION = 1
EFFORT_FILE = "effort.json"


class Effort(BaseModel):
    """`cpu_seconds` includes the scoring of checkpoints. The counts are of the learner's own episodes."""

    format_version: int = FORMAT_VERSION
    steps: int
    cpu_seconds: float
    episodes: int
    collisions: int

    def __add__(self, other: Effort) -> Effort:
        return Effort(**{key: value + getattr(other, key) for key, value in self if key != "format_version"})


def write_effort(folder: Path, effort: Effort) -> None:
    with replacing(folder / EFFORT_FILE) as scratch:
        scratch.write_text(effort.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read_effort(folder: Path) -> Effort | None:
    """None for a run that has no such record."""
    path = folder / EFFORT_FILE
    return read_document(path, Effort, FORMAT_VERSION, "a record of training") if path.exists() else None

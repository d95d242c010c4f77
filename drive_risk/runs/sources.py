"""A policy that a command names, and how it is to be opened. Nothing slow is imported."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from drive_risk.errors import InputError
from drive_risk.limits import check_setting


class Source(NamedTuple):
    """Its `path` is a run's folder, a zip, or none for a baseline."""

    name: str
    path: Path | None = None


@dataclass(frozen=True)
class Opening:
    """How to open policies. `risk` is ALEATORY/EPISTEMIC for a Sentinel; two others are for SB3 zips.

    A `caution` or a `guardian` implies a `shield`.
    """

    risk: str | None = None
    trust: bool = False
    vec_normalize: Path | None = None
    frame_stack: int | None = None
    device: str = "auto"
    shield: bool = False
    caution: float | None = None
    guardian: Path | None = None

    def __post_init__(self) -> None:
        if self.risk is not None:
            split_risk(self.risk)
        check_setting("caution", self.caution)

    @property
    def shielded(self) -> bool:
        return self.shield or self.caution is not None or self.guardian is not None

    def title(self, source: Source) -> str:
        """What results call the policy."""
        return f"shielded {source.name}" if self.shielded else source.name

    @property
    def arguments(self) -> list[str]:
        """The command-line options that open a policy in the same way."""
        valued = {
            "--risk": self.risk,
            "--vec-normalize": self.vec_normalize,
            "--frame-stack": self.frame_stack,
            "--caution": self.caution,
            "--guardian": self.guardian,
        }
        words = [
            word for option, value in valued.items() if value is not None for word in (option, str(value))
        ]
        return ["--shield"] * self.shield + words + ["--trust"] * self.trust


def split_risk(text: str) -> tuple[str, str]:
    """The aleatory and the epistemic measure in a text such as `cvar:0.25/mean`."""
    aleatory, _, epistemic = (part.strip() for part in text.partition("/"))
    if not aleatory or not epistemic:
        raise InputError(f"write a risk setting as ALEATORY/EPISTEMIC, such as cvar:0.25/mean, not {text!r}")
    return aleatory, epistemic

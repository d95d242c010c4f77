"""Parsers, and the options that several commands share."""

import re
import tomllib
from collections.abc import Callable, Collection
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any

import typer

from drive_risk.errors import InputError, unknown_name
from drive_risk.limits import MAX_EPISODES, MAX_SEED, MAX_SWEEP_POINTS, MAX_THREADS, PAPER_FORMATS

MAX_DIGITS = 18


def count(text: str | int) -> int:
    """A whole number of at least 0, also when it is written as 1e6 or 1_000_000."""
    try:
        number = Decimal(text)
        if number.is_finite() and number >= 0 and number == number.to_integral_value():
            if number.adjusted() > MAX_DIGITS:
                raise typer.BadParameter(f"{text} is too large")
            return int(number)
    except InvalidOperation:
        pass
    raise typer.BadParameter(f"{text!r} is not a whole number of at least 0, such as 50000, 50_000 or 5e4")


def share(text: str | float) -> float:
    """A number above 0 and at most 1, also when it is written as a percentage."""
    try:
        number = float(text[:-1]) / 100 if isinstance(text, str) and text.endswith("%") else float(text)
    except ValueError:
        number = 0
    if not 0 < number <= 1:
        raise typer.BadParameter(f"{text!r} is not a share above 0 and at most 1, such as 0.05 or 5%")
    return number


def one_of(kind: str, names: Collection[str]) -> Callable[[str], str]:
    """A parser for one of `names`, in any case."""

    def parse(text: str) -> str:
        if text.lower() not in names:
            raise typer.BadParameter(str(unknown_name(kind, text, names)))
        return text.lower()

    return parse


def settings(pairs: list[str] | None) -> dict[str, Any]:
    """KEY=VALUE pairs. A value is TOML, `none`, or else bare text."""
    found = {}
    for pair in pairs or ():
        key, _, text = (part.strip() for part in pair.partition("="))
        if not key or not text:
            raise InputError(f"write --set as KEY=VALUE, such as gamma=0.95, not {pair!r}")
        if re.fullmatch(r"[-+]?\d+(,\d+)+", text):
            raise InputError(f"--set {pair}: write a number as 0.5 or 10_000, and a list as [64,64]")
        literal = text.lower() if text in ("True", "False") else text
        try:
            found[key] = None if text.lower() == "none" else tomllib.loads(f"value = {literal}")["value"]
        except tomllib.TOMLDecodeError:
            found[key] = text
    return found


def variations(pairs: list[str] | None) -> dict[str, list[Any]] | None:
    """KEY=VALUES pairs. The values are a list with commas, or FIRST:LAST:COUNT evenly spaced numbers."""
    found: dict[str, list[Any]] = {}
    for pair in pairs or ():
        key, _, text = (part.strip() for part in pair.partition("="))
        spaced = re.fullmatch(r"([-+.\de]+):([-+.\de]+):(\d+)", text)
        listed = re.sub(r"(?<![\d.])\.(?=\d)", "0.", ",".join(spaced.groups()) if spaced else text)
        try:
            values = tomllib.loads(f"values = [{listed}]")["values"]
        except tomllib.TOMLDecodeError:
            values = [word.strip() for word in text.split(",")] if text[:1].isalpha() else []
        if not values or key in found or (spaced and not 2 <= values[2] <= MAX_SWEEP_POINTS):
            raise InputError(
                f"write each --vary once, as KEY=0.6,1,1.4 or KEY=FIRST:LAST:COUNT, not {pair!r}"
            )
        if spaced:
            first, last, count = values
            values = [round(first + (last - first) * k / (count - 1), 10) for k in range(count)]
            values = (
                [int(value) for value in values]
                if all(v == int(v) for v in values) and "." not in text
                else values
            )
        found[key] = values
    return found or None


def number(least: int = 0, most: int = MAX_SEED, *, help: str) -> Any:
    def parse(text: str) -> int:
        value = count(text)
        if not least <= value <= most:
            raise typer.BadParameter(f"{text} is not from {least:,} to {most:,}")
        return value

    return typer.Option(parser=parse, metavar="N", help=help)


def fraction(*names: str, help: str) -> Any:
    return typer.Option(*names, parser=share, metavar="SHARE", help=help)


def text(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def new_file(text: str) -> Path:
    path = Path(text).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise typer.BadParameter(f"name a file in a folder that exists, unlike {path}")
    return path


def old_file(text: str) -> Path:
    path = Path(text).expanduser()
    if not path.is_file():
        raise typer.BadParameter(f"there is no file {path}")
    return path


def folder(help: str) -> Any:
    return typer.Option(parser=lambda text: Path(text).expanduser(), metavar="DIR", help=help)


def file(parser: Callable[[str], Path], help: str) -> Any:
    return typer.Option(parser=parser, metavar="FILE", help=help)


POLICY = "A run folder, pretrained:NAME, a baseline (cautious, reckless, rule-based) or an SB3 zip."
SCENARIO = "A preset, a TOML file or a highway-env id; MODULE:ID imports the module that registers it."
_BACKEND = typer.Option(
    parser=one_of("backend", ("auto", "compiled", "hybrid", "highway-env")),
    metavar="NAME",
    help="auto, compiled, hybrid or highway-env.",
)

Backend = Annotated[str, _BACKEND]
AnyBackend = Annotated[str | None, _BACKEND]
Confidence = Annotated[float, fraction(help="The confidence level.")]
Device = Annotated[str, text(metavar="NAME", help="The torch device: auto, cpu, cuda, ...")]
Episodes = Annotated[
    int | None, number(1, MAX_EPISODES, help="Episodes to evaluate: 10,000 by default, 200 on highway-env.")
]
Paper = Annotated[
    str | None,
    typer.Option(
        parser=one_of("format", PAPER_FORMATS),
        metavar="FORMAT",
        help="pdf or svg: also write the report's charts so, and its tables as LaTeX.",
    ),
]
Policy = Annotated[str, typer.Argument(metavar="POLICY", help=POLICY)]
Policies = Annotated[list[str], typer.Argument(metavar="POLICY...", help=POLICY)]
Risk = Annotated[
    str | None, text(metavar="ALEATORY/EPISTEMIC", help="Have a Sentinel act on these measures.")
]
Scenario = Annotated[str, typer.Argument(metavar="SCENARIO", help=SCENARIO)]
ScenarioOption = Annotated[str | None, text(metavar="NAME", help=f"{SCENARIO} By default, the run's own.")]
Seed = Annotated[int, number(help="The seed of the first episode.")]
Threads = Annotated[
    int | None, number(1, MAX_THREADS, help="Threads, or highway-env processes. One per core by default.")
]
Trust = Annotated[
    bool,
    typer.Option(
        "--trust",
        "--trust-pickle",
        help="Open SB3 zips, and import what stored files name. Both can run any code.",
    ),
]

"""Reading users' TOML files, and writing files so that an interruption loses nothing."""

import json
import os
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count, filterfalse
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from drive_risk.errors import InputError
from drive_risk.limits import check_version

MAX_TOML_BYTES = 1_000_000
MARKED_BYTES = 100_000
FORMULA_STARTS = ("=", "+", "-", "@")
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")  # on Windows, no file can be called so


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a UTF-8 TOML file, with or without a byte-order mark."""
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path} is larger than the {MAX_TOML_BYTES:,} bytes that a TOML file may have")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_culprit(text, error)}") from error


def _culprit(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The line that the parser stopped at, and a hint if it stopped at a decimal comma."""
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    if place is None:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    has_comma = re.search(r"\d,\d", line[: int(place[2]) + 1])
    return f" in: {line.strip()[:100]}" + (
        "; write numbers as 0.5 or 10_000, with no comma" if has_comma else ""
    )


def read_document[Document: BaseModel](
    path: Path, schema: type[Document], newest: int, what: str
) -> Document:
    """Read a versioned JSON file that this package wrote. `what` says in errors what it should have been."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not {what}: {error}") from error
    check_format(path, content, newest)
    return validated(schema, content, f"{path} is not {what}: ")


def validated[Document: BaseModel](schema: type[Document], values: Any, prefix: str = "") -> Document:
    """`values` as a `schema`, or else an `InputError` with their first problem."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise InputError(prefix + first_problem(error)[:400]) from error


def check_format(path: Path, content: Any, newest: int) -> None:
    """Refuse a stored document whose `format_version` is missing or above `newest`."""
    stored = content.get("format_version") if isinstance(content, Mapping) else None
    if not isinstance(stored, int):
        raise InputError(f"{path} has no format_version, so drive-risk did not write it")
    check_version(str(path), stored, newest)


def numbered(folder: Path, stem: str, suffix: str = "") -> Iterator[Path]:
    """A name in `folder`, then the same with -2, -3 and so on."""
    return (folder / f"{stem}{'' if number == 1 else -number}{suffix}" for number in count(1))


def unused(folder: Path, stem: str, suffix: str = "") -> Path:
    """The first of the `numbered` names that nothing has yet."""
    return next(filterfalse(os.path.lexists, numbered(folder, stem, suffix)))


def slug(text: str) -> str:
    """A file name that resembles `text`."""
    name = re.sub(r"[^\w.=+-]+", "-", text).strip(".-")[:100] or "unnamed"
    return f"_{name}" if sys.platform == "win32" and _DEVICE.match(name) else name


def check_replaceable(path: Path, mark: str) -> None:
    """Refuse a file that the caller did not name, unless it holds `mark` near its start, as ours do."""
    if path.exists():
        with path.open("rb") as file:
            head = file.read(MARKED_BYTES)
        if head and mark.encode() not in head:
            raise InputError(f"{path} would be replaced, but drive-risk did not write it; move it away")


def spreadsheet_text(text: str) -> str:
    """`text` as a CSV cell that a spreadsheet does not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def command_line(*words: str) -> str:
    """A `drive-risk` command for the user to copy."""
    return shell_words("drive-risk", *words)


def shell_words(*words: str) -> str:
    """Quoted for this platform's shells."""
    if sys.platform != "win32":
        return shlex.join(words)
    quoted = (w if re.fullmatch(r"[\w+=:./\\-]+", w) else '"{}"'.format(w.replace('"', '""')) for w in words)
    return " ".join(quoted)


def first_problem(error: ValidationError) -> str:
    """Say in one line where a document breaks its schema, and how."""
    problem = error.errors()[0]
    where = ".".join(str(part) for part in problem["loc"])
    what = problem["msg"].removeprefix("Value error, ")
    if not isinstance(problem["input"], dict):
        what += f" (got {problem['input']!r})"
    return f"{where}: {what}" if where else what


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it into place only if the block finishes."""
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())  # or a power cut could leave an empty file under the old name
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)

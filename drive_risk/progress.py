"""A progress bar on stderr that leaves nothing behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def counting(title: str, total: float, shown: bool) -> Iterator[Callable[[float], Any]]:
    """Yields the function that adds to the count."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not shown) as bar:
        yield partial(bar.advance, bar.add_task(escape(title), total=total))

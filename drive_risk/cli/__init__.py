"""The `drive-risk` command. Each subcommand parses its arguments, calls one function and prints the result.

Slow imports are lazy, so that a subcommand checks its names and files before it waits seconds for them.
"""

import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence

import typer

from drive_risk import __version__
from drive_risk.cli import questions, signoff, training
from drive_risk.errors import InputError

GC_THRESHOLD = 100_000  # new objects between collections
TORCH_OUT_OF_MEMORY = ("can't allocate memory", "out of memory")  # on the CPU, and on a GPU

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    training.train,
    questions.evaluate,
    questions.scenarios,
    questions.replay,
    questions.compare,
    questions.calibrate,
    training.shield,
    signoff.sweep,
    signoff.stress,
    signoff.explain,
    questions.verify,
    training.benchmark,
):
    app.command()(command)
app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})(training.zoo)


@app.callback(invoke_without_command=True)
def start(
    context: typer.Context, version: bool = typer.Option(False, "--version", help="Show the version.")
) -> None:
    """Train risk-sensitive drivers on highway-env, and measure how safe any driver is."""
    if version or context.invoked_subcommand is None:
        print(f"drive-risk {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status. A mistake is one line on stderr, and status 2."""
    if arguments is None:  # this process is the command; collecting torch's objects slows a short one
        gc.set_threshold(GC_THRESHOLD)
        sys.path.append(os.getcwd())  # for the module of a MODULE:ID
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows cannot otherwise take every name
    # A log file gets a line at each milestone, where a terminal gets progress bars.
    logging.basicConfig(format="%(message)s")
    logging.getLogger("drive_risk").setLevel(logging.WARNING if sys.stderr.isatty() else logging.INFO)
    warnings.formatwarning = lambda message, *_, **__: f"drive-risk: warning: {message}\n"
    try:
        return app(arguments, prog_name="drive-risk", standalone_mode=False, obj=arguments) or 0
    except typer.TyperException as error:
        problem = error.format_message()
    except InputError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError as error:
        problem = f"out of memory: {error}"
    except RuntimeError as error:
        if not any(words in str(error) for words in TORCH_OUT_OF_MEMORY):
            raise
        problem = f"out of memory; try a smaller batch_size or network: {error}"
    print("drive-risk:", " ".join(problem.splitlines()), file=sys.stderr)
    return 2

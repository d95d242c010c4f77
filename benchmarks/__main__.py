"""Measures the manual's figures again: all of them, or those whose names start as given.

    python -m benchmarks --list
    python -m benchmarks speed methods.carl

Each figure's tables go to NAME.txt in the output folder, and its pictures to docs/images. A figure whose file
is there is skipped, so an interrupted call goes on where it stopped.
"""

import argparse
import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def read_figures(path=ROOT / "benchmarks" / "figures.toml"):
    groups = tomllib.loads(path.read_text(encoding="utf-8"))
    return {f"{group}.{name}": figure for group, named in groups.items() for name, figure in named.items()}


def measure(name, commands, out):
    """Run each command as `python -m`, on one thread. The file appears only if all of them succeed."""
    out.mkdir(parents=True, exist_ok=True)
    begun = out / f"{name}.part"
    with begun.open("w", encoding="utf-8") as file:
        for command in commands:
            print(f"$ python -m {command}", file=file, flush=True)
            words = [word.replace("OUT", str(out.resolve())) for word in command.split()]
            alone = os.environ | {"OMP_NUM_THREADS": "1"}
            if subprocess.run([sys.executable, "-m", *words], stdout=file, cwd=ROOT, env=alone).returncode:
                sys.exit(f"{command} failed; see {begun}")
    begun.replace(out / f"{name}.txt")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--list", action="store_true", help="show the figures, and measure nothing")
    parser.add_argument("--out", type=Path, default=Path("runs", "figures"))
    given, figures = parser.parse_args(arguments), read_figures()
    for start in given.names:
        if not any(name.startswith(start) for name in figures):
            parser.error(f"no figure's name starts with {start}; see --list")
    for name, figure in figures.items():
        if name.startswith(tuple(given.names) or ""):
            done = (given.out / f"{name}.txt").exists()
            cost = "done" if done else f"{figure['minutes']} CPU minutes"
            print(f"{name:20} docs/{figure['page']:24} {cost}", flush=True)
            if not (given.list or done):
                measure(name, figure["commands"], given.out)


if __name__ == "__main__":
    main()

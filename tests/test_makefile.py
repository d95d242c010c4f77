"""Which torch `make` installs, with stand-ins for pip and for the machine."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("target", ["run", "docs"])
@pytest.mark.parametrize(
    ("system", "gpu", "reachable", "asks_for_cpu"),
    [
        ("Linux", False, True, True),
        ("Linux", False, False, True),
        ("Linux", True, True, False),
        ("Darwin", False, True, False),
    ],
)
def test_the_cpu_build_comes_first_without_a_gpu(tmp_path, target, system, gpu, reachable, asks_for_cpu):
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    program(tmp_path / "bin/uname", f"echo {system}")
    program(tmp_path / "bin/nvidia-smi", f"exit {int(not gpu)}")
    program(
        tmp_path / ".venv/bin/pip",
        f'echo "$*" >> log; case "$*" in *whl/cpu*) exit {int(not reachable)}; esac',
    )
    for name in ("python", "drive-risk", "mkdocs"):
        program(tmp_path / ".venv/bin" / name, "echo done >> log")
    env = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    subprocess.run(["make", target], cwd=tmp_path, env=env, check=True, capture_output=True)
    *first, install, last = (tmp_path / "log").read_text().splitlines()
    assert install.startswith("install --no-compile -c constraints.txt -e .") and last == "done"
    assert len(first) == asks_for_cpu
    assert all("--retries 0" in line and "whl/cpu" in line and line.endswith(" torch") for line in first)

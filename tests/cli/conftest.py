import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from drive_risk.cli import main

FIXTURES = Path(__file__).parents[1] / "runs" / "fixtures"


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Run a command line in this process, and check its exit status."""

    def run(line, status=0):
        capsys.readouterr()
        finished = Finished(main(shlex.split(line)), *capsys.readouterr())
        assert finished.status == status, finished.err
        return finished

    return run


@pytest.fixture
def refused(cli):
    """Check that a command line prints one line that names `cause`, and writes nothing."""

    def run(line, cause):
        before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
        finished = cli(line, status=2)
        assert finished.out == ""
        assert len(finished.err.splitlines()) == 1
        assert cause in finished.err
        assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before

    return run


@pytest.fixture
def run_folder(in_an_empty_folder):
    """`run`: a small Sentinel that trained briefly on intersection-hazards."""
    return Path(shutil.copytree(FIXTURES / "run-v1", "run"))


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the report is most of a tiny run's time, and most tests never look at it."""
    monkeypatch.setattr("drive_risk.report.write_report", lambda path, *_, **__: Path(path).touch())


@pytest.fixture
def no_audit(monkeypatch):
    """An audit drives on highway-env itself, which is most of a report's time."""
    monkeypatch.setattr("drive_risk.runs.conditions.MAX_AUDIT_STEPS", 0)

"""One run of a study as a plain function, from text to files, so that any machine can carry it out.

The run trains in a process of its own: a crash there harms nothing else, and its random streams are its own.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from drive_risk.errors import InputError
from drive_risk.evaluation import Evaluation
from drive_risk.evaluation.storage import METRICS_FILE
from drive_risk.experiments.studies.trials import Course
from drive_risk.files import slug
from drive_risk.runs.checkpoints import load
from drive_risk.runs.folder import LOCK_FILE
from drive_risk.runs.plan import stored_plan
from drive_risk.runs.run_file import Run, read_run
from drive_risk.runs.training import complete

JOB_FILE = "job.json"
PARENT_FILE = "parent.lock"  # locked for as long as the process that started the run lives
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
POLL_INTERVAL = 0.5  # s; on a cluster, each poll is a message to the scheduler


class Job(BaseModel):
    run: Run
    courses: list[Course]
    device: str


class RunFailed(Exception):
    """The process of a run ended without its result. The message is its last line."""


def carry_out(job: str, stop: threading.Event) -> dict[str, bytes]:
    """Train and evaluate the `Job` given as JSON, and return its run folder as {relative path: content}.

    Setting `stop`, which on a cluster is dask's kind of event, ends the run.
    """
    with tempfile.TemporaryDirectory(prefix="drive-risk-", ignore_cleanup_errors=True) as scratch:
        home = Path(scratch)
        (home / JOB_FILE).write_text(job, encoding="utf-8")
        command = [sys.executable, "-P", "-m", __name__, scratch]
        # It imports what this process does, and no script that lies in the working folder.
        env = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path), "SB3_LOGDIR": scratch}
        with (
            FileLock(home / PARENT_FILE),
            (home / "log").open("wb") as log,
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env) as child,
        ):
            while child.poll() is None:
                if stop.wait(POLL_INTERVAL):
                    child.kill()
        if child.returncode < 0:
            raise RunFailed(f"its process was ended by signal {-child.returncode}")
        if child.returncode:
            raise RunFailed((home / "log").read_text(errors="replace").strip().rpartition("\n")[2])
        files = (path for path in (home / "run").rglob("*") if path.is_file() and path.name != LOCK_FILE)
        return {path.relative_to(home / "run").as_posix(): path.read_bytes() for path in files}


def results(folder: Path, courses: list[Course], n_threads: int | None = None) -> list[Evaluation]:
    """The run's evaluation on each course: read from its folder, or made and kept there."""
    found, model = [Evaluation.load(folder)], None
    run = read_run(folder, trust=True)
    for scenario, conditions, _ in courses[1:]:
        place = folder / f"on-{slug(scenario.name)}"
        # What lies beside a resumed run may be about the model that it had before.
        result = Evaluation.load(place) if (place / METRICS_FILE).exists() and not run.resumed_at else None
        played = result and result.scenario and result.scenario.same_episodes(scenario)
        if not (result and played and len(result.episodes) == conditions.episodes):
            model = model or load(folder, trust=True)
            result = replace(conditions, n_threads=n_threads).evaluate(model, scenario, run.agent)
            result.save(place)
        found.append(result)
    return found


def _end_with_parent(home: Path) -> None:
    """Waiting on stdin would do too, but on Windows that deadlocks with the loading of a library."""
    with FileLock(home / PARENT_FILE).acquire(poll_interval=POLL_INTERVAL):
        pass
    shutil.rmtree(home, ignore_errors=True)
    os._exit(1)


def _main(home: Path) -> None:
    threading.Thread(target=_end_with_parent, args=(home,), daemon=True).start()
    job = Job.model_validate_json((home / JOB_FILE).read_bytes())
    try:
        complete(home / "run", stored_plan(job.run), device=job.device, n_threads=1, report=False)
        results(home / "run", job.courses, n_threads=1)
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))

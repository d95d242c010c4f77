"""Stop `train` in unkind ways: what was saved must open, and resuming must finish the job."""

import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from drive_risk import Evaluation, load
from drive_risk.runs import checkpoints
from drive_risk.runs.run_file import read_run

SMALL = (
    "intersection --out run --set n_envs=8 --set eval_freq=64 --set eval_episodes=2 --episodes 4 --threads 1"
    " --set transitions_per_update=128"
)
# The run saves at every step, so that a kill most likely lands in the middle of writing a file.
SAVING_ALWAYS = """
import sys
from drive_risk.cli import main
from drive_risk.runs import training_loop
training_loop.SAVE_INTERVAL = 0
sys.exit(main())
"""


@contextmanager
def training(*python):
    """An endless run in another process, once it has scored a checkpoint."""
    command = [sys.executable, *python, "train", *SMALL.split(), "--steps", "1e9"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert " steps: collisions" in next(
                line for line in process.stderr if "compil" not in line.lower()
            )
            yield process
        finally:
            process.kill()


def saved_steps():
    return checkpoints.latest(Path("run"), read_run(Path("run")))[1].steps


def finish(cli):
    steps = saved_steps()
    assert 0 < load("run").num_timesteps <= steps
    cli(f"train {SMALL} --resume --steps {steps + 128}")
    assert saved_steps() == steps + 128
    assert read_run(Path("run")).resumed_at == [steps]
    assert len(Evaluation.load("run").episodes) == 4
    assert [path.name for path in Path("run").glob(".*")] in ([], [".lock"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_says_how_to_go_on(cli, no_report, number):
    with training("-m", "drive_risk.cli") as process:
        process.send_signal(number)
        said = process.stderr.read()
        assert process.wait() == 130
    assert said.splitlines()[-1].endswith("drive-risk train intersection --out run --resume")
    assert "Traceback" not in said
    finish(cli)


def test_every_moment_is_a_safe_one_to_be_killed(cli, no_report):
    """A frozen process leaves the files that a killed one would, so one run stands for many kills."""
    moments = random.Random(0)
    with training("-c", SAVING_ALWAYS) as process:
        for _ in range(25):
            time.sleep(moments.uniform(0, 0.04))
            process.send_signal(signal.SIGSTOP)
            assert 0 < load("run").num_timesteps <= saved_steps()
            process.send_signal(signal.SIGCONT)
    finish(cli)


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_disk_that_fills_up(cli, no_report):
    cli("evaluate cautious --scenario intersection --episodes 1")  # the engine's cache is a large file too
    with files_limited_to(100_000):
        assert "cannot write to run" in cli(f"train {SMALL} --steps 128", status=2).err
    assert "--resume" in cli("evaluate run", status=2).err
    cli(f"train {SMALL} --resume")

    kept = Path("run/model.zip").read_bytes()
    with files_limited_to(100_000):
        assert "cannot write to run" in cli(f"train {SMALL} --resume --steps 256", status=2).err
    assert Path("run/model.zip").read_bytes() == kept
    finish(cli)

import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import count
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import LocalCluster

from drive_risk import Evaluation, evaluate, load
from drive_risk.callbacks import SafetyEvalCallback
from drive_risk.experiments.studies import jobs

STUDY = """
scenarios = ["intersection"]
also_test_on = {{ intersection = ["intersection-dense"] }}
seeds = {seeds}
episodes = 6
baselines = ["rule-based:1.5"]

[[agents]]
agent = "dqn"
set = {{ steps = {steps}, n_envs = 8, learning_starts = 64, eval_episodes = 2 }}
"""


def write_study(seeds, steps=128):
    Path("study.toml").write_text(STUDY.format(seeds=seeds, steps=steps))


def runs_under(pid):
    """Wait until the process has started a run, and return the processes of its runs."""
    for _ in range(6000):
        found = []
        for child in psutil.Process(pid).children(recursive=True):
            try:
                if "drive_risk.experiments.studies.jobs" in child.cmdline():
                    found.append(child)
            except psutil.NoSuchProcess:
                continue
        if found:
            return found
        time.sleep(0.05)
    raise AssertionError("no run started")


def test_a_failed_run_stops_no_other_and_a_rerun_makes_only_that_one(cli, refused, monkeypatch, no_audit):
    write_study(seeds=[0, 1])
    with ThreadPoolExecutor(1) as bystander, monkeypatch.context() as patch:
        patch.setattr("drive_risk.report.write_report", lambda *_, **__: None)
        bystander.submit(lambda: runs_under(os.getpid())[0].kill())
        first = cli("benchmark study.toml --workers 1", status=1)
    assert "1 finished (0 of them earlier), 1 failed" in first.out
    assert "seed0 failed: its process was ended by signal 9" in first.err
    kept = Path("runs/study/intersection/dqn/seed1/model.zip")
    written = kept.stat().st_mtime_ns

    second = cli("benchmark study.toml --workers 1").out
    assert "2 finished (1 of them earlier), 0 failed" in second
    assert second.count("mean of 2 runs") == second.count("rule-based:1.5") == 2
    assert kept.stat().st_mtime_ns == written
    assert load(kept).num_timesteps == 128
    assert "intersection-dense" in Path("runs/study/report.html").read_text()
    assert json.loads(Path("runs/study/study.json").read_text())["format_version"] == 1
    own, shifted, *baselines = pd.read_csv("runs/study/summary.csv").to_dict("records")
    assert (own["setting"], own["seeds"], own["episodes"], own["steps"]) == ("dqn", 2, 6, 128)
    assert (shifted["trained_on"], shifted["tested_on"]) == ("intersection", "intersection-dense")
    assert own["cpu_seconds"] > 0 and "CPU seconds" in second and len(baselines) == 2

    write_study(seeds=[0, 1], steps=256)
    assert "other settings (steps 128, not 256)" in cli("benchmark study.toml", status=2).err
    refused("benchmark study.toml --out runs", "holds no study")


def test_a_cluster_finishes_a_study_though_a_worker_is_killed(cli, no_report):
    write_study(seeds=[0, 1])
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": "dask"}
    options |= {"scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        ThreadPoolExecutor(1) as bystander,
    ):

        def kill_a_busy_worker():
            run = runs_under(os.getpid())[0]
            run.parent().kill()
            return run

        orphan = bystander.submit(kill_a_busy_worker)
        out = cli(f"benchmark study.toml --scheduler {cluster.scheduler_address}").out
    assert "2 finished (0 of them earlier), 0 failed" in out
    assert has_ended(orphan.result())
    for seed in (0, 1):
        assert (
            len(Evaluation.load(f"runs/study/intersection/dqn/seed{seed}/on-intersection-dense").episodes)
            == 6
        )


def test_ctrl_c_ends_the_runs_on_a_cluster(cli, monkeypatch):
    started = []

    def interrupt(*_, **__):
        started.extend(runs_under(os.getpid()))
        raise KeyboardInterrupt

    write_study(seeds=[0], steps=10**9)
    monkeypatch.setattr("drive_risk.experiments.studies.benchmark.track", interrupt)
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": "dask",
    }
    with LocalCluster(
        n_workers=1, processes=False, scheduler_kwargs={"dashboard": False}, **options
    ) as cluster:
        cli(f"benchmark study.toml --scheduler {cluster.scheduler_address}", status=130)
        ended = has_ended(started[0])
        if not ended:
            started[0].kill()
    assert ended


def has_ended(process):
    for _ in range(1200):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def test_ctrl_c_ends_the_runs_and_leaves_no_half_of_one():
    write_study(seeds=[0, 1], steps=10**9)
    command = [sys.executable, "-m", "drive_risk.cli", "benchmark", "study.toml", "--workers", "1"]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  (a background job ignores it)
    with subprocess.Popen(command, preexec_fn=restore) as process:
        try:
            run = runs_under(process.pid)[0]
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 130
        finally:
            process.kill()
    assert has_ended(run)
    assert {path.name for path in Path("runs/study").iterdir()} <= {".lock", "study.json"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("missing.toml", "cannot read"),
        ("study.toml --workers 0", "workers"),
        ("study.toml --workers 2 --scheduler here", "--workers is for this machine"),
        ("study.toml --device quantum", "quantum"),
        ("study.toml --scheduler nonsense://", "cannot reach a dask scheduler"),
    ],
)
def test_bad_input_gives_one_line(refused, options, cause):
    write_study(seeds=[0])
    refused(f"benchmark {options}", cause)


def test_a_value_that_an_agent_refuses_is_found_before_any_run(refused):
    write_study(seeds=[0])
    with Path("study.toml").open("a") as study:
        study.write('[[agents]]\nagent = "sentinel"\nsweep = { aleatory_risk = ["cvar:0.25", "cvar:25"] }')
    refused("benchmark study.toml", "sentinel aleatory_risk=cvar:25")


def test_a_test_scenario_that_an_agent_would_misread_is_found_before_any_run(refused):
    write_study(seeds=[0])
    Path("slow.toml").write_text('extends = "intersection"\n[config.action]\ntarget_speeds = [0, 2, 4]')
    Path("study.toml").write_text(Path("study.toml").read_text().replace("intersection-dense", "slow.toml"))
    refused("benchmark study.toml", "dqn: the model was trained with action.target_speeds")


def test_a_disk_that_fills_while_a_run_is_stored_leaves_none_of_it(cli, no_report, monkeypatch):
    write_study(seeds=[0])
    once = cache(partial(jobs.carry_out, stop=threading.Event()))
    monkeypatch.setattr(jobs, "carry_out", lambda job, stop: once(job))
    write = Path.write_bytes

    def no_space(path, content):
        if "model.zip" in path.name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", no_space)
        assert "No space left" in cli("benchmark study.toml", status=2).err
    assert not list(Path("runs/study/intersection/dqn").iterdir())
    assert "1 finished (0 of them earlier)" in cli("benchmark study.toml").out


def test_a_run_that_trained_further_is_measured_again(cli, monkeypatch):
    reports, run = [], Path("runs/study/intersection/dqn/seed0")
    monkeypatch.setattr("drive_risk.report.write_report", lambda *_, **options: reports.append(options))
    write_study(seeds=[0])
    cli("benchmark study.toml")
    old = Evaluation.load(run / "on-intersection-dense").episodes
    scores = count(100)  # so that the last checkpoint is kept
    monkeypatch.setattr(SafetyEvalCallback, "score", lambda *_: next(scores))
    cli(f"train intersection --out {run} --resume --steps 2048 --threads 1")
    new = evaluate(load(run), "intersection-dense", episodes=6).episodes
    assert not new.equals(old)

    write_study(seeds=[0, 1], steps=2048)
    cli("benchmark study.toml")
    pd.testing.assert_frame_equal(Evaluation.load(run / "on-intersection-dense").episodes, new)
    assert pd.read_csv("runs/study/summary.csv")["steps"][0] == 2048
    curves = reports[-1]["curves"]["dqn"]
    assert [[point["timesteps"] for point in curve] for curve in curves] == [[128, 2048], [2048]]


def test_a_run_does_not_wait_on_its_standard_input(cli, no_report, monkeypatch):
    """On Windows, a thread that does blocks the import of numpy. One that found it closed ended the run."""
    start = subprocess.Popen.__init__
    monkeypatch.setattr(
        subprocess.Popen, "__init__", lambda *a, **k: start(*a, **k | {"stdin": subprocess.DEVNULL})
    )
    write_study(seeds=[0])
    assert "1 finished" in cli("benchmark study.toml").out

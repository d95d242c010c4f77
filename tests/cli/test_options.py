import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from drive_risk import __version__
from drive_risk.cli import options
from drive_risk.files import command_line, slug


@pytest.mark.parametrize("text", ["1000000", "1_000_000", "1e6", "1E6", "1.0e6", "0.1e7"])
def test_ways_to_write_a_million(text):
    assert options.count(text) == 1_000_000


def test_a_long_seed_keeps_every_digit():
    assert options.count("4611686018427387903") == 2**62 - 1


def test_a_share_may_be_a_percentage():
    assert options.share("0.5%") == options.share("0.005") == 0.005


def test_set_reads_toml_and_bare_text():
    pairs = ["a=1e-3", "b = [64, 64]", "c=CVaR:0.25", "d=true", "e=False", "f=None", "g.h={i=1}", "j='1'"]
    expected = {"a": 0.001, "b": [64, 64], "c": "CVaR:0.25", "d": True, "e": False, "f": None}
    assert options.settings(pairs) == expected | {"g.h": {"i": 1}, "j": "1"}


def test_help_and_version(cli):
    assert "benchmark" in cli("").out
    assert cli("--version").out == f"drive-risk {__version__}\n"
    for command in ("train", "evaluate", "scenarios", "replay", "compare", "calibrate", "stress", "verify"):
        assert f"Usage: drive-risk {command}" in cli(f"{command} --help").out


QUICK_MISTAKES = [
    "train intersection --agent nobody",
    "train intersection --steps many",
    "train intersection --steps 1e15",
    "train intersection --episodes 0",
    "train intersection --threads 0",
    "train intersection --set gamma=nan",
    "train intersection --set gamma=0,9",
    "train intersection --set policy_kwargs.net_arch=[1e6]",
    "train intersection --out run",
    "train interection",
    "train bad.toml",
    "evaluate runs/frist",
    "evaluate pretrained:nobody",
    "evaluate ./run --scenario nowhere",
    "evaluate ./run --episodes 1e9",
    "evaluate ./run --risk mean",
    "evaluate ./run --frame-stack 1e9",
    "evaluate ./run --out run",
    "evaluate missing.zip --scenario highway",
    "replay ./run --failures missing.json",
    "compare ./run runs/frist",
    "calibrate ./run --max-collision-rate 1% --scenario bad.toml",
    "stress ./run --scenario nowhere",
    "verify nowhere",
    "scenarios bad.toml",
    "benchmark bad.toml",
    "benchmark study.toml",
]


def test_help_and_mistakes_import_nothing_slow(run_folder):
    Path("bad.toml").write_text('extends = "highway"\n[reward]\ncolision = -1')
    Path("study.toml").write_text('scenarios = ["highway", "bad.toml"]\n[[agents]]\nagent = "ppo"')
    script = f"""
import sys
from drive_risk.cli import main
assert main(["train", "--help"]) == 0
for line in {QUICK_MISTAKES}:
    assert main(line.split()) == 2, line
    assert not {{"torch", "numba", "pandas", "scipy", "matplotlib", "highway_env"}} & set(sys.modules), line
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_names_reach_a_pipe_that_is_not_utf8():
    Path("mine.toml").write_text('extends = "highway"\ndescription = "Zoë → 東"', encoding="utf-8")
    command = [sys.executable, "-m", "drive_risk.cli", "scenarios", "mine.toml"]
    said = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert json.loads(said.stdout)["description"] == "Zoë → 東"


def test_torch_running_out_of_memory_is_one_line(refused, monkeypatch):
    monkeypatch.setattr("drive_risk.cli.training.complete", lambda *_, **__: torch.empty(2**55))
    refused("train intersection", "out of memory")


def test_suggested_commands_and_file_names_suit_windows(monkeypatch):
    words = ("replay", r"runs\first", r"my runs\a&b")
    assert command_line(*words) == r"drive-risk replay 'runs\first' 'my runs\a&b'"
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(*words) == r'drive-risk replay runs\first "my runs\a&b"'
    assert [slug(name) for name in ("aux", "NUL.x", "auxiliary")] == ["_aux", "_NUL.x", "auxiliary"]


def test_a_range_to_vary_may_leave_out_the_zero_before_its_point():
    assert options.variations(["traffic.speed=.5:1:3"]) == {"traffic.speed": [0.5, 0.75, 1.0]}

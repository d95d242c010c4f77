import subprocess
import sys

import pytest

from drive_risk import __version__, evaluation
from drive_risk.cli import options, questions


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


def test_the_default_seed_is_the_one_of_evaluate():
    assert questions.FINAL_SEED == evaluation.FINAL_SEED


def test_help_and_version(cli):
    assert "benchmark" in cli("").out
    assert cli("--version").out == f"drive-risk {__version__}\n"
    for command in ("train", "evaluate", "scenarios", "replay", "compare", "calibrate", "stress", "verify"):
        assert f"Usage: drive-risk {command}" in cli(f"{command} --help").out


def test_help_and_argument_errors_import_nothing_slow():
    script = """
import sys
from drive_risk.cli import main
assert main(["train", "--help"]) == 0
assert main(["train", "intersection", "--agent", "nobody"]) == main(["train", "x", "--steps", "many"]) == 2
sys.exit(", ".join({"torch", "numba", "pandas", "scipy", "matplotlib"} & set(sys.modules)) or None)
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr

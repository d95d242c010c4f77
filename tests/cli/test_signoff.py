import re
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from drive_risk.cli.options import variations


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.6, 1,1.4", [0.6, 1, 1.4]),
        (".5,1", [0.5, 1]),
        ("0:0.3:4", [0, 0.1, 0.2, 0.3]),
        ("2:4:3", [2, 3, 4]),
        ("o1,o2", ["o1", "o2"]),
        ("[0,5],[0,9]", [[0, 5], [0, 9]]),
        ("true,false", [True, False]),
    ],
)
def test_values_as_people_type_them(text, values):
    assert variations([f"key={text}"]) == {"key": values}


def test_sweep(cli, refused):
    line = "sweep rule-based --scenario highway --vary config.lanes_count=2:4:3 --episodes 40"
    shown = cli(f"{line} --max-collision-rate 60% --out out --paper svg").out
    assert "config.lanes_count 4" in shown and "Certified for at most 60%" in shown
    assert pd.read_csv("out/sweep.csv")["config.lanes_count"].tolist() == [2, 3, 4]
    assert "Where it breaks" in Path("out/report.html").read_text()
    assert Path("out/report-paper/sweep-rule-based.tex").exists()
    refused(f"{line} --out out", "not an empty folder")
    refused(f"{line} --paper pdf", "needs --out")
    refused(f"{line} --vary traffic.speed=1:2", "FIRST:LAST:COUNT")


def test_explain_names_a_command_that_shows_an_escape(cli, refused):
    shown = cli("explain reckless --scenario overtaking --episodes 10 --limit 3 --out out").out
    assert "mistake" in shown and re.search(r"through 3 of \d+ collisions", shown)
    assert len(pd.read_csv("out/collisions.csv")) == 3
    command = re.search("Watch an escape: drive-risk (.*)", shown)[1]
    cli(f"{command} --out both.gif")
    cli(f"{command.removesuffix('--escape')} --out one.gif")
    both, one = Image.open("both.gif"), Image.open("one.gif")
    assert both.height == 2 * one.height and both.n_frames > one.n_frames
    refused("replay cautious --scenario overtaking --escape", "has no collision")


def test_compare_prints_latex(cli):
    assert cli("compare reckless cautious --scenario highway --episodes 9 --latex").out.startswith(
        r"\begin{table}"
    )


def test_the_report_of_train_has_a_short_sweep(cli, no_audit):
    shown = cli("train overtaking --steps 256 --episodes 800 --out run --paper pdf").out
    assert "20 episodes at each of" in shown and "sensing.latency 0.5" in Path("run/report.html").read_text()
    assert Path("run/report-paper/training-collision_rate.pdf").exists()
    assert "already finished" in cli("train overtaking --out run --resume --paper svg").out
    assert Path("run/report-paper-2/training-collision_rate.svg").exists()


def test_stress_without_disturbances_lists_failures_that_replay(cli):
    shown = cli("stress reckless --scenario roundabout --episodes 12 --out found.json --report out").out
    assert "12 plain episodes" in shown and "How rare its crashes are" in Path("out/report.html").read_text()
    assert ": collision (" in cli("replay reckless --failures found.json --failure 2").out

"""No command replaces a file that the caller did not name, unless we wrote it about the same thing."""

import json
import re
from pathlib import Path

import pytest

from drive_risk import evaluate

STRESS = "--scenario intersection-hazards --episodes 4 --training-episodes 0 --threads 1"
RESUME = "train intersection-hazards --out run --resume --episodes 3 --threads 1"
STUDY = """
scenarios = ["intersection"]
seeds = [0]
episodes = 2
baselines = []
[[agents]]
agent = "dqn"
name = "{}"
set = {{ steps = 8, n_envs = 8, eval_episodes = 1 }}
"""


def written(finished):
    return Path(re.search(r"(?m)^(?:Failures|Replay): (.*)", finished.out)[1])


def test_each_stress_test_gets_a_file_of_its_own(cli, run_folder):
    lines = ["rule-based:1.5", "rule-based:1.25", "rule-based:1.5 --seed 5", "run", "run --risk mean/mean"]
    paths = [written(cli(f"stress {line} {STRESS}")) for line in lines]
    assert len(set(paths)) == len(lines)
    assert paths[1] == Path("rule-based-1.25-stress-intersection-hazards.json")
    assert [json.loads(path.read_text())["policy"] for path in paths] == [line.split()[0] for line in lines]


def test_a_replay_replaces_only_the_file_that_is_named(cli, run_folder, short_films):
    mine = run_folder / "replay-3.gif"
    mine.write_text("mine")
    assert written(cli("replay run --seed 3")) == run_folder / "replay-3-2.gif"
    assert mine.read_text() == "mine"
    cli(f"replay run --seed 3 --out {mine}")
    assert mine.read_bytes().startswith(b"GIF")


@pytest.mark.parametrize(
    "name", ["report.html", "report.json", "report.csv", "metrics.json", "episodes.csv", "effort.json"]
)
def test_resuming_leaves_a_user_s_file_alone(cli, run_folder, name):
    (run_folder / name).write_text("mine")
    before = {path: path.read_bytes() for path in run_folder.iterdir()}
    assert name in cli(RESUME, status=2).err
    assert {path: path.read_bytes() for path in before} == before


def test_resuming_leaves_another_evaluation_alone(cli, run_folder):
    evaluate("cautious", "highway", episodes=1).save(run_folder)
    assert "not this run's evaluation" in cli(RESUME, status=2).err


def test_resuming_replaces_the_run_s_own_report_and_no_hidden_file(cli, run_folder, no_audit):
    (run_folder / ".2024.notes.csv").write_text("mine")
    cli(f"{RESUME} --steps 101000")
    cli(f"{RESUME} --episodes 2")
    assert json.loads((run_folder / "metrics.json").read_text())["episodes"] == 2
    assert (run_folder / ".2024.notes.csv").read_text() == "mine"


def test_a_study_does_not_take_the_folder_of_another_with_its_file_name(cli, refused, no_report):
    for name in "ab":
        Path(name).mkdir()
        Path(name, "study.toml").write_text(STUDY.format(name))
    cli("benchmark a/study.toml")
    refused("benchmark b/study.toml", "holds another study")
    assert "1 of them earlier" in cli("benchmark a/study.toml").out
    Path("runs/study/summary.csv").write_text("mine")
    refused("benchmark a/study.toml", "summary.csv would be replaced")

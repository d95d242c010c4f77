import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from drive_risk import Evaluation, evaluate, load
from drive_risk.envs.scenario_files import preset_names
from drive_risk.envs.verify import Agreement


def test_scenarios(cli):
    listed = cli("scenarios").out
    assert all(re.search(rf"^{name} ", listed, re.MULTILINE) for name in preset_names())
    assert json.loads(cli("scenarios intersection-dense").out)["base"] == "intersection-v0"


def test_evaluate_crosses_policies_with_scenarios(cli, run_folder, no_audit):
    name = "[red]<b>=1+1:smile:"
    run_folder.rename(name)
    scenarios = "--scenario intersection --scenario intersection-dense"
    out = cli(
        f"evaluate '{name}' rule-based:2 {scenarios} --episodes 12 --seed 7 --no-baselines --out found"
    ).out
    assert out.count(name) == out.count("rule-based:2") == 2
    assert "cautious" not in out
    saved = [Evaluation.load(folder) for folder in sorted(Path("found").glob("*-on-*"))]
    assert [(result.name, result.scenario.name) for result in saved[2:]] == [
        (name, "intersection-dense"),
        ("rule-based:2", "intersection-dense"),
    ]
    direct = evaluate(load(name), "intersection-dense", episodes=12, seed=7)
    pd.testing.assert_frame_equal(saved[2].episodes, direct.episodes)
    assert "<b>=1+1" not in Path("found/report.html").read_text()


def test_evaluate_takes_the_run_s_scenario_and_another_risk(cli, run_folder):
    own = cli("evaluate run/model.zip --episodes 30").out
    assert "intersection-hazards: 30 episodes" in own and "reckless" in own
    model = load(run_folder)
    model.set_risk("cvar:0.05", "mean")
    speed = evaluate(model, "intersection-hazards", episodes=30).mean_speed.parts()[0]
    averse = cli("evaluate run --episodes 30 --risk CVaR:0.05/mean --no-baselines").out
    speeds = [re.search(r"^run.* (\S+)$", table, re.MULTILINE)[1] for table in (averse, own)]
    assert speeds[0] == speed != speeds[1]


def test_compare(cli, run_folder):
    out = cli("compare reckless cautious --scenario intersection --episodes 40").out
    assert "cautious collides less" in out and "success +" in out
    for seed in "ab":
        shutil.copytree(run_folder, f"several/{seed}")
    shutil.copytree(run_folder, "several/.c")  # as a study that was killed may leave it
    assert "2 against 1 training runs" in cli("compare several reckless --episodes 10").out
    assert "1 against 3 training runs" in cli("compare reckless run,several/a,several/b --episodes 10").out


def test_calibrate(cli, run_folder):
    limit = "--scenario intersection --episodes 100 --max-collision-rate"
    assert "confidence: cautious," in cli(f"calibrate reckless cautious {limit} 10%").out
    assert "No candidate is certified" in cli(f"calibrate reckless {limit} 10%").out
    out = cli(f"calibrate run --risk mean/mean --risk cvar:0.1/mean {limit} 0.9").out
    assert re.search(r"Use it with: --risk (mean|cvar:0.1)/mean", out)
    again = re.search(r"--check-seed \d+", out)[0]
    assert cli(f"calibrate run --risk mean/mean --risk cvar:0.1/mean {limit} 0.9 {again}").out == out


def test_replay_shows_the_worst_episode_unless_given_a_seed(cli, run_folder, short_films):
    worst = Evaluation.load(run_folder).worst(1).iloc[0]
    assert f"Seed {worst['seed']}: {worst['outcome']}" in cli("replay run").out
    assert Image.open(run_folder / f"replay-{worst['seed']}.gif").n_frames > 1


def test_a_failure_that_stress_lists_can_be_replayed(cli, refused):
    options = "--scenario intersection-hazards --episodes 200 --training-episodes 200 --threads 1"
    out = cli(f"stress reckless {options}").out
    stored = json.loads(Path("reckless-stress-intersection-hazards.json").read_text())
    hint = shlex.split(out.split("Watch one: drive-risk ")[1])
    number, failure = next((i, f) for i, f in enumerate(stored["failures"], 1) if any(f["disturbances"]))
    shown = cli(shlex.join([*hint[:-1], str(number), "--out", "crash.gif"])).out
    assert f"Seed {failure['seed']}: collision ({failure['kind']}" in shown
    assert f"after {len(failure['disturbances'])} s" in shown
    refused(shlex.join([*hint[:-1], "99999"]), "no number 99999")


def test_verify(cli, monkeypatch):
    assert "1 of 1 episodes" in cli("verify two-way-v0 --episodes 1").out
    apart = Agreement(
        episodes=40, same_ending=20, same_throughout=20, differing_seeds=(*range(20),), chaotic=False
    )
    monkeypatch.setattr("drive_risk.cli.questions.verify_engine", lambda *_, **__: apart)
    assert "disagree" in cli("verify two-way-v0", status=1).out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("evaluate cautius --scenario intersection", "did you mean 'cautious'"),
        ("evaluate runs/frist", "does not exist"),
        ("evaluate pretrained:nobody", "unknown pretrained agent"),
        ("evaluate cautious", "--scenario"),
        ("evaluate rule-based:1,5 --scenario intersection", "rule-based:1.5"),
        ("evaluate run --scenario overtaking", "but overtaking"),
        ("evaluate run --scenario intersection-v0", "but intersection-v0"),
        ("evaluate run --episodes 1e9", "episodes"),
        ("evaluate run --out run", "not an empty folder"),
        ("evaluate run --risk cvar:0.1", "ALEATORY/EPISTEMIC"),
        ("evaluate run --risk cvar:25/mean", "25"),
        ("evaluate run/metrics.json --scenario intersection", "--trust"),
        ("compare run", "Missing argument"),
        ("compare run cautious --confidence 95", "at most 1"),
        ("calibrate run", "--max-collision-rate"),
        ("calibrate run --max-collision-rate 0.001 --episodes 50", "at least"),
        ("calibrate run cautious --max-collision-rate 0.1 --risk mean/mean", "one Sentinel"),
        ("replay run --out film.avi", "film.avi"),
        ("replay run --out nowhere/film.gif", "a folder that exists"),
        ("replay run --failure 2", "--failures FILE"),
        ("replay run --failures run/metrics.json", "not a list of failures"),
        ("stress run --out run/run.toml", "not a list of failures"),
        ("scenarios nowhere", "unknown scenario"),
    ],
)
def test_bad_input_gives_one_line(refused, run_folder, line, cause):
    refused(line, cause)


def test_verify_refuses_what_no_engine_runs(refused):
    Path("wide.toml").write_text('base = "highway-v0"\n[config]\nlanes_count = 70\n')
    refused("verify wide.toml", "does not support")

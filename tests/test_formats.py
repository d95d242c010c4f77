"""Everything that was stored at format 1 opens whole, and a newer format is refused.

`fixtures/v1` was written by release 0.1.0, and is never regenerated. Its zips were compressed afterwards, and
lost SB3's description of the host. `effort.json` came with a later release.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from stable_baselines3.common.save_util import load_from_zip_file

import drive_risk
from drive_risk import Evaluation, evaluate, load, make_vec_env
from drive_risk.cli import main
from drive_risk.envs.scenario import load_scenario
from drive_risk.errors import InputError
from drive_risk.report import write_report
from drive_risk.runs.effort import read_effort
from drive_risk.runs.models import wrappers
from drive_risk.runs.run_file import read_run

COMPOSITE, STATIC = "sentinel-objective=composite", "sentinel-objective=static"
OURS = {
    COMPOSITE: "Sentinel",
    STATIC: "Sentinel",
    "carl": "CARL",
    "ersbi": "ERSBI",
    "bbi": "BBI",
    "erspg": "ERSPG",
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "fixtures" / "v1", tmp_path / "v1"))


def run_of(setting):
    return Path("study", "road", setting, "seed0")


def check_whole(model, folder):
    """The model has the stored tensors, and drives the stored episodes."""
    loaded = model.get_parameters()
    for module, state in load_from_zip_file(folder / "model.zip", load_data=False)[1].items():
        for name, stored in state.items():
            assert not torch.is_tensor(stored) or torch.equal(loaded[module][name], stored), (module, name)
    again, stored = evaluate(model, "road.toml", episodes=8).episodes, Evaluation.load(folder).episodes
    pd.testing.assert_frame_equal(again[stored.columns], stored, rtol=1e-4)


@pytest.mark.parametrize("setting", [*OURS, "dqn"])
def test_a_run_folder(setting):
    check_whole(load(run_of(setting)), run_of(setting))


@pytest.mark.parametrize("setting", OURS)
def test_a_model_that_sb3_saved(setting):
    env = load(run_of(setting)).get_env()
    model = getattr(drive_risk, OURS[setting]).load(run_of(setting) / "model.zip", env)
    check_whole(model, run_of(setting))
    before = model.num_timesteps
    assert model.learn(16, reset_num_timesteps=False).num_timesteps > before


def test_a_sentinel_weighs_its_actions_as_it_did():
    stored = json.loads(Path("sentinel-risks.json").read_text())
    for model in (load(run_of(COMPOSITE)), drive_risk.Sentinel.load(run_of(COMPOSITE) / "model.zip")):
        found = model.action_risks(np.array(stored["observation"], np.float32))
        np.testing.assert_allclose(found[:4], stored["risks"], atol=1e-5)


def test_the_state_of_the_wrappers():
    with zipfile.ZipFile(run_of("dqn") / "model.zip") as archive:
        stored = json.loads(archive.read("drive_risk.json"))["wrappers"]
    found = {type(wrapper).__name__: wrapper for wrapper in wrappers(load(run_of("dqn")))}
    assert stored.keys() == found.keys() == {"StaticCVaR", "CollisionBudget"}
    for name, wrapper in found.items():
        assert json.loads(json.dumps(wrapper.state_dict())) == stored[name]
        with pytest.raises(InputError, match="format 99"):
            wrapper.load_state_dict(stored[name] | {"version": 99})


def test_a_run_can_be_resumed(monkeypatch):
    monkeypatch.setattr("drive_risk.report.write_report", lambda *_, **__: None)
    assert main(["train", "road", "--out", str(run_of(COMPOSITE)), "--resume", "--steps", "4400"]) == 0
    assert read_run(run_of(COMPOSITE)).resumed_at == [4000]


def test_scenario_files():
    assert load_scenario("road.toml") == read_run(run_of("dqn")).scenario
    assert load_scenario("busy.toml") == Evaluation.load("evaluation").scenario
    assert make_vec_env("busy.toml").reset().shape[:2] == (1, 4)


def test_a_study_folder_is_reported_with_no_run_made_again(monkeypatch, capsys):
    monkeypatch.setattr("drive_risk.experiments.studies.benchmark.audit_steps", lambda _: 0)
    described = run_of(STATIC) / "run.toml"  # as if Sentinel had gained this argument since
    described.write_text(described.read_text().replace("ftrl_lambda = 1.0\n", ""))
    assert main(["benchmark", "study.toml", "--out", "study"]) == 0
    assert "7 finished (7 of them earlier)" in capsys.readouterr().out
    summary = pd.read_csv("study/summary.csv", index_col="setting")
    assert summary.loc["dqn", "collision_rate"] == 5 / 8
    assert summary["cpu_seconds"].isna().all()
    Path("study.toml").write_text(Path("study.toml").read_text().replace("[0]", "[0, 1]"))
    assert main(["benchmark", "study.toml", "--out", "study"]) == 2  # a new seed would have another recipe
    assert "bandwidth 0.01" in capsys.readouterr().err


def test_an_evaluation_and_the_fields_of_a_report():
    result = Evaluation.load("evaluation")
    write_report("again.html", result, audit_steps=0)
    old, new = (json.loads(Path(name).read_text()) for name in ("report.json", "again.json"))
    assert old.keys() <= new.keys() and old["results"][0].keys() <= new["results"][0].keys()
    for key, figure in old["results"][0]["metrics"].items():
        assert new["results"][0]["metrics"][key]["value"] == pytest.approx(figure["value"]), key
    assert {*pd.read_csv("report.csv")} <= {*pd.read_csv("again.csv")}


def test_a_list_of_failures(capsys):
    assert main(["replay", "reckless", "--failures", "failures.json", "--failure", "4"]) == 0
    assert "Seed 1000004: collision (ran into a car" in capsys.readouterr().out


def test_a_record_of_effort():
    assert read_effort(Path()).collisions == 255
    Path("effort.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="format 99"):
        read_effort(Path())


def from_the_future(text):
    for key in ('"format_version": ', '"format_version":', "format_version = ", "format = "):
        text = text.replace(f"{key}1", f"{key}99")
    return text


def rewrite_member(path, member):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, from_the_future(content.decode()) if name == member else content)


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("road.toml", "scenarios road.toml"),
        ("road.toml", "scenarios busy.toml"),
        ("study.toml", "benchmark study.toml --out study"),
        ("study/study.json", "benchmark study.toml --out study"),
        ("study/road/dqn/seed0/run.toml", "evaluate study/road/dqn/seed0"),
        ("study/road/dqn/seed0/metrics.json", "replay study/road/dqn/seed0"),
        ("study/road/dqn/seed0/model.zip", "evaluate study/road/dqn/seed0"),
        ("failures.json", "replay reckless --failures failures.json"),
    ],
)
def test_a_newer_file_is_refused_and_left_alone(file, line, capsys):
    path = Path(file)
    if path.suffix == ".zip":
        rewrite_member(path, "drive_risk.json")
    else:
        path.write_text(from_the_future(path.read_text()))
    before = path.read_bytes()
    assert main(line.split()) == 2
    [said] = capsys.readouterr().err.splitlines()
    assert "format 99" in said and "newer" in said
    assert path.read_bytes() == before


@pytest.mark.parametrize("setting", OURS)
def test_a_newer_model_is_refused(setting):
    rewrite_member(run_of(setting) / "model.zip", "data")
    with pytest.raises(InputError, match="format 99"):
        getattr(drive_risk, OURS[setting]).load(run_of(setting) / "model.zip")

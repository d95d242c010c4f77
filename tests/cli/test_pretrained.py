import zipfile
from pathlib import Path

import pytest

from benchmarks.shipping.pretrained import MAX_BYTES, ship
from drive_risk import evaluate, load
from drive_risk.errors import InputError
from drive_risk.runs.folder import MODEL_FILE, pretrained_names, run_folder
from drive_risk.runs.run_file import read_run, write_run


@pytest.fixture
def shelf(run_folder, tmp_path_factory, monkeypatch):
    """A stand-in for the package's folder, with the agent `tiny`."""
    shelf = tmp_path_factory.mktemp("pretrained").resolve()
    monkeypatch.setattr("drive_risk.runs.folder.PRETRAINED", shelf)
    run = read_run(run_folder)
    write_run(run_folder, run.model_copy(update={"source": "/home/someone/mine.toml"}))
    ship(run_folder, "tiny")
    return shelf


def test_a_shipped_agent_is_smaller_and_tells_nothing_of_its_machine(shelf, run_folder):
    assert sorted(path.name for path in (shelf / "tiny").iterdir()) == ["model.zip", "run.toml"]
    assert (shelf / "tiny/model.zip").stat().st_size < (run_folder / "model.zip").stat().st_size / 2
    assert "someone" not in (shelf / "tiny/run.toml").read_text()
    assert not load("pretrained:tiny").policy.optimizer.state


def test_commands_take_it_and_write_only_in_the_working_folder(shelf, cli, refused):
    before = {path: path.stat().st_mtime_ns for path in shelf.rglob("*")}
    assert "pretrained:tiny" in cli("evaluate pretrained:tiny --episodes 5 --no-baselines").out
    assert "pretrained:tiny" in cli("compare pretrained:tiny run --episodes 5").out
    cli("calibrate pretrained:tiny --max-collision-rate 90% --episodes 5 --risk mean/mean")
    cli("stress pretrained:tiny --episodes 5 --training-episodes 0")
    cli("replay pretrained:tiny --seed 3")
    assert {path.name for path in Path().glob("pretrained-*")} == {
        "pretrained-tiny-stress-intersection-hazards.json",
        "pretrained-tiny-replay-3.gif",
    }
    for out in ("pretrained:tiny", shelf / "tiny"):
        refused(f"train intersection-hazards --resume --steps 1e5 --out {out}", "never written to")
    assert {path: path.stat().st_mtime_ns for path in shelf.rglob("*")} == before


def test_an_unknown_name_lists_those_there_are(shelf):
    for name in ("tine", "../pretrained/tiny", ""):
        with pytest.raises(InputError, match=r"unknown pretrained agent .* there are: tiny"):
            load(f"pretrained:{name}")


@pytest.mark.parametrize("name", pretrained_names())
def test_each_shipped_agent_is_small_plain_and_better_than_the_rule_based_driver(name):
    folder = run_folder(f"pretrained:{name}")
    assert sum(path.stat().st_size for path in folder.iterdir()) < MAX_BYTES
    with zipfile.ZipFile(folder / MODEL_FILE) as archive:
        assert {Path(member).suffix for member in archive.namelist()} == {".pth", ".json"}
    scenario = read_run(folder).scenario
    ours, theirs = (evaluate(p, scenario, episodes=600) for p in (load(f"pretrained:{name}"), "rule-based"))
    # Per success, since in the classic intersection's 13 s the scripted driver mostly waits.
    per_success = [result.collision_rate.value / result.success_rate.value for result in (ours, theirs)]
    if name == "merge":  # where both are flawless
        assert ours.success_rate.value == 1
    else:
        assert per_success[0] < per_success[1]
        assert ours.success_rate.value > theirs.success_rate.value
    if name in ("intersection", "overtaking", "highway"):
        assert ours.collision_rate.value < theirs.collision_rate.value
    assert ours.mean_return.value > theirs.mean_return.value

"""`fixtures/run-v1` is a run folder of format 1, less the zip members that only SB3's own `load` reads."""

import base64
import io
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import pytest
import torch

from drive_risk import Evaluation, Sentinel, evaluate, load
from drive_risk.errors import InputError
from drive_risk.runs import checkpoints
from drive_risk.runs.models import wrappers
from drive_risk.runs.plan import plan
from drive_risk.runs.run_file import read_run
from drive_risk.runs.training import complete


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "fixtures" / "run-v1", tmp_path / "run"))


def put_member(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in (members | {name: content}).items():
            archive.writestr(member, data)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


class Touch:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_format_1_opens_and_drives_as_it_did(folder):
    stored = Evaluation.load(folder).episodes
    again = evaluate(load(folder), read_run(folder).scenario, episodes=len(stored), n_threads=1).episodes
    assert stored["length"].nunique() > 3
    assert (
        (again["mean_speed"] - stored["mean_speed"]).abs() < 1e-3
    ).mean() >= 0.8  # processors round differently


def test_nothing_is_unpickled(folder):
    sign = folder / "unpickled"
    serialized = {":type:": "", ":serialized:": base64.b64encode(pickle.dumps(Touch(sign))).decode()}
    put_member(folder / "model.zip", "data", json.dumps({"policy_class": serialized}))
    load(folder)
    weights = io.BytesIO()
    torch.save(Touch(sign), weights)
    put_member(folder / "model.zip", "policy.pth", weights.getvalue())
    with pytest.raises(InputError, match="more than tensors"):
        load(folder)
    assert not sign.exists()


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_model(folder, share):
    content = (folder / "model.zip").read_bytes()
    (folder / "model.zip").write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="damaged"):
        load(folder)


def test_a_model_with_damaged_bytes_is_refused_or_unharmed(folder):
    content, intact = (folder / "model.zip").read_bytes(), load(folder).policy.state_dict()
    refusals = 0
    for start in range(0, len(content), len(content) // 30):
        (folder / "model.zip").write_bytes(content[:start] + b"\xff" * 8 + content[start + 8 :])
        try:
            found = load(folder).policy.state_dict()
        except InputError:
            refusals += 1
        else:
            assert all(torch.equal(found[name], intact[name]) for name in intact)
    assert refusals > 20


def test_newer_formats(folder):
    with zipfile.ZipFile(folder / "model.zip") as archive:
        described = json.loads(archive.read(checkpoints.MEMBER))
    put_member(folder / "model.zip", checkpoints.MEMBER, json.dumps(described | {"format_version": 2}))
    with pytest.raises(InputError, match=r"model\.zip has format 2, from a newer"):
        load(folder)
    edit(folder / "run.toml", "format_version = 1", "format_version = 2\nnovelty = true")
    with pytest.raises(InputError, match=r"run\.toml has format 2, from a newer"):
        load(folder)


def test_a_recipe_that_was_edited(folder):
    edit(folder / "run.toml", "\nn_members = 2", "\nn_members = 3")
    with pytest.raises(InputError, match="does not fit the recipe"):
        load(folder)


def test_a_model_from_another_scenario(folder, tmp_path):
    other = plan(
        "intersection-dense", overrides=read_run(folder).recipe | {"steps": 1, "eval_episodes": 1}, episodes=1
    )
    complete(tmp_path / "other", other, n_threads=1, report=False)
    shutil.copy(tmp_path / "other" / "model.zip", folder)
    with pytest.raises(InputError, match=r"belongs to another run \(sentinel on intersection-dense\)"):
        load(folder)


@pytest.mark.filterwarnings("ignore:.*out of reach")
def test_what_the_wrappers_learned_is_kept(tmp_path):
    overrides = {"steps": 4096, "static_cvar": 0.5, "collision_budget": 0.01, "learning_starts": 10**6}
    complete(tmp_path, plan("intersection", agent="dqn", overrides=overrides, episodes=1), report=False)
    static, budget = wrappers(load(tmp_path))
    assert budget.penalty > 0 and budget.recent_rate > 0.1  # random driving crashes
    assert static.search.best != 0


def test_a_run_keeps_its_settings_when_a_default_changes(tmp_path, monkeypatch):
    complete(tmp_path, plan("intersection-v0", overrides={"steps": 1, "n_envs": 1}, episodes=1), report=False)
    before = load(tmp_path).ftrl_lambda
    monkeypatch.setitem(Sentinel.__init__.__kwdefaults__, "ftrl_lambda", before + 1)
    assert load(tmp_path).ftrl_lambda == before

"""Copy a run into the package as `pretrained:NAME`, with only what acting needs.

python -m benchmarks.shipping.pretrained runs/study/intersection/sentinel/seed0 intersection
"""

import argparse
import io
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import torch

from drive_risk import evaluate, load
from drive_risk.errors import InputError
from drive_risk.files import slug
from drive_risk.runs import checkpoints
from drive_risk.runs import folder as folders
from drive_risk.runs.folder import MODEL_FILE, run_folder
from drive_risk.runs.models import build
from drive_risk.runs.plan import stored_plan
from drive_risk.runs.run_file import Run, read_run, write_run

MAX_BYTES = 1_000_000
CHECKED_EPISODES = 200


def ship(source: str | Path, name: str) -> Path:
    """Replace the pretrained agent `name`, if the copy is small enough and drives as the run does."""
    if slug(name) != name:
        raise InputError(f"{name!r} cannot name a folder; try {slug(name)!r}")
    folder = run_folder(source)
    run, model = read_run(folder), load(folder, device="cpu")
    portable = {  # these may hold paths
        "source": run.scenario.name,
        "recipe": {key: value for key, value in run.recipe.items() if key != "tensorboard_log"},
        "overrides": {key: value for key, value in run.overrides.items() if key != "tensorboard_log"},
    }
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, name)
        copy.mkdir()
        write_run(copy, run.model_copy(update=portable))
        members = {f"{key}.pth": _tensors(state) for key, state in _lean(model, run).items()}
        members[checkpoints.MEMBER] = checkpoints.read(folder / MODEL_FILE, run).model_dump_json().encode()
        with zipfile.ZipFile(copy / MODEL_FILE, "w") as archive:
            for member, content in members.items():
                archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)  # with no date

        if (size := sum(path.stat().st_size for path in copy.iterdir())) >= MAX_BYTES:
            raise InputError(f"{name} would take {size:,} bytes, and the limit is {MAX_BYTES:,}")
        first, second = (
            evaluate(policy, run.scenario, episodes=CHECKED_EPISODES, n_threads=1).episodes
            for policy in (model, load(copy, device="cpu"))
        )
        if not first.equals(second):
            raise InputError(f"the copy of {source} drives differently from it")
        return shutil.copytree(copy, folders.PRETRAINED / name, dirs_exist_ok=True)


def _lean(model: Any, run: Run) -> dict[str, dict[str, Any]]:
    """Its state, with unused optimisers and a target network that shares the online one's storage."""
    unused = build(stored_plan(run), device="cpu").get_parameters()
    return {
        name: unused[name]
        if "param_groups" in state
        else {key: state.get(key.replace("_target.", "."), value) for key, value in state.items()}
        for name, state in model.get_parameters().items()
    }


def _tensors(state: dict[str, Any]) -> bytes:
    content = io.BytesIO()
    torch.save(state, content)
    return content.getvalue()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("name")
    given = parser.parse_args()
    try:
        shipped = ship(given.run, given.name)
    except InputError as error:
        parser.exit(2, f"{error}\n")
    print(f"{shipped}: {sum(path.stat().st_size for path in shipped.iterdir()):,} bytes")

"""A run's model files: SB3's own zip, with one more member that says where training stood."""

import hashlib
import io
import json
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from stable_baselines3.common.base_class import BaseAlgorithm

from drive_risk.errors import InputError
from drive_risk.files import check_format, replacing, validated
from drive_risk.runs.folder import LAST_FILE, MODEL_FILE, run_folder
from drive_risk.runs.models import build, wrappers
from drive_risk.runs.plan import stored_plan
from drive_risk.runs.run_file import Run, read_run

FORMAT_VERSION = 1
MEMBER = "drive_risk.json"


class Checkpoint(BaseModel):
    """What SB3's state dicts leave out."""

    format_version: int = FORMAT_VERSION
    agent: str
    scenario: str
    config_digest: str
    steps: int
    wrappers: dict[str, Any]  # the learned state of each, by class name
    history: list[dict[str, Any]]  # of `SafetyEvalCallback`


def save(path: Path, model: BaseAlgorithm, run: Run, history: list[dict[str, Any]]) -> None:
    """Replace `path` in one step, so that it always holds a whole model."""
    states = {name: wrapper.state_dict() for name, wrapper in _learning_wrappers(model).items()}
    checkpoint = Checkpoint(
        agent=run.agent,
        scenario=run.scenario.name,
        config_digest=_digest(run),
        steps=model.num_timesteps,
        wrappers=states,
        history=history,
    )
    content = io.BytesIO()
    model.save(content)
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr(MEMBER, json.dumps(checkpoint.model_dump()))
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def read(path: Path, run: Run) -> Checkpoint:
    """Read a model file's description, and check that the file belongs to `run`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:  # torch reads members in pieces, which skips their checksums
                raise zipfile.BadZipFile
            content = json.loads(archive.read(MEMBER))
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing; if training was stopped, continue it with --resume") from error
    except KeyError as error:
        raise InputError(f"{path} was not written by drive-risk train") from error
    except (EOFError, OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged") from error
    check_format(path, content, FORMAT_VERSION)
    found = validated(Checkpoint, content, f"{path} is damaged: ")
    if (found.agent, found.scenario, found.config_digest) != (run.agent, run.scenario.name, _digest(run)):
        raise InputError(
            f"{path} belongs to another run ({found.agent} on {found.scenario}): it does not match the "
            f"{run.agent} agent and the {run.scenario.name} scenario in the run.toml beside it"
        )
    return found


def restore(path: Path, model: BaseAlgorithm, checkpoint: Checkpoint) -> None:
    """Put a file's weights, step count and wrapper states into a model that `build` made."""
    try:
        model.set_parameters(str(path), device=model.device)
        for name, wrapper in _learning_wrappers(model).items():
            wrapper.load_state_dict(checkpoint.wrappers[name])
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} holds more than tensors, so it is not opened") from error
    except InputError:
        raise
    except (EOFError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or does not fit the recipe in the run.toml beside it"
        ) from error
    model.num_timesteps = checkpoint.steps


def latest(folder: Path, run: Run) -> tuple[Path, Checkpoint] | None:
    """The file that got furthest. It is `model.zip` if training stopped just after a new best was kept."""
    found = [
        (folder / name, read(folder / name, run))
        for name in (LAST_FILE, MODEL_FILE)
        if (folder / name).exists()
    ]
    return max(found, key=lambda pair: (pair[1].steps, len(pair[1].history)), default=None)


def load(path: str | Path, *, device: str = "auto", trust: bool = False) -> BaseAlgorithm:
    """Rebuild the best agent of a run folder or of `"pretrained:NAME"`. Nothing is unpickled.

    The agent comes on a new env, wrapped as in training. A run whose scenario names a module outside
    highway-env and this package, such as a vehicle class of its author's, is opened only with `trust`.
    """
    folder = run_folder(path)
    run = read_run(folder, trust)
    checkpoint = read(folder / MODEL_FILE, run)
    model = build(stored_plan(run), device=device)
    restore(folder / MODEL_FILE, model, checkpoint)
    return model


def _learning_wrappers(model: BaseAlgorithm) -> dict[str, Any]:
    # Looked up on the class, since a wrapper forwards unknown attributes to the env inside it.
    return {
        type(wrapper).__name__: wrapper for wrapper in wrappers(model) if hasattr(type(wrapper), "state_dict")
    }


def _digest(run: Run) -> str:
    """Tells apart scenarios of one name, by the two fields whose form no release changes."""
    text = json.dumps([run.scenario.base, run.scenario.config], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]

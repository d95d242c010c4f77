"""A guardian: a network that tells each action's chance of a crash, and how much progress it promises."""

import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BaseModel, Field
from torch import Tensor, nn

from drive_risk.agents.encoders import VehicleEncoder
from drive_risk.agents.sentinel.network import EnsembleNetwork
from drive_risk.agents.sentinel.rule import Returns, RiskRule
from drive_risk.envs.imports import check_trust
from drive_risk.envs.scenario import Scenario
from drive_risk.envs.view import FEATURES
from drive_risk.errors import InputError
from drive_risk.files import check_format, replacing, validated
from drive_risk.risk import Mean
from drive_risk.sim.course import Course

FORMAT_VERSION = 1
SUFFIX = ".guardian"


class Design(BaseModel):
    """All of a guardian but its weights."""

    scenario: Scenario  # that it trained on, and in which it imagines
    course: Course
    price: float = Field(gt=0)  # of a crash, in units of return and on top of what the return charges
    margin: float = Field(gt=0)  # the chance of a crash that an action may add to that of the guardian's own
    encoder: dict[str, Any]  # arguments of `VehicleEncoder`
    net_arch: list[int]
    shared_layers: int
    n_members: int
    n_atoms: int


class Outlook(NamedTuple):
    """What follows an action if the guardian drives from then on."""

    risk: Tensor  # [rows, actions, members]: the chance of a crash
    value: Tensor  # [rows, actions]: the expected return

    @classmethod
    def of(cls, returns: Returns) -> Self:
        """Only a crash makes a return negative, and a return of 0 may spill onto the next atom below."""
        atoms = returns.atoms
        crashed = (atoms < 0.99 * (atoms[0] - atoms[1])).to(atoms.dtype)
        return cls(returns.probs @ crashed, (returns.probs @ atoms).mean(-1))


class Guardian:
    """Sentinel's ensemble, on a preset's view of the traffic."""

    def __init__(self, design: Design, weights: dict[str, Tensor]) -> None:
        self.design, self.weights = design, weights
        space = spaces.Box(-np.inf, np.inf, (1 + design.scenario.observation.cars, len(FEATURES) + 1))
        with torch.random.fork_rng([]):  # the first weights must not move a learner's stream
            encoder = VehicleEncoder(space, **design.encoder)
            self._network = EnsembleNetwork(
                space,
                spaces.Discrete(len(design.course.actions)),
                encoder,
                encoder.features_dim,
                **design.model_dump(include={"net_arch", "shared_layers", "n_members", "n_atoms"}),
                activation_fn=nn.SiLU,
                normalize_images=False,
                static=False,
                rule=RiskRule(Mean(), Mean(), 0),
            )
        self._network.load_state_dict(weights)

    @torch.inference_mode()
    def outlook(self, views: np.ndarray) -> Outlook:
        return Outlook.of(self._network.distributions(torch.from_numpy(views)))

    def save(self, path: Path) -> None:
        content = {"format_version": FORMAT_VERSION, "design": self.design.model_dump(mode="json")}
        with replacing(path) as scratch, scratch.open("wb") as file:
            torch.save(content | {"weights": self.weights}, file)

    @classmethod
    def load(cls, path: Path, trust: bool = False) -> Self:
        """Nothing is unpickled. One that trained on somebody's own class needs `trust`."""
        design, weights = read_guardian(path)
        check_trust(path, design.scenario, trust)
        try:
            return cls(design, weights)
        except (RuntimeError, TypeError) as error:
            raise InputError(f"{path} is damaged: its weights do not fit its network") from error


def read_guardian(path: Path) -> tuple[Design, dict[str, Tensor]]:
    try:
        with path.open("rb") as file:
            zipfile.ZipFile(file)  # or torch reads any file as a pickle of its old format
            file.seek(0)
            content = torch.load(file, "cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (EOFError, RuntimeError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is no guardian from `drive-risk shield`") from error
    check_format(path, content, FORMAT_VERSION)
    return validated(Design, content.get("design"), f"{path} is damaged: "), content.get("weights")

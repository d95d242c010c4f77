"""A shield's settings, and the judge that they come to in each env."""

import os
from copy import copy
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from drive_risk.envs.sighting import Setting, Sighting
from drive_risk.errors import InputError
from drive_risk.limits import check_setting
from drive_risk.shield.catalogue import guardian_for
from drive_risk.shield.guardian import Guardian
from drive_risk.shield.judge import Judge

GuardianLike = Guardian | str | os.PathLike[str] | None


class ShieldGuard:
    """It keeps nothing from one decision to the next, so any number of envs can share one."""

    caution: float
    guardian: Guardian | None

    def __init__(self, caution: float, guardian: GuardianLike, trust: bool) -> None:
        if not isinstance(caution, Real):
            raise InputError(f"caution must be a number, such as 0.3, 1 or 3, not {caution!r}")
        check_setting("caution", float(caution))
        if isinstance(guardian, str | os.PathLike):
            guardian = Guardian.load(Path(guardian).expanduser(), trust)
        elif not isinstance(guardian, Guardian | None):
            raise InputError(
                f"a guardian is a file from `drive-risk shield`, not a {type(guardian).__name__}"
            )
        self.caution, self.guardian = float(caution), guardian
        self._judges: dict[Setting, Judge] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_judges": {}}

    def at(self, caution: float) -> ShieldGuard:
        twin = copy(self)
        twin.caution = caution
        return twin

    def fit(self, setting: Setting) -> Judge:
        """Raises an `InputError` if no guardian fits."""
        if setting not in self._judges:
            self._judges[setting] = Judge(guardian_for(setting, self.guardian), setting.sight, self.caution)
        return self._judges[setting]

    def decide(self, sighting: Sighting, actions: np.ndarray) -> np.ndarray:
        return self.fit(sighting.setting).decide(sighting, actions)

    def allowed(self, sighting: Sighting) -> np.ndarray:
        return self.fit(sighting.setting).allowed(sighting)

"""The shield's rule: keep an action unless it is clearly riskier than the guardian's own."""

import numpy as np
import torch

from drive_risk.envs.sighting import Sighting
from drive_risk.envs.task import PresetTask
from drive_risk.risk import CVaR
from drive_risk.shield.foresight import Foresight
from drive_risk.shield.guardian import Guardian
from drive_risk.sim.backends import choose_backend

IDLE_SHARE = 0.25  # of the margin, for an action that also gives up progress
OVER_WORLDS = CVaR(0.5)
EVIDENT = 0.5  # below this, so few worlds tell less than the guardian does
LEAST_TIME_LEFT = 0.5  # that the guardian is told of, so that it never counts on the episode's end


def best_actions(risks: np.ndarray, values: np.ndarray, price: float) -> np.ndarray:
    """The guardian's own: `[rows, actions]` -> `[rows]`."""
    return (values - price * risks).argmax(1)


def passing(risks: np.ndarray, values: np.ndarray, price: float, margin: float) -> np.ndarray:
    """Which actions add at most `margin` to the risk of the guardian's own, `[rows, actions]`.

    Lost value counts against the margin at the `price` of risk, so dithering cannot pile up many small risks.
    """
    own = best_actions(risks, values, price)[:, None]
    extra, gain = (table - np.take_along_axis(table, own, 1) for table in (risks, values))
    return extra <= np.clip(margin + gain / price, IDLE_SHARE * margin, margin)


class Judge:
    """A guardian with its look-ahead, for egos that see as far as `sight`."""

    def __init__(self, guardian: Guardian, sight: float, caution: float) -> None:
        design, scenario = guardian.design, guardian.design.scenario
        if short := sight < scenario.observation.sight:
            seen = scenario.observation.model_copy(update={"sight": sight})
            scenario = scenario.model_copy(update={"observation": seen})
        self._guardian, self._margin, self._price = guardian, design.margin / caution, design.price * caution
        blueprint = scenario.blueprint()
        self._task = PresetTask(scenario, blueprint)
        imagines = choose_backend(blueprint, "auto") == "compiled"
        self._foresight = Foresight(scenario, short, self._drive) if imagines else None

    def decide(self, sighting: Sighting, actions: np.ndarray) -> np.ndarray:
        """As `allowed` would have it, but looks ahead only for the actions on which the answer depends."""
        risks, values = self._outlook(self._task.observe(sighting.state, sighting.slots, None))
        rows, tried = np.arange(len(actions)), np.zeros(risks.shape, bool)
        while True:
            own = best_actions(risks, values, self._price)
            applied = np.where(passing(risks, values, self._price, self._margin)[rows, actions], actions, own)
            due = np.zeros_like(tried)
            due[rows, applied] = True
            due[rows, own] |= risks[rows, applied] > IDLE_SHARE * self._margin
            if not self._look_ahead(sighting, due & ~tried, risks):
                return applied
            tried |= due

    def allowed(self, sighting: Sighting) -> np.ndarray:
        risks, values = self._outlook(self._task.observe(sighting.state, sighting.slots, None))
        self._look_ahead(sighting, np.ones(risks.shape, bool), risks)
        return passing(risks, values, self._price, self._margin)

    def _look_ahead(self, sighting: Sighting, due: np.ndarray, risks: np.ndarray) -> bool:
        """Raise the `risks` of those `due` actions that evidently crash. Returns whether there were any."""
        rows, actions = due.nonzero()
        if self._foresight is None or not len(rows):
            return False
        worlds = self._foresight.risks(sighting.state, sighting.slots[rows], actions)
        if not worlds.any():
            return False
        found = -OVER_WORLDS(-torch.from_numpy(worlds)).numpy()
        worse = found > np.maximum(risks[rows, actions], EVIDENT)
        risks[rows[worse], actions[worse]] = found[worse]
        return bool(worse.any())

    def _outlook(self, views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        views[..., -1] = views[..., 0] * np.maximum(views[:, :1, -1], LEAST_TIME_LEFT)
        risks, values = self._guardian.outlook(views)
        return risks.mean(-1).numpy(), values.numpy()

    def _drive(self, views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        risks, values = self._outlook(views)
        own = best_actions(risks, values, self._price)
        return own, risks[np.arange(len(own)), own]

"""Look-ahead: try an action in imagined worlds, which catches a guardian that is sure and wrong."""

from collections.abc import Callable

import numpy as np

from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.limits import TRAFFIC_LIMITS
from drive_risk.sim.state import State

WORLDS = 8
DOUBT = 0.2
STEPS = 3
IDLE = 1  # in every set of meta-actions
# Views -> an action for each, and the chance of a crash after it.
Driver = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Foresight:
    """Imagines on the engine, with the drivers of the guardian's own `scenario` and none of the real env's.

    Without `unseen`, no cars are made up beyond the sight, from where none would arrive in time.
    """

    def __init__(self, scenario: Scenario, unseen: bool, guardian: Driver) -> None:
        calm = {name: type(getattr(scenario, name))() for name in ("traffic", "sensing", "disturbances")}
        emptying = {} if unseen else scenario.blueprint().road.emptying
        self._model = Batch(load_scenario(scenario.model_copy(update=calm), emptying), 1, n_threads=1)
        self._model.reset(seeds=[0])
        self._guardian = guardian

    def risks(self, seen: State, slots: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The chance of a crash after each slot's action, `[slots, WORLDS]`. A slot may come many times.

        The guardian takes the wheel after the action. That is costly, so two cheap trials in the first world
        come first: where the ego gets by with its hands off, or with the guardian, the chance is 0.
        """
        staged, risks = self._model.staged(seen, slots), np.zeros((len(slots), WORLDS))
        doubtful = np.arange(len(slots))
        for driver in (_hands_off, self._guardian):
            doubtful = doubtful[self._play(staged, doubtful, actions[doubtful], 1, driver)[:, 0] > DOUBT]
            if not len(doubtful):
                return risks
        risks[doubtful] = self._play(staged, doubtful, actions[doubtful], WORLDS, self._guardian)
        return risks

    def _play(
        self, staged: Batch, slots: np.ndarray, actions: np.ndarray, count: int, driver: Driver
    ) -> np.ndarray:
        """`[slots, count]`. The draws follow from the step count alone, so all actions meet the same luck."""
        sources, steps = np.repeat(slots, count), staged.state.slots["steps"][slots]
        seeds = (steps[:, None] * WORLDS + np.arange(count)).ravel()
        speeds = staged.traffic["speed"][sources].clip(*TRAFFIC_LIMITS["speed"])
        worlds = staged.imagine(sources, seeds, {"speed": speeds})
        worlds.state.slots["steps"] = np.minimum(steps, worlds.step_limit // 2).repeat(count)
        risks, running, actions = np.zeros(worlds.n), np.arange(worlds.n), actions.repeat(count)
        for _ in range(STEPS):
            step = worlds.step(actions, running)
            risks[running] = step.facts["contact"] > 0
            going = ~step.terminated & (step.facts["contact"] == 0)
            running = running[going]
            if not len(running):
                break
            actions, risks[running] = driver(step.obs[going])
        return risks.reshape(-1, count)


def _hands_off(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.full(len(views), IDLE), np.zeros(len(views))

"""Which episodes an evaluation plays, and the baselines that play them too."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from drive_risk.envs.baselines import BASELINES, make_baseline
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.evaluation import Evaluation, Sweep, evaluate
from drive_risk.evaluation.variations import survey_points
from drive_risk.limits import FINAL_SEED
from drive_risk.runs.recipes import SIZES
from drive_risk.sim.backends import choose_backend

MAX_AUDIT_STEPS = 400
BRIEF_SHARE = 5
SWEPT_SHARE = 40  # each point of a report's sweep gets a fortieth of the evaluation's episodes, ...
LEAST_SWEPT = 20  # ... if that is at least this many


@dataclass(frozen=True)
class Conditions:
    """The keyword arguments of `evaluate`. The number of `episodes` suits the backend unless it is given."""

    episodes: Any = None
    seed: int = FINAL_SEED
    backend: Any = "auto"
    n_threads: int | None = None
    progress_bar: bool = False

    def on(self, scenario: Scenario) -> Conditions:
        """These conditions, with the backend and the number of episodes that they come to on `scenario`."""
        backend = choose_backend(scenario.blueprint(), self.backend)
        return replace(self, backend=backend, episodes=self.episodes or SIZES[backend].episodes)

    def brief(self, scenario: Scenario) -> Conditions:
        """For one of many evaluations: unless `episodes` is given, a fifth of the usual number."""
        return replace(self, episodes=self.episodes or self.on(scenario).episodes // BRIEF_SHARE)

    def evaluate(self, policy: Any, scenario: Scenario, name: str) -> Evaluation:
        return evaluate(policy, scenario, name=name, **vars(self if self.episodes else self.on(scenario)))

    def short_sweeps(self, policy: Any, scenario: Scenario, name: str) -> list[Sweep]:
        """The harshest value of each key that `sweep` tries by default; none where it is slow or vague."""
        few = replace(self, episodes=self.episodes // SWEPT_SHARE, progress_bar=False)
        if few.backend != "compiled" or few.episodes < LEAST_SWEPT:
            return []
        points = survey_points(scenario, harshest_only=True)
        results = [few.evaluate(policy, point.scenario, name) for point in points]
        return [Sweep(scenario, [point.changes for point in points], results)]

    def baseline_results(self, scenario: Scenario, names: list[str] | None = None) -> list[Evaluation]:
        """The evaluations of the named baselines, or else of all that can drive in `scenario`."""
        return [
            self.evaluate(name, scenario, name)
            for name in (baselines_of(scenario) if names is None else names)
        ]


def audit_steps(episodes: int) -> int:
    """How many steps a report replays on highway-env: a small evaluation is not held up by a long audit."""
    return min(episodes, MAX_AUDIT_STEPS)


def baselines_of(scenario: Scenario) -> list[str]:
    """The names of the baselines that can drive in `scenario`."""
    names = []
    with closing(Batch(scenario, 1, n_threads=1)) as batch:
        for name in BASELINES:
            with suppress(InputError):
                make_baseline(name, batch)
                names.append(name)
    return names

"""Which episodes an evaluation plays, and the baselines that play them too."""

from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from drive_risk.envs.scenario import Scenario
from drive_risk.errors import InputError
from drive_risk.limits import FINAL_SEED, MAX_SEED, MAX_THREADS, check_count
from drive_risk.runs.plan import backend_for, check_episodes, episodes_for

if TYPE_CHECKING:
    from drive_risk.evaluation import Evaluation

MAX_AUDIT_STEPS = 400


@dataclass(frozen=True)
class Conditions:
    """Which episodes to play, and how. The number of `episodes` suits the backend unless it is given."""

    episodes: int | None = None
    seed: int = FINAL_SEED
    backend: str = "auto"
    n_threads: int | None = None
    progress_bar: bool = False

    def __post_init__(self) -> None:
        check_episodes(self.episodes)
        check_count("seed", self.seed, 0, MAX_SEED)
        if self.n_threads is not None:
            check_count("threads", self.n_threads, 1, MAX_THREADS)

    def options(self, scenario: Scenario) -> dict[str, Any]:
        """The keyword arguments of `evaluate`."""
        return vars(self) | {"episodes": episodes_for(backend_for(scenario, self.backend), self.episodes)}

    def evaluate(self, policy: Any, scenario: Scenario, name: str) -> "Evaluation":
        from drive_risk.evaluation import evaluate

        return evaluate(policy, scenario, name=name, **self.options(scenario))


def baselines_of(scenario: Scenario) -> list[str]:
    """The names of the baselines that can drive in `scenario`."""
    from drive_risk.envs.baselines import BASELINES, make_baseline
    from drive_risk.envs.batch import Batch

    names = []
    with closing(Batch(scenario, 1, n_threads=1)) as batch:
        for name in BASELINES:
            with suppress(InputError):
                make_baseline(name, batch)
                names.append(name)
    return names


def baseline_results(scenario: Scenario, conditions: Conditions) -> list["Evaluation"]:
    return [conditions.evaluate(name, scenario, name) for name in baselines_of(scenario)]


def audit_steps(episodes: int) -> int:
    """How many steps a report replays on highway-env: a small evaluation is not held up by a long audit."""
    return min(episodes, MAX_AUDIT_STEPS)

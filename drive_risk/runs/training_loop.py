"""Train a run's model, keeping the folder ready for an interruption at any moment."""

import logging
import signal
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from drive_risk.callbacks import SafetyEvalCallback
from drive_risk.runs import checkpoints
from drive_risk.runs.effort import Effort
from drive_risk.runs.folder import LAST_FILE, MODEL_FILE
from drive_risk.runs.models import build, wrappers
from drive_risk.runs.plan import Plan
from drive_risk.runs.recipes import SIZES
from drive_risk.wrappers.collision_budget import CollisionBudget
from drive_risk.wrappers.parking import Parked

TRAINING_SEED = 10**9  # far above the seeds that choose checkpoints, which are above those that are reported
SEEDS_PER_RUN = 10**6
SEEDS_PER_START = 4_096
SAVE_INTERVAL = 10.0  # s, the most training that a kill can lose
SCORED_CHECKPOINTS = 20
STEPS_PER_EVAL_EPISODE = 100  # keeps the scoring of a short run short
REFILL_STEPS = 50_000
NEVER = sys.maxsize  # as a `log_interval`: the logs are written when a checkpoint is scored


def new_model(plan: Plan, device: str, n_threads: int | None) -> BaseAlgorithm:
    """The run's untrained model. Each run, and each resumption of it, has episodes of its own."""
    run, stride = plan.run, max(SEEDS_PER_START, plan.recipe.n_envs)
    model = build(plan, seed=run.seed, device=device, backend=run.backend, n_threads=n_threads)
    if n_threads is not None:
        torch.set_num_threads(n_threads)
    assert model.env is not None
    start = stride * len(run.resumed_at) % (SEEDS_PER_RUN - stride)
    model.env.seed(TRAINING_SEED + SEEDS_PER_RUN * run.seed + start)  # in place of the model's seed
    return model


def learn(
    folder: Path,
    plan: Plan,
    model: BaseAlgorithm,
    history: list[dict[str, Any]],
    n_threads: int | None,
    progress_bar: bool,
) -> tuple[list[dict[str, Any]], Effort]:
    """Train to the recipe's steps. Return all checkpoints' scores, `history` first, and this call's effort.

    `model.zip` holds the best checkpoint so far, or the latest until one is scored; `last.zip` the latest.
    SIGINT and SIGTERM end training at the next step, with a `KeyboardInterrupt` once all is saved.
    """
    started, first_step = time.process_time(), model.num_timesteps
    run, recipe, sizes = plan.run, plan.recipe, SIZES[plan.run.backend]

    def save(name: str) -> bool:
        checkpoints.save(folder / name, model, run, judge.history)
        return True

    def save_latest() -> None:
        save(LAST_FILE if judge.history else MODEL_FILE)

    affordable = 10 + recipe.steps // STEPS_PER_EVAL_EPISODE
    judge = SafetyEvalCallback(
        run.scenario,
        eval_freq=recipe.eval_freq or max(recipe.steps // SCORED_CHECKPOINTS, sizes.eval_freq),
        episodes=recipe.eval_episodes or min(affordable, sizes.eval_episodes),
        callback_on_new_best=ConvertCallback(lambda *_: save(MODEL_FILE)),
        backend=run.backend,
        n_threads=n_threads,
        **recipe.model_dump(include={"collision_weight", "min_success", "min_speed"}, exclude_none=True),
    )
    judge.load_state_dict({"history": history})
    if not history:
        save_latest()
    remaining = max(recipe.steps - model.num_timesteps, 0)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[scores]}"))
    bar = Progress(*columns, console=Console(stderr=True), disable=not progress_bar)
    with _deferred_signals() as stop, bar, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sentinel ended", Parked)  # the judge tells of it
        watch = _Watch(judge, save_latest, stop, bar, run.agent, recipe.steps)
        callbacks = [judge, watch]
        if model.num_timesteps and isinstance(model, OffPolicyAlgorithm):
            callbacks.insert(0, _Refill(model, min(REFILL_STEPS, model.num_timesteps, remaining // 4)))
        try:
            model.learn(remaining, callbacks, NEVER, reset_num_timesteps=model.num_timesteps == 0)
        except BaseException:
            if not stop.is_set():
                raise
        save_latest()
        if stop.is_set():
            raise KeyboardInterrupt
    return judge.history, Effort(
        steps=model.num_timesteps - first_step,
        cpu_seconds=round(time.process_time() - started, 2),
        episodes=watch.outcomes.total(),
        collisions=watch.outcomes["collision"],
    )


def notes(model: BaseAlgorithm, history: list[dict[str, Any]]) -> list[str]:
    """What a user should know about a training that has just ended."""
    kept = max(point["timesteps"] for point in history if point["best"])
    lines = [f"Kept the checkpoint at {kept:,} of {model.num_timesteps:,} steps."]
    budgets = [wrapper for wrapper in wrappers(model) if isinstance(wrapper, CollisionBudget)]
    return lines + [f"{budget.summary()}." for budget in budgets]


class _Watch(BaseCallback):
    """Counts how episodes end, moves the progress bar, saves now and then, and stops when told to."""

    def __init__(
        self,
        judge: SafetyEvalCallback,
        save: Callable[[], None],
        stop: threading.Event,
        bar: Progress,
        name: str,
        steps: int,
    ) -> None:
        super().__init__()
        self._judge, self._save, self._stop, self._bar, self._steps = judge, save, stop, bar, steps
        self._task = bar.add_task(name, total=steps, scores="")
        self._saved_at, self._shown = time.monotonic(), len(judge.history)
        self.outcomes: Counter[str] = Counter()

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        self.outcomes.update(infos[slot]["outcome"] for slot in self.locals["dones"].nonzero()[0])
        if self._stop.is_set():
            raise KeyboardInterrupt  # returning False would have the model scored first
        if time.monotonic() - self._saved_at > SAVE_INTERVAL:
            self._save()
            self._saved_at = time.monotonic()
        self._show()
        return True

    def _on_training_end(self) -> None:
        self._show()

    def _show(self) -> None:
        self._bar.update(self._task, completed=min(self.model.num_timesteps, self._steps))
        if len(self._judge.history) > self._shown:
            self._shown, point = len(self._judge.history), self._judge.history[-1]
            collisions, success = point["collision_rate"]["value"], point["success_rate"]["value"]
            scores = f"collisions {collisions:.1%}, success {success:.0%}"
            if offroad := point.get("offroad_rate", {}).get("value"):
                scores += f", off-road {offroad:.1%}"
            self._bar.update(self._task, scores=scores)
            logging.getLogger("drive_risk").info(f"{point['timesteps']:,} of {self._steps:,} steps: {scores}")


class _Refill(BaseCallback):
    """Holds back a resumed model's updates for `steps`, or it would overfit its emptied replay buffer."""

    def __init__(self, model: OffPolicyAlgorithm, steps: int) -> None:
        super().__init__()
        self._learner, self._until = model, model.num_timesteps + steps
        self._gradient_steps = model.gradient_steps

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        if self.num_timesteps < self._until:
            self._learner.gradient_steps = 0

    def _on_rollout_start(self) -> None:
        self._learner.gradient_steps = self._gradient_steps  # before anything can save the model


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    """Turn a first SIGINT or SIGTERM into an event, so that no update is cut in half. A second raises."""
    stop = threading.Event()

    def note(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

"""Measure safety while a model trains, and keep its best checkpoint."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, EventCallback
from stable_baselines3.common.vec_env import VecEnv

from drive_risk.envs.scenario import is_scenario, load_scenario
from drive_risk.errors import InputError
from drive_risk.evaluation import CHOICE_SEED, Evaluation, evaluate
from drive_risk.evaluation.stage import EnvLike
from drive_risk.evaluation.storage import plain
from drive_risk.evaluation.vec_slots import envs_of, unstack
from drive_risk.files import replacing
from drive_risk.limits import MAX_EPISODES, MAX_SEED, check_count, check_fraction
from drive_risk.wrappers.parking import REMEDY, Parked, crawling_speed, parking

LOGGED = (
    "collision_rate",
    "offroad_rate",
    "success_rate",
    "timeout_rate",
    "mean_return",
    "mean_speed",
    "mean_cost",
)
LOGGED_TAIL = 0.05


class SafetyEvalCallback(EventCallback):
    """Evaluate the model on fixed seeds every `eval_freq` transitions, and when training ends.

    The figures are logged under `safety/` and kept in `history`, a list of plain dicts: `timesteps`, `score`,
    `best` (whether it beat all before it), and each metric as `value`, `low` and `high`. Where most episodes
    timed out or kept to the lowest speed, `parked` says so; if that holds of the last checkpoint or of the
    best, training ends with a `Parked` warning.

    A checkpoint scores `success - collision_weight * (collisions + off-road)`. Only episodes with a mean
    speed of `min_speed` (m/s) or more count as successes, and a checkpoint with less than `min_success` of
    them ranks below every one that has it. So a parked car never beats one that drives.
    In an env that tells no success, the score is the mean return.

    `scenario` is anything that `evaluate` takes, but for the training env itself.

    On a new best score, `best_model.zip` (and `vecnormalize.pkl`, if the env has such statistics) is written
    into the folder `best_model_save_path`, if given, and `callback_on_new_best` is called, as in SB3.
    """

    def __init__(
        self,
        scenario: EnvLike,
        *,
        eval_freq: int = 50_000,
        episodes: int = 1000,
        seed: int = CHOICE_SEED,
        collision_weight: float = 10.0,
        min_success: float = 0.5,
        min_speed: float = 1.0,
        best_model_save_path: str | Path | None = None,
        callback_on_new_best: BaseCallback | None = None,
        config: Mapping[str, Any] | None = None,
        backend: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(callback_on_new_best, verbose)
        check_count("eval_freq", eval_freq)
        check_count("episodes", episodes, 1, MAX_EPISODES)
        check_count("seed", seed, 0, MAX_SEED)
        check_fraction("min_success", min_success, allow_one=True)
        if not (0 <= collision_weight < math.inf and 0 <= min_speed < math.inf):
            raise InputError("collision_weight and min_speed must be finite and at least 0")
        named = is_scenario(scenario)
        self.scenario = load_scenario(scenario, config) if named else scenario  # type: ignore[arg-type]
        self.eval_freq = eval_freq
        self.collision_weight, self.min_success, self.min_speed = collision_weight, min_success, min_speed
        self.best_model_save_path = None if best_model_save_path is None else Path(best_model_save_path)
        self.history: list[dict[str, Any]] = []
        self._episodes = episodes
        self._options: dict[str, Any] = {"seed": seed, "backend": backend, "n_threads": n_threads}
        self._options["config"] = None if named else config  # which `evaluate` refuses for an env
        self._due = eval_freq

    @property
    def best_score(self) -> float:
        """The highest score so far, or -inf."""
        return max((point["score"] for point in self.history), default=-math.inf)

    def score(self, result: Evaluation) -> float:
        """Rate an evaluation by this callback's criterion; higher is better."""
        if not result.has("success_rate"):
            return result.mean_return.value
        crawling = result.episodes["mean_speed"].to_numpy() < self.min_speed
        success = float(np.mean(result.ended("success") & ~crawling))
        if success < self.min_success:
            return success - 1 - self.collision_weight
        return success - self.collision_weight * float(np.mean(result.accidents))

    def measure(self) -> bool:
        """Evaluate the model now. Returns False if `callback_on_new_best` asks to stop training."""
        result = evaluate(self.model, self.scenario, episodes=self._episodes, **self._options)
        score, timesteps = self.score(result), self.model.num_timesteps
        best = score > self.best_score
        figures = {key: getattr(result, key) for key in LOGGED if result.has(key)}
        figures[f"cvar_{LOGGED_TAIL}"] = result.cvar(LOGGED_TAIL)
        point: dict[str, Any] = {"timesteps": timesteps, "score": score, "best": best}
        if how := _parking(result):
            point["parked"] = how
        self.history.append(point | {key: plain(estimate) for key, estimate in figures.items()})

        for key, estimate in figures.items():
            self.logger.record(f"safety/{key}", estimate.value)
        if result.has("collision_rate"):
            self.logger.record("safety/collision_rate_high", result.collision_rate.high)
        self.logger.record("safety/score", score)
        self.logger.record("time/total_timesteps", timesteps, exclude="tensorboard")
        self.logger.dump(timesteps)
        if self.verbose:
            print(f"{timesteps:,} steps: {result}{', the best so far' if best else ''}")
        if not best:
            return True
        self._save()
        return self._on_event()

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run needs to carry on, in values that JSON can hold."""
        return {"history": list(self.history)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from `state_dict()`."""
        self.history = list(state["history"])

    def _on_training_start(self) -> None:
        if any(ours is theirs for ours in _cores(self.scenario) for theirs in _cores(self.training_env)):
            raise InputError(
                "evaluating would cut the training episodes short; pass an env of its own, or a function"
            )
        # One episode shows a model that does not fit the scenario now, rather than after `eval_freq` steps.
        evaluate(self.model, self.scenario, episodes=1, **self._options)
        if self.best_model_save_path is not None:
            self.best_model_save_path.mkdir(parents=True, exist_ok=True)
        self._schedule()

    def _on_step(self) -> bool:
        if self.num_timesteps < self._due:
            return True
        self._schedule()
        return self.measure()

    def _on_training_end(self) -> None:
        # Even at the step of the last measurement, the model has been updated since.
        self.measure()
        last, best = self.history[-1], max(self.history, key=lambda point: point["score"])
        if "parked" in best:
            message = f"the best checkpoint, at {best['timesteps']:,} steps, is parked: {best['parked']}"
            warnings.warn(f"{message}; {REMEDY}", Parked, stacklevel=2)
        elif "parked" in last:
            message = f"training ended parked: {last['parked']}; the best checkpoint drives"
            warnings.warn(f"{message}, at {best['timesteps']:,} steps", Parked, stacklevel=2)

    def _schedule(self) -> None:
        self._due = (self.model.num_timesteps // self.eval_freq + 1) * self.eval_freq

    def _save(self) -> None:
        if self.best_model_save_path is None:
            return
        with replacing(self.best_model_save_path / "best_model.zip") as scratch:
            self.model.save(scratch)
        statistics = self.model.get_vec_normalize_env()
        if statistics is not None:
            with replacing(self.best_model_save_path / "vecnormalize.pkl") as scratch:
                statistics.save(str(scratch))


def _parking(result: Evaluation) -> str | None:
    if not result.has("mean_speed"):
        return None
    slowest = crawling_speed(result.scenario.config if result.scenario else None)
    crawls = (result.episodes["mean_speed"].to_numpy() < slowest) & ~result.ended("collision")
    return parking(result.ended("timeout"), crawls)


def _cores(env: Any) -> list[Any]:
    """What holds the episodes of an env or a VecEnv, beneath all wrappers."""
    if not isinstance(env, VecEnv):
        return [env.unwrapped] if isinstance(env, gymnasium.Env) else []
    base = unstack(env)[0]
    return [base, *(single.unwrapped for single in envs_of(base))]

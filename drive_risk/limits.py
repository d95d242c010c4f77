"""Ranges of arguments, and their checks. Nothing slow is imported, so that a mistake is answered at once."""

import math
from numbers import Integral, Real
from typing import Any

from drive_risk.errors import InputError

FINAL_SEED = 1_000_000  # where the seeds of reported figures start
CHOICE_SEED = 500_000_000  # where the seeds for choosing checkpoints and settings start
MAX_SEED = 2**62  # of an episode
MAX_RUN_SEED = 2**32 - 1  # the most that numpy's global generator takes
MAX_EPISODES = 10_000_000
MAX_EPISODE_STEPS = 1_000_000
MAX_TRAINING_STEPS = 10**10
MAX_TRAINING_EPISODES = 500_000  # of a stress test, whose crashes stay in memory
MAX_ENVS = 65_536
MAX_ENGINE_BYTES = 8 * 2**30  # of cars and observations, over all envs
MAX_THREADS = 1_024  # or processes
MAX_RUNS = 10_000  # of a study
MAX_SWEEP_POINTS = 10_000
MAX_STACKED_FRAMES = 256
MAX_WIDTH = 4_096  # of a layer, and any other size inside a network's arguments
MAX_LAYERS = 32
SIMULATION_LIMITS = (256, 32_768)  # episodes from which the traffic belief learns its likelihood
PAPER_FORMATS = ("pdf", "svg")
TINY = math.ulp(0)  # as the least value: anything above 0

# The least and the greatest value of a recipe's key, or of an agent's argument of that name.
SETTINGS = {
    "steps": (1, MAX_TRAINING_STEPS),
    "n_envs": (1, MAX_ENVS),
    "eval_episodes": (1, MAX_EPISODES),
    "eval_freq": (1, MAX_TRAINING_STEPS),
    "collision_weight": (0, math.inf),
    "min_success": (TINY, 1),
    "min_speed": (0, math.inf),
    "static_cvar": (TINY, 1),
    "collision_budget": (TINY, 1),
    "gamma": (0, 1),
    "gae_lambda": (0, 1),
    "tau": (0, 1),
    "learning_rate": (0, 1),
    "clip_range": (0, 10),
    "ent_coef": (0, 100),
    "max_grad_norm": (TINY, math.inf),
    "exploration_fraction": (TINY, 1),
    "exploration_initial_eps": (0, 1),
    "exploration_final_eps": (0, 1),
    "batch_size": (1, 2**17),
    "buffer_size": (1, 10**9),
    "learning_starts": (0, MAX_TRAINING_STEPS),
    "n_steps": (1, 2**17),
    "n_epochs": (1, 1_000),
    "train_freq": (1, 2**17),
    "gradient_steps": (-1, 10_000),
    "target_update_interval": (1, math.inf),
    "n_members": (1, 256),
    "n_atoms": (2, MAX_WIDTH),
    "mask_probability": (TINY, 1),
    "ftrl_lambda": (0, math.inf),
    "transitions_per_update": (TINY, math.inf),
    "neutral_fraction": (0, 1),
    "caution": (0.001, 1_000),
    "penalty": (0, math.inf),
}

# Likewise for a highway-env config, whole numbers first, and for the parameters of traffic and sensing.
CONFIG_COUNTS = {
    "lanes_count": (1, 200),
    "vehicles_count": (0, 10_000),
    "initial_vehicle_count": (0, 1_000),
    "slow_vehicles": (1, 100),
    "other_vehicles": (0, 10_000),
    "actions_per_axis": (1, 1_000),
    "cells": (1, 10_000),
    "simulation_frequency": (1, 1_000),
    "screen_width": (1, 10_000),
    "screen_height": (1, 10_000),
}
CONFIG_AMOUNTS = {
    "policy_frequency": (0.01, 1_000),
    "duration": (0.001, MAX_EPISODE_STEPS),
    "vehicles_density": (0.001, 1_000),
    "ego_spacing": (0.001, 1_000),
    "spawn_probability": (0, 1),
    "oncoming_gap": (1, 10_000),
    "horizon": (1, 1_000),
}
TRAFFIC_LIMITS = {
    "time_gap": (0.0, 10.0),
    "acceleration": (0.1, 20.0),
    "speed": (0.1, 3.0),
    "politeness": (0.0, 1.0),
    "arrival_rate": (0.01, 10.0),
}
SENSING_LIMITS = {
    "position_noise": (0.0, 100.0),
    "speed_noise": (0.0, 100.0),
    "dropout": (0.0, 1.0),
    "latency": (0.0, 5.0),
}


def check_setting(name: str, value: Any, limits: tuple[float, float] | None = None) -> None:
    """Refuse a number that is not finite, or lies outside `limits`: by default those in `SETTINGS`.

    A table or a list is checked entry by entry. What is no number passes.
    """
    limits = limits or SETTINGS.get(name)
    least, most = limits or (-math.inf, math.inf)
    if isinstance(value, dict):
        for key, part in value.items():
            check_setting(f"{name}.{key}", part, limits)
    elif isinstance(value, list | tuple):
        if limits and len(value) > MAX_LAYERS:
            raise InputError(f"{name} may have at most {MAX_LAYERS} entries, not {len(value):,}")
        for part in value:
            check_setting(name, part, limits)
    elif isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value}")
    elif isinstance(value, int | float) and not least <= value <= most:
        lower = "above 0" if least == TINY else f"at least {least:,}"
        upper = f" and at most {most:,}" if most < math.inf else ""
        raise InputError(f"{name} must be {lower}{upper}, not {value:,}")


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"from {least:,} to {most:,}" if most < math.inf else f"of at least {least:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")


def check_fraction(name: str, value: object, *, allow_one: bool = False) -> None:
    """Refuse a level, rate or confidence outside (0, 1), or outside (0, 1] with `allow_one`."""
    if not (isinstance(value, Real) and (0 < float(value) < 1 or (allow_one and value == 1))):
        raise InputError(f"{name} must be above 0 and {'at most' if allow_one else 'below'} 1, not {value!r}")


def check_share(name: str, value: object) -> None:
    """Refuse anything outside [0, 1]."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} must be between 0 and 1, not {value!r}")


def check_version(what: str, stored: int, newest: int) -> None:
    """Refuse something that a later release stored."""
    if stored > newest:
        raise InputError(f"{what} has format {stored}, from a newer drive-risk; upgrade to open it")

"""Run rl_zoo3's scripts with our agents in its table, and our envs as one batch.

This module is also the zoo's default configuration for our agents.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

import gymnasium
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor

from drive_risk.envs.gym_env import DrivingEnv
from drive_risk.envs.vec_env import make_vec_env
from drive_risk.errors import import_extra, unknown_name
from drive_risk.runs.catalogue import OWN_AGENTS, agent_class

SCRIPTS = ("train", "enjoy")
# What `gymnasium.make` and the zoo put around every env. None of them changes an episode.
PASSIVE_WRAPPERS = (Monitor, gymnasium.wrappers.OrderEnforcing, gymnasium.wrappers.PassiveEnvChecker)

hyperparams = {"default": {"policy": "MlpPolicy", "n_envs": 16, "n_timesteps": 500_000}}


def launch(script: str, arguments: list[str]) -> None:
    """Run the zoo's `train` or `enjoy` with these command-line arguments."""
    if script not in SCRIPTS:
        raise unknown_name("zoo script", script, SCRIPTS)
    import_extra("rl_zoo3", "zoo").ALGOS.update({name: agent_class(name) for name in OWN_AGENTS})
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("--algo", "--env", "--vec-env"):
        parser.add_argument(option, default="")
    given = parser.parse_known_args(arguments)[0]
    if given.env.startswith("drive_risk/") and not given.vec_env:
        import_module("rl_zoo3.exp_manager").ExperimentManager.default_vec_env_cls = staticmethod(batched)
    if script == "train" and given.algo in OWN_AGENTS:
        arguments = ["--conf-file", __name__, *arguments]  # the user's own comes later, and so wins
    sys.argv = [f"drive-risk zoo {script}", *arguments]
    getattr(import_module(f"rl_zoo3.{script}"), script)()


def batched(factories: list[Callable[[], gymnasium.Env]]) -> VecEnv:
    """One batch in place of the envs that `factories` make, unless they have wrappers or a window."""
    first: Any = factories[0]()
    env = first
    while isinstance(env, PASSIVE_WRAPPERS):
        env = env.env
    if not isinstance(env, DrivingEnv) or env.render_mode == "human":
        return DummyVecEnv([lambda: first, *factories[1:]])
    log = first.results_writer and first.results_writer.file_handler.name
    venv = make_vec_env(env.batch.scenario, len(factories), backend=env.batch.backend)
    first.close()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The environment is already wrapped")  # only its file is wanted
        return VecMonitor(venv, log, first.info_keywords)

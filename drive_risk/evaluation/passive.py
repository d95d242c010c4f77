"""Wrappers that only check, count or film, and so can be left out when a model's env is built again."""

import gymnasium as gym
from gymnasium import wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor

from drive_risk.envs.sighting import Guarding
from drive_risk.wrappers.safety_monitor import SafetyMonitor
from drive_risk.wrappers.watcher import layers_of, registered_limit

# Exact classes: a subclass may do anything.
PASSIVE = (
    *(wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics),
    *(wrappers.RecordVideo, wrappers.HumanRendering, wrappers.RenderCollection, Monitor, SafetyMonitor),
    *(vec_env.VecMonitor, vec_env.VecCheckNan, vec_env.VecVideoRecorder),
)


def active_layers(env: gym.Env) -> list[gym.Wrapper]:
    """The wrappers that may change an episode, from the innermost out.

    An id's own time limit is not one. Nor is a shield, whose guard goes beneath all others instead.
    """
    limit = registered_limit(env)

    def comes_with_the_id(layer: gym.Wrapper) -> bool:
        return type(layer) is wrappers.TimeLimit and bool(
            layer.spec and layer.spec.max_episode_steps == limit
        )

    changing = (layer for layer in layers_of(env) if type(layer) not in PASSIVE)
    return [layer for layer in changing if not (isinstance(layer, Guarding) or comes_with_the_id(layer))]

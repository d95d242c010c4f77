"""The beliefs by name, and which of them suits an env."""

from collections.abc import Iterator
from typing import Any

from gymnasium import ActionWrapper, ObservationWrapper, RewardWrapper, spaces
from stable_baselines3.common.vec_env import VecCheckNan, VecEnv, VecEnvWrapper, VecMonitor

from drive_risk.agents.beliefs.base import Belief, build_belief
from drive_risk.agents.beliefs.discrete import DiscreteBelief
from drive_risk.agents.beliefs.gaussian_process import GaussianProcessBelief
from drive_risk.agents.beliefs.traffic import TrafficBelief
from drive_risk.envs.scenario import load_scenario
from drive_risk.errors import InputError, unknown_name

BELIEFS: dict[str, type[Belief]] = {
    "discrete": DiscreteBelief,
    "gp": GaussianProcessBelief,
    "traffic": TrafficBelief,
}


def _changing_wrappers(env: VecEnv) -> Iterator[type]:
    """The classes of the wrappers that may change observations, actions or rewards."""
    while isinstance(env, VecEnvWrapper):
        if not isinstance(env, VecMonitor | VecCheckNan):
            yield type(env)
        env = env.venv
    yield from (
        kind for kind in (ObservationWrapper, ActionWrapper, RewardWrapper) if env.env_is_wrapped(kind)[0]
    )


def choose_belief(name: str, settings: dict[str, Any], env: VecEnv) -> tuple[str, dict[str, Any]]:
    """Resolve "auto", and complete the settings, so that the belief can be rebuilt without the env."""
    batch = env.get_attr("batch", 0)[0] if env.has_attr("batch") else None
    if name == "auto" and isinstance(env.observation_space, spaces.Discrete):
        name = "discrete"
    elif name == "auto":
        name = "gp" if batch is None or batch.scenario.stock else "traffic"
    if name != "traffic":
        return name, settings
    for wrapper in _changing_wrappers(env):
        raise InputError(f"the traffic belief imagines the bare scenario, so remove the {wrapper.__name__}")
    if "driver" in settings:
        raise InputError("an agent's own policy is its traffic belief's driver, so remove `driver`")
    if batch is None:
        raise InputError("the traffic belief needs an env from make_vec_env or make_env")
    scenario = settings.get("scenario", batch.scenario)
    if not isinstance(scenario, dict):
        scenario = load_scenario(scenario).model_dump(mode="json")
    return name, {"n_threads": batch.n_threads} | settings | {"scenario": scenario}


def make_belief(
    name: str, observation_space: spaces.Space, action_space: spaces.Space, settings: dict[str, Any]
) -> Belief:
    """Build the named belief."""
    if name not in BELIEFS:
        raise unknown_name("belief", name, ["auto", *BELIEFS])
    return build_belief(BELIEFS[name], observation_space, action_space, **settings)

"""The agents that the commands know."""

from importlib import import_module
from typing import Any

from drive_risk.errors import import_extra, unknown_name

# name -> (module, class, the extra that installs the module, if one does)
AGENTS = {
    "sentinel": ("drive_risk.agents.sentinel", "Sentinel", None),
    "carl": ("drive_risk.agents.carl", "CARL", None),
    "ersbi": ("drive_risk.agents.ersbi", "ERSBI", None),
    "bbi": ("drive_risk.agents.bbi", "BBI", None),
    "erspg": ("drive_risk.agents.erspg", "ERSPG", None),
    "ppo": ("stable_baselines3", "PPO", None),
    "dqn": ("stable_baselines3", "DQN", None),
    "sac": ("stable_baselines3", "SAC", None),
    "qrdqn": ("sb3_contrib", "QRDQN", "contrib"),
    "maskable-ppo": ("sb3_contrib", "MaskablePPO", "contrib"),
}
OWN_AGENTS = [name for name, (module, _, _) in AGENTS.items() if module.startswith("drive_risk")]


def agent_class(name: str) -> Any:
    """Import an agent's SB3 algorithm."""
    if name not in AGENTS:
        raise unknown_name("agent", name, AGENTS)
    module, attribute, extra = AGENTS[name]
    return getattr(import_module(module) if extra is None else import_extra(module, extra), attribute)

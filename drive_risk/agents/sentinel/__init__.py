"""SENTINEL-K: an ensemble of categorical return distributions that acts on composite risk."""

from drive_risk.agents.sentinel.policies import CnnPolicy, MlpPolicy, MultiInputPolicy
from drive_risk.agents.sentinel.sentinel import Sentinel

__all__ = ["CnnPolicy", "MlpPolicy", "MultiInputPolicy", "Sentinel"]

"""The env as a beginner meets it: with milder endings."""

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn


class MildEndings(VecEnvWrapper):
    """Multiply each episode's last reward by `scale`, if it is negative."""

    def __init__(self, venv: VecEnv, scale: float) -> None:
        super().__init__(venv)
        self._scale = scale

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        seen, rewards, dones, infos = self.venv.step_wait()
        return seen, np.where(dones & (rewards < 0), self._scale * rewards, rewards), dones, infos

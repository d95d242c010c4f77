"""Action masks for sb3-contrib's `MaskablePPO`, on a batch of our envs."""

from typing import Any

from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from drive_risk.errors import InputError

MASKS = "action_masks"


class AvailableActions(VecEnvWrapper):
    """Give each env `action_masks()`: the meta-actions that highway-env's `get_available_actions` lists.

    That leaves out a change to a lane that is not there, and of speed beyond the lowest or highest. An env
    class with masks of its own keeps them.
    """

    def __init__(self, venv: VecEnv) -> None:
        if not (isinstance(venv, VecEnv) and hasattr(venv, "available_actions")):
            raise InputError("AvailableActions wraps the result of drive_risk.make_vec_env")
        self._has_own = venv.has_attr(MASKS)
        if not (self._has_own or venv.get_attr("batch", 0)[0].action_names):
            raise InputError("action masks need DiscreteMetaAction, or an env class that has `action_masks`")
        super().__init__(venv)

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        return self.venv.step_wait()

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == MASKS or self.venv.has_attr(attr_name)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> Any:
        if method_name != MASKS or self._has_own:
            return self.venv.env_method(method_name, *args, indices=indices, **kwargs)
        masks = self.venv.available_actions()  # type: ignore[attr-defined]
        return list(masks if indices is None else masks[list(self._get_indices(indices))])

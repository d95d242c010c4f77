"""The learner of a guardian. It sits beside careless drivers, so that it knows the trouble they get into."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from drive_risk.agents.sentinel import Sentinel
from drive_risk.agents.sentinel.rule import Returns, Scorer
from drive_risk.shield.guardian import Outlook

SHARES = (0.0, 0.3, 1.0)  # of an episode's actions that its careless driver proposes
LEAST_MARGIN, MOST_MARGIN = 0.001, 0.05  # the extra risk that it gets away with
HABIT = 0.5  # a Dirichlet's concentration: most such drivers favour one or two actions


class Apprentice(Sentinel):
    """Learns the returns of its own choices, which pay `price` for each unit of crash probability."""

    price: float

    def _while_learning(self, rule: Any) -> Scorer:
        return self._scores

    def _scores(self, returns: Returns) -> Tensor:
        risk, value = Outlook.of(returns)
        return value - self.price * risk.mean(-1)

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        with torch.inference_mode():
            returns = self.q_net.distributions(self.policy.obs_to_tensor(self._last_obs)[0])  # type: ignore[arg-type]
            risk, own = Outlook.of(returns).risk.mean(-1).numpy(), self._scores(returns).argmax(1).numpy()
        rows, draws = np.arange(n_envs), np.random.random((2, n_envs))
        wanted = (self._habits[:, :-1] < draws[0, :, None]).sum(1)
        passes = (draws[1] < self._shares) & (risk[rows, wanted] <= risk[rows, own] + self._margins)
        actions = self._explore(np.where(passes, wanted, own))
        self._cut_returns(actions != own)
        return actions, actions

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        self._habits = np.zeros((self.n_envs, self.q_net.n_actions))
        self._shares, self._margins = np.zeros((2, self.n_envs))
        self._seat_drivers(np.arange(self.n_envs))
        return super()._setup_learn(*args, **kwargs)

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Any = None) -> None:
        self._seat_drivers(np.flatnonzero(dones))

    def _seat_drivers(self, envs: np.ndarray) -> None:
        self._habits[envs] = np.random.dirichlet([HABIT] * self.q_net.n_actions, len(envs)).cumsum(1)
        self._shares[envs] = np.random.choice(SHARES, len(envs))
        self._margins[envs] = np.exp(np.random.uniform(np.log(LEAST_MARGIN), np.log(MOST_MARGIN), len(envs)))

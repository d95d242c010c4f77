"""What ERSBI and BBI share: a policy that is a table, replanned on worlds drawn from the discrete belief."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, PyTorchObs
from torch import nn

from drive_risk.agents.beliefs.agent import BayesianAgent
from drive_risk.agents.beliefs.base import build_belief
from drive_risk.agents.beliefs.discrete import DiscreteBelief, TabularModels
from drive_risk.errors import InputError


class Plan(NamedTuple):
    """The first stage of a backwards induction."""

    scores: np.ndarray  # [S, A], the risk measure of each action's value
    q_values: np.ndarray  # [N, S, A], each action's value in each world
    values: np.ndarray  # [draws, S], equally likely draws of the policy's value


class TablePolicy(BasePolicy):
    """Takes the action with the best score. When exploring, it takes the best action of one random world.

    :param exploration: the probability of exploring in a step that is not `deterministic`.
    """

    def __init__(
        self,
        observation_space: spaces.Discrete,
        action_space: spaces.Discrete,
        n_models: int,
        n_values: int,
        exploration: float,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.exploration = exploration
        shape = (int(observation_space.n), int(action_space.n))
        self.scores = nn.Parameter(torch.zeros(shape), requires_grad=False)
        self.q_values = nn.Parameter(torch.zeros(n_models, *shape), requires_grad=False)
        self.values = nn.Parameter(torch.zeros(n_values, shape[0]), requires_grad=False)

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> torch.Tensor:
        assert isinstance(observation, torch.Tensor)
        states = self.checked(observation)
        greedy = self.scores[states].argmax(-1)
        if deterministic:
            return greedy
        worlds = torch.randint_like(states, len(self.q_values))
        explores = torch.rand(states.shape, device=states.device) < self.exploration
        return self.q_values[worlds, states].argmax(-1).where(explores, greedy)

    def checked(self, states: torch.Tensor) -> torch.Tensor:
        """The states as indices. A negative one would otherwise count from the end of the table."""
        if ((states < 0) | (states >= len(self.scores))).any():
            raise InputError(f"a state must be between 0 and {len(self.scores) - 1}")
        return states.long()

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            "n_models": len(self.q_values),
            "n_values": len(self.values),
            "exploration": self.exploration,
        }


class TabularAgent(BayesianAgent):
    """A Bayesian agent for Discrete observations, whose subclass supplies the planner.

    :param exploration: the share of training steps that follow one random world and not the risk measure.
    :param kwargs: the arguments of `BayesianAgent`. Its `belief_kwargs` go to `DiscreteBelief`.
    """

    # The second name lets a Dict env reach the error that says what is needed.
    policy_aliases: ClassVar = {"MlpPolicy": TablePolicy, "MultiInputPolicy": TablePolicy}
    policy: TablePolicy
    belief: DiscreteBelief

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: GymEnv | str | None,
        *,
        exploration: float = 1.0,
        **kwargs: Any,
    ) -> None:
        self.exploration = exploration
        super().__init__(policy, env, **kwargs)

    @abstractmethod
    def _count_values(self) -> int:
        """Check the planner's settings, and say how many value draws its plans hold."""

    @abstractmethod
    def plan(self, models: TabularModels, policy: np.ndarray | None = None) -> Plan:
        """Choose actions for these worlds, or else follow `policy`, action probabilities [S, A]."""

    def _setup_model(self) -> None:
        super()._setup_model()
        self._check_fractions("exploration")
        spaces_ = (self.observation_space, self.action_space)
        self.belief = build_belief(DiscreteBelief, *spaces_, **self.belief_kwargs)
        self.belief.check_models(self.n_models)
        policy = self.policy_class(*spaces_, self.n_models, self._count_values(), self.exploration)
        self.policy = policy.to(self.device)  # type: ignore[assignment]

    def train(self) -> None:
        plan = self.plan(self.belief.sample(self.n_models, self.rng))
        tables = {name: torch.from_numpy(table).float() for name, table in plan._asdict().items()}
        self.policy.load_state_dict(tables)
        self._n_updates += 1

    def value_distribution(self, states: ArrayLike) -> np.ndarray:
        """Equally likely draws of the present policy's value in `states` [...] -> [..., draws]."""
        return self.policy.values.T[self.policy.checked(torch.as_tensor(states))].cpu().numpy().copy()

    def value_posterior(self, policy: ArrayLike) -> np.ndarray:
        """Equally likely draws [S, draws] of the value of any policy: action probabilities [S, A]."""
        table, shape = np.asarray(policy, dtype=float), self.belief.visits.shape
        if table.shape != shape or (table < 0).any() or not np.allclose(table.sum(-1), 1):
            raise InputError(f"the policy must be {list(shape)} action probabilities, each row summing to 1")
        return self.plan(self.belief.sample(self.n_models, self.rng), table).values.T

    def _explore(self, obs: np.ndarray) -> np.ndarray:
        return self.policy._predict(torch.as_tensor(obs, device=self.device)).cpu().numpy()

    def _diagnostics(self) -> dict[str, float]:
        start = self.belief.start_counts / max(self.belief.start_counts.sum(), 1)
        return {
            "train/states_seen": int(self.belief.visits.any(-1).sum()),
            **self._value_diagnostics(self.policy.values.cpu().numpy() @ start),
        }

"""ERSPG: Algorithm 2 of Eriksson's thesis, Risk-Averse Decision-Making under Parametric Uncertainty."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.common.utils import obs_as_tensor, update_learning_rate

from drive_risk.agents.beliefs.agent import BayesianAgent
from drive_risk.agents.beliefs.base import Observations
from drive_risk.agents.beliefs.choice import choose_belief, make_belief
from drive_risk.agents.beliefs.traffic import TrafficBelief
from drive_risk.agents.erspg.imagination import Imagined, imagine
from drive_risk.envs.rows import take_row
from drive_risk.errors import InputError

MAX_IMAGINED_STEPS = 10_000_000  # episodes x horizon in one round
BASELINE_WEIGHT = 0.5
MAX_GRADIENT_NORM = 0.5


@torch.no_grad()
def sample_actions(policy: ActorCriticPolicy, obs: Observations) -> np.ndarray:
    policy.set_training_mode(False)
    return policy._predict(obs_as_tensor(obs, policy.device)).cpu().numpy()


class ERSPG(BayesianAgent):
    """Ascends a risk measure, over sampled worlds, of the policy's expected return in each.

    The policy learns only from imagined episodes, whose steps `imagined_timesteps` counts; `num_timesteps`
    counts the real ones, which feed the belief. The policy's critic is the baseline.

    :param belief: "discrete", "gp" or "traffic". "auto" chooses from the env.
    :param n_episodes: episodes in each of the two sets imagined in each world.
    :param gradient_steps: rounds of drawing worlds, imagining and ascending, after each `n_steps` real steps.
    :param batch_size: with None, a round is one step along the gradient estimate. With a number, it makes
        `n_epochs` passes in minibatches, clipping the probability ratio to `clip_range` as PPO does.
    :param gae_lambda: below 1, the critic also replaces later rewards, which trades variance for bias.
    :param ent_coef: the weight of the entropy bonus, against advantages of unit scale.
    :param penalty_warmup: the share of a `learn` call over which imagined final penalties grow from 0.
        Where a beginner nearly always crashes, this lets it find the goal before it learns to stand still.
    :param kwargs: the arguments of `BayesianAgent`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": ActorCriticPolicy,
        "MultiInputPolicy": MultiInputActorCriticPolicy,
    }
    policy: ActorCriticPolicy
    latest_format: ClassVar[int] = 2  # a traffic belief of version 1 holds no likelihood

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: GymEnv | str | None,
        *,
        belief: str = "auto",
        n_models: int = 16,
        n_episodes: int = 4,
        n_steps: int | None = 128,
        gradient_steps: int = 4,
        learning_rate: float | Schedule = 3e-3,
        batch_size: int | None = None,
        n_epochs: int = 1,
        clip_range: float = 0.2,
        gae_lambda: float = 1.0,
        ent_coef: float = 0.01,
        penalty_warmup: float = 0.0,
        policy_kwargs: dict[str, Any] | None = None,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(policy, env, n_models=n_models, n_steps=n_steps, _init_setup_model=False, **kwargs)
        self.learning_rate = learning_rate
        self.policy_kwargs = dict(policy_kwargs or {})
        self.belief_name = belief
        self.n_episodes = n_episodes
        self.gradient_steps = gradient_steps
        self.batch_size = batch_size
        self.n_epochs = n_epochs
        self.clip_range = clip_range
        self.gae_lambda = gae_lambda
        self.ent_coef = ent_coef
        self.penalty_warmup = penalty_warmup
        self.imagined_timesteps = 0
        self._latest: dict[str, float] = {}
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        super()._setup_model()
        batching = [] if self.batch_size is None else ["batch_size"]
        self._check_counts("n_episodes", "gradient_steps", "n_epochs", *batching)
        self._check_fractions("clip_range", "gae_lambda", "ent_coef", "penalty_warmup")
        if 2 * self.n_models * self.n_episodes * self.horizon > MAX_IMAGINED_STEPS:
            raise InputError(f"2 x n_models x n_episodes x horizon may be at most {MAX_IMAGINED_STEPS:,}")
        if self.env is not None:
            self.belief_name, self.belief_kwargs = choose_belief(
                self.belief_name, self.belief_kwargs, self.env
            )
        spaces = (self.observation_space, self.action_space)
        self.belief = make_belief(self.belief_name, *spaces, self.belief_kwargs)
        self.policy = self.policy_class(*spaces, self.lr_schedule, **self.policy_kwargs).to(self.device)  # type: ignore[assignment]
        if isinstance(self.belief, TrafficBelief):
            self.belief.driver = partial(sample_actions, self.policy)

    def train(self) -> None:
        update_learning_rate(self.policy.optimizer, self.lr_schedule(self._current_progress_remaining))
        done = 1 - self._current_progress_remaining
        penalty_scale = (done / self.penalty_warmup) ** 3 if done < self.penalty_warmup else 1.0
        for _ in range(self.gradient_steps):
            self.policy.set_training_mode(False)
            models = self.belief.sample(self.n_models, self.rng)
            settings = (self.n_models, self.n_episodes, self.risk, self.gamma, self.gae_lambda, self.horizon)
            imagined = imagine(self.policy, models, *settings, penalty_scale)
            self.imagined_timesteps += len(imagined.actions)
            self._latest |= self._value_diagnostics(imagined.world_values)
            self._ascend(imagined)

    def _ascend(self, imagined: Imagined) -> None:
        self.policy.set_training_mode(True)
        sizes = np.abs(imagined.weights) / np.abs(imagined.weights).mean()
        centred = imagined.advantages - np.average(imagined.advantages, weights=sizes)
        spread = np.sqrt(np.average(centred**2, weights=sizes)) + 1e-8
        advantages = np.sign(imagined.weights) * sizes * centred / spread
        columns = np.stack([imagined.log_probs, advantages, imagined.targets, sizes])
        n_batches = max(1, round(len(sizes) / (self.batch_size or len(sizes))))
        for _ in range(self.n_epochs):
            for rows in np.array_split(self.rng.permutation(len(sizes)), n_batches):
                obs = obs_as_tensor(take_row(imagined.obs, rows), self.device)
                actions = torch.as_tensor(imagined.actions[rows], device=self.device)
                self._step(
                    obs, actions, *torch.tensor(columns[:, rows], dtype=torch.float32, device=self.device)
                )

    def _step(
        self,
        obs: Observations,
        actions: torch.Tensor,
        old_log_probs: torch.Tensor,
        advantages: torch.Tensor,
        targets: torch.Tensor,
        sizes: torch.Tensor,
    ) -> None:
        values, log_probs, entropy = self.policy.evaluate_actions(obs, actions)
        assert entropy is not None
        ratio = (log_probs - old_log_probs).exp()
        clipped = ratio.clamp(1 - self.clip_range, 1 + self.clip_range)
        gain = torch.minimum(ratio * advantages, clipped * advantages) + self.ent_coef * sizes * entropy
        baseline_error = sizes * (values.flatten() - targets).square()
        self.policy.optimizer.zero_grad()
        (BASELINE_WEIGHT * baseline_error - gain).mean().backward()
        torch.nn.utils.clip_grad_norm_(self.policy.parameters(), MAX_GRADIENT_NORM)
        self.policy.optimizer.step()
        self._n_updates += 1
        self._latest["train/value_loss"] = baseline_error.mean().item()
        self._latest["train/entropy_loss"] = -entropy.mean().item()

    def _explore(self, obs: Observations) -> np.ndarray:
        return sample_actions(self.policy, obs)

    def _diagnostics(self) -> dict[str, float]:
        return {
            "time/imagined_timesteps": self.imagined_timesteps,
            "train/learning_rate": self.policy.optimizer.param_groups[0]["lr"],
            **self._latest,
        }

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer", "belief"], []

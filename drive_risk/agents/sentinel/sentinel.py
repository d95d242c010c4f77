"""SENTINEL-K (Eriksson's thesis, Algorithm 3) as a stable-baselines3 algorithm."""

import warnings
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import LinearSchedule, get_parameters_by_name
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from drive_risk.agents.encoders import RescalingEncoder
from drive_risk.agents.sentinel.buffer import MaskedDictReplayBuffer, MaskedReplayBuffer
from drive_risk.agents.sentinel.defaults import (
    GENERAL,
    GOALS,
    NAMES,
    driving_policy,
    driving_settings,
    fitting_defaults,
    scaled_settings,
    with_soap,
)
from drive_risk.agents.sentinel.network import EnsembleNetwork
from drive_risk.agents.sentinel.policies import CnnPolicy, MlpPolicy, MultiInputPolicy, SentinelPolicy
from drive_risk.agents.sentinel.rule import ActionRisks, Returns, RiskRule, Scorer, best_of
from drive_risk.agents.sentinel.static import StaticEnv
from drive_risk.agents.sentinel.update import Learner
from drive_risk.agents.stored_code import OpensOtherPythons
from drive_risk.errors import InputError, unknown_name
from drive_risk.limits import SETTINGS, check_count, check_setting, check_share, check_version
from drive_risk.risk import CVaR, Mean, RiskSpec, parse_risk
from drive_risk.wrappers.parking import REMEDY, Parked, ParkingWatch
from drive_risk.wrappers.static_cvar import ShowThreshold
from drive_risk.wrappers.threshold import Observation, Observer, ThresholdSearch

FORMAT_VERSION = 2
OPTIMISTIC_DRAWS = 4  # at the start of `learn`, an action counts as the best of this many tries
# The settings that are held to the ranges in `limits.SETTINGS`, at construction and after loading.
COUNTS = ("n_members", "n_atoms", "n_steps", "batch_size", "buffer_size")
NUMBERS = (
    *("v_min", "v_max", "mask_probability", "ftrl_lambda", "neutral_fraction", "gamma", "tau"),
    *("transitions_per_update", "target_update_interval", "exploration_initial_eps", "exploration_final_eps"),
)


class Sentinel(OpensOtherPythons, DQN):
    """An ensemble of categorical return distributions that acts on composite risk.

    Takes `DQN`'s arguments, and these. Those left at None take the value in `defaults`.

    :param defaults: "driving", "goals" or "general". "auto" is the first if the observation is a table of
        vehicles, and the second with `HerReplayBuffer`.
    :param aleatory_risk: the measure of each member's return distribution.
    :param epistemic_risk: the measure of those results across the members.
    :param target_aleatory_risk: chooses the next action in targets; by default the one that acts.
    :param target_epistemic_risk: likewise.
    :param objective: "composite" is greedy on the measures at each step. "static" maximises the CVaR of
        the whole episode's return, at the level of `aleatory_risk`.
    :param neutral_fraction: the first part of `learn` acts and bootstraps without the measures. A learner
        that fears risk from its first step may never find out that a manoeuvre can succeed.
    :param optimistic_fraction: within that part, the first part of `learn` seeks risk, less and less, before
        the mean takes over. Crashes then do not hide a success that is still rare.
    :param v_min: with `v_max`, fixes the range of the atoms, which otherwise grows to cover the returns.
    :param mask_probability: the share of the transitions that each member learns from.
    :param ftrl_lambda: how strongly members far from the average are discounted; 0 weighs all equally.
    :param transitions_per_update: sets `train_freq` and `gradient_steps` where they are not given.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }
    # What a recipe means by leaving an argument out, whatever its scenario.
    recipe_defaults: ClassVar[dict[str, Any]] = GENERAL
    recipe_arguments: ClassVar[dict[str, Any]] = {"defaults": "general"}
    policy: SentinelPolicy
    q_net: EnsembleNetwork  # type: ignore[assignment]
    q_net_target: EnsembleNetwork  # type: ignore[assignment]
    aleatory_risk: RiskSpec
    epistemic_risk: RiskSpec
    neutral_fraction: float
    optimistic_fraction: float
    n_atoms: int
    mask_probability: float
    _scaled: dict[str, Any]  # the settings that `_scale` filled in
    _logged_at: int

    def __init__(
        self,
        policy: str | type[SentinelPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule | None = None,
        *,
        defaults: str = "auto",
        aleatory_risk: RiskSpec | None = None,
        epistemic_risk: RiskSpec | None = None,
        target_aleatory_risk: RiskSpec | None = None,
        target_epistemic_risk: RiskSpec | None = None,
        objective: str = "composite",
        neutral_fraction: float | None = None,
        optimistic_fraction: float | None = None,
        n_members: int = 4,
        n_atoms: int | None = None,
        v_min: float | None = None,
        v_max: float | None = None,
        mask_probability: float | None = None,
        ftrl_lambda: float = 1.0,
        transitions_per_update: float | None = None,
        batch_size: int | None = None,
        gamma: float | None = None,
        n_steps: int | None = None,
        learning_starts: int | None = None,
        train_freq: int | tuple[int, str] | None = None,
        gradient_steps: int | None = None,
        target_update_interval: int | None = None,
        exploration_fraction: float | None = None,
        exploration_final_eps: float = 0.01,
        _init_setup_model: bool = True,
        **dqn_arguments: Any,
    ) -> None:
        super().__init__(
            policy, env, exploration_final_eps=exploration_final_eps, _init_setup_model=False, **dqn_arguments
        )
        vars(self).update(  # each is None until `_setup_model` fills it in
            learning_rate=learning_rate,
            aleatory_risk=aleatory_risk,
            epistemic_risk=epistemic_risk,
            neutral_fraction=neutral_fraction,
            optimistic_fraction=optimistic_fraction,
            n_atoms=n_atoms,
            mask_probability=mask_probability,
            transitions_per_update=transitions_per_update,
            batch_size=batch_size,
            gamma=gamma,
            n_steps=n_steps,
            learning_starts=learning_starts,
            train_freq=train_freq,
            gradient_steps=gradient_steps,
            target_update_interval=target_update_interval,
            exploration_fraction=exploration_fraction,
        )
        self.format_version, self.defaults, self._has_defaults = FORMAT_VERSION, defaults, False
        self.target_aleatory_risk, self.target_epistemic_risk = target_aleatory_risk, target_epistemic_risk
        self.objective, self.ftrl_lambda = objective, ftrl_lambda
        self.n_members, self.v_min, self.v_max = n_members, v_min, v_max
        if _init_setup_model:
            self._setup_model()

    @staticmethod
    def static_cvar_arguments(alpha: float) -> dict[str, Any]:
        """The arguments that take the place of a `StaticCVaR(env, alpha)` around the env."""
        return {"objective": "static", "aleatory_risk": f"cvar:{alpha}"}

    def set_risk(self, aleatory: RiskSpec | None = None, epistemic: RiskSpec | None = None) -> None:
        """Change the measures that choose actions, at any time. None keeps the present one."""
        acting = self._rule(aleatory or self.aleatory_risk, epistemic or self.epistemic_risk)
        target = self._rule(
            self.target_aleatory_risk or acting.aleatory, self.target_epistemic_risk or acting.epistemic
        )
        self.q_net.rule, self.q_net_target.rule = acting, target
        self.aleatory_risk, self.epistemic_risk = str(acting.aleatory), str(acting.epistemic)
        self.target_aleatory_risk = self.target_aleatory_risk and str(target.aleatory)
        self.target_epistemic_risk = self.target_epistemic_risk and str(target.epistemic)
        if self.search is not None:
            self.search.set_alpha(getattr(acting.aleatory, "alpha", 1.0))

    def return_distribution(self, observation: Observation) -> tuple[np.ndarray, np.ndarray]:
        """The atoms [atoms] and each member's probabilities [batch, actions, members, atoms].

        Returns are discounted by `gamma`. As in `predict`, a single observation drops the batch axis.
        """
        returns, rows = self._distributions(observation)
        return returns.atoms.cpu().numpy().copy(), returns.probs.cpu().numpy()[rows]

    def action_risks(self, observation: Observation) -> ActionRisks:
        """The mean, aleatory risk, epistemic risk and score of each action."""
        returns, rows = self._distributions(observation)
        parts = self.q_net.rule.explain(returns)
        return ActionRisks(*(part.cpu().numpy()[rows] for part in parts))

    def disagreement(self, observation: Observation) -> np.ndarray:
        """The standard deviation of the members' expected returns for each action, [batch, actions]."""
        atoms, probs = self.return_distribution(observation)
        return (probs @ atoms).std(-1)

    def observer(self, n_slots: int) -> Observer:
        """What `predict` must be shown, as a function of the env's observations and rewards."""
        if self.search is None:
            return lambda obs, rewards, starts, slots: obs
        return self.search.observer(n_slots, self.observation_space)

    def eval_env(self, venv: VecEnv) -> VecEnv:
        """`venv` as `predict` must see it, for `EvalCallback`, `evaluate_policy` and loops of your own."""
        return venv if self.search is None else ShowThreshold(venv, self.search)

    def get_env(self) -> VecEnv | None:
        """The env as it was given, without the threshold that the static objective adds."""
        return self.env.venv if isinstance(self.env, StaticEnv) else self.env

    def get_vec_normalize_env(self) -> VecNormalize | None:
        return None if self.env is None else unwrap_vec_normalize(self.env)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env.venv if isinstance(env, StaticEnv) else env, force_reset)
        self._show_threshold()

    def predict(
        self,
        observation: Observation,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The best-scored actions; unless `deterministic`, each is random with `exploration_rate`."""
        actions = self.policy.best_actions(observation, self.q_net.rule)
        return (actions if deterministic else self._explore(actions)), state

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str = "DQN",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """`DQN.learn`, with a `Parked` warning if most of its last episodes timed out or crawled."""
        super().learn(total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)
        if how := self._parking.verdict():
            warnings.warn(f"Sentinel ended its training parked: {how}; {REMEDY}", Parked, stacklevel=2)
        return self

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        assert self.replay_buffer is not None
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        rule = self._while_learning(self.q_net_target.rule)
        loss = torch.zeros((), device=self.device)
        for _ in range(gradient_steps):
            samples = self.replay_buffer.sample(batch_size, env=self._vec_normalize_env)
            loss += self._learner.update(samples, rule, self.gamma, self.max_grad_norm, self._n_updates)
            self._n_updates += 1
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", loss.item() / max(gradient_steps, 1))
        self.logger.record("risk/v_min", self.q_net.atoms[0].item())
        self.logger.record("risk/v_max", self.q_net.atoms[-1].item())
        if self.search is not None:
            self.logger.record("risk/threshold", self.search.best)

    def dump_logs(self) -> None:
        # With hundreds of envs, one step ends enough episodes for dozens of identical tables.
        if self._logged_at != self.num_timesteps:
            self._logged_at = self.num_timesteps
            super().dump_logs()

    def _rule(self, aleatory: RiskSpec, epistemic: RiskSpec) -> RiskRule:
        rule = RiskRule(parse_risk(aleatory), parse_risk(epistemic), self.ftrl_lambda)
        if self.objective == "static" and not isinstance(rule.aleatory, CVaR | Mean):
            raise InputError(
                f"the static objective needs an aleatory risk like 'cvar:0.25', not {aleatory!r}"
            )
        return rule

    def _while_learning(self, rule: RiskRule) -> Scorer:
        done = 1 - self._current_progress_remaining
        if done >= self.neutral_fraction:
            return rule
        if done < (end := min(self.optimistic_fraction, self.neutral_fraction)):
            return partial(best_of, OPTIMISTIC_DRAWS ** (1 - done / end))
        return RiskRule(Mean(), Mean(), ftrl_lambda=0)

    def _setup_model(self) -> None:
        """In place of DQN's, which builds the policy and the buffer only from attributes that are saved."""
        self._fill_in_defaults()
        self._check_settings()
        self._scaled, self._logged_at = {}, -1
        self._scale(self._total_timesteps)
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        epsilons = self.exploration_initial_eps, self.exploration_final_eps
        self.exploration_schedule = LinearSchedule(*epsilons, self.exploration_fraction)

        static, rule = self.objective == "static", self._rule(self.aleatory_risk, self.epistemic_risk)
        ensemble: Any = {"n_members": self.n_members, "n_atoms": self.n_atoms, "static": static, "rule": rule}
        self.policy = self.policy_class(  # type: ignore[assignment]
            self.observation_space, self.action_space, self.lr_schedule, **self.policy_kwargs | ensemble
        ).to(self.device)
        self._create_aliases()
        self.batch_norm_stats = get_parameters_by_name(self.q_net, ["running_"])
        self.batch_norm_stats_target = get_parameters_by_name(self.q_net_target, ["running_"])
        self._learner = Learner(self.policy, self.v_min, self.v_max)
        self.replay_buffer = self.replay_buffer or self._make_buffer(self.q_net.observation_space)
        self.search = ThresholdSearch(1.0, self.gamma) if static else None
        self._show_threshold()
        self.set_risk()

    def _fill_in_defaults(self) -> None:
        check_version("this Sentinel", self.format_version, FORMAT_VERSION)
        if self.format_version == 1:  # which had one set
            self.format_version, self.defaults = FORMAT_VERSION, "general"
        if self.defaults not in NAMES:
            raise unknown_name("set of defaults", self.defaults, NAMES)
        if self.defaults == "auto":
            self.defaults = fitting_defaults(self)
        if self.defaults == "general":
            self._fill_in(GENERAL)
        elif self.defaults == "goals":
            self.policy_kwargs = with_soap(self.policy_kwargs)
            self._fill_in(GOALS)
        elif not self._has_defaults:  # a loaded model has, and may lack the env that they came from
            self.policy_kwargs = driving_policy(self)
            self._fill_in(driving_settings(self))
        self._has_defaults = True

    def _fill_in(self, settings: dict[str, Any]) -> list[str]:
        """Take those of `settings` that are still None, and name them."""
        missing = {name: value for name, value in settings.items() if getattr(self, name) is None}
        vars(self).update(missing)
        return list(missing)

    def _check_settings(self) -> None:
        for name in COUNTS:
            if (count := getattr(self, name)) is not None:
                check_count(name, count, int(SETTINGS[name][0]), SETTINGS[name][1])
        check_share("optimistic_fraction", self.optimistic_fraction)
        for name in NUMBERS:
            value = getattr(self, name)
            if not isinstance(value, Real | None):
                raise InputError(f"{name} must be a number, not {value!r}")
            check_setting(name, value and float(value))
        if self.objective not in ("composite", "static"):
            raise InputError(f"objective must be 'composite' or 'static', not {self.objective!r}")
        if (self.v_min is None) != (self.v_max is None):
            raise InputError("give both v_min and v_max, or neither")
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise InputError("v_min must be below v_max")
        if self.n_envs > (self.target_update_interval or self.n_envs):
            warnings.warn(
                "The number of environments used is greater than target_update_interval", stacklevel=4
            )

    def _make_buffer(self, space: spaces.Space) -> Any:
        kind, arguments = self.replay_buffer_class, dict(self.replay_buffer_kwargs)
        if kind is None:
            kind = MaskedDictReplayBuffer if isinstance(space, spaces.Dict) else MaskedReplayBuffer
            arguments |= {
                name: getattr(self, name) for name in ("n_members", "mask_probability", "n_steps", "gamma")
            }
        elif self.objective == "static":
            raise InputError(f"the static objective needs Sentinel's own buffer, not {kind.__name__}")
        elif self.mask_probability < 1 or self.n_steps > 1:
            warnings.warn(
                f"{kind.__name__} stores no bootstrap masks and ignores n_steps, "
                "so every member learns from every transition",
                stacklevel=4,
            )
        if issubclass(kind, HerReplayBuffer):
            assert self.env is not None, "HerReplayBuffer needs an env"
            arguments["env"] = self.env
        arguments |= {"n_envs": self.n_envs, "optimize_memory_usage": self.optimize_memory_usage}
        return kind(self.buffer_size, space, self.action_space, device=self.device, **arguments)

    def _show_threshold(self) -> None:
        if self.search is not None and (given := self.get_env()) is not None:
            self.env, self._last_obs = StaticEnv(given, self.search), None
            self._vec_normalize_env = self._vec_normalize_env and self.env  # type: ignore[assignment]

    def _scale(self, total_timesteps: int) -> None:
        """Fit the settings left at None to the envs and the run. They are not saved."""
        vars(self).update(dict.fromkeys(self._untouched()))
        names = self._fill_in(scaled_settings(self, total_timesteps))
        self._convert_train_freq()
        self._scaled = {name: getattr(self, name) for name in names}

    def _untouched(self) -> list[str]:
        return [name for name, value in self._scaled.items() if getattr(self, name) == value]

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        # The envs may be reset here, and a callback may have stopped the last run between two transitions.
        self._cut_returns(True)
        self._scale(total_timesteps + (0 if reset_num_timesteps else self.num_timesteps))
        ready = super()._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        assert self.env is not None
        self._parking = ParkingWatch(self.env)
        self._follow_normalizer()
        return ready

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Any = None) -> None:
        super()._update_info_buffer(infos, dones)
        self._parking.step(infos, dones)
        self._follow_normalizer()

    def _follow_normalizer(self) -> None:
        for encoder in (self.q_net.features_extractor, self.q_net_target.features_extractor):
            if self._vec_normalize_env and isinstance(encoder, RescalingEncoder):
                encoder.undo(self._vec_normalize_env)

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.num_timesteps < learning_starts:
            actions = np.random.randint(self.q_net.n_actions, size=n_envs)
            self._cut_returns(True)
            return actions, actions
        observation: Any = self._last_obs
        greedy = self.policy.best_actions(observation, self._while_learning(self.q_net.rule))
        actions = self._explore(greedy)
        self._cut_returns(actions != greedy)
        return actions, actions

    def _explore(self, greedy: np.ndarray) -> np.ndarray:
        explores = np.random.random(greedy.shape) < self.exploration_rate
        return np.where(explores, np.random.randint(self.q_net.n_actions, size=greedy.shape), greedy)

    def _cut_returns(self, envs: np.ndarray | bool) -> None:
        if isinstance(self.replay_buffer, MaskedReplayBuffer):
            self.replay_buffer.cut(envs)

    @torch.no_grad()
    def _distributions(self, observation: Observation) -> tuple[Returns, Any]:
        self.policy.set_training_mode(False)
        obs, is_batch = self.policy.obs_to_tensor(observation)
        return self.q_net.distributions(obs), slice(None) if is_batch else 0

    def _excluded_save_params(self) -> list[str]:
        rebuilt = ["_scaled", "_learner", "_parking", "search"]
        return [*super()._excluded_save_params(), *self._untouched(), *rebuilt]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        state_dicts, tensors = super()._get_torch_save_params()
        return (state_dicts if self.search is None else [*state_dicts, "search"]), tensors

"""What every algorithm owes to a stable-baselines3 pipeline. DRIVE_RISK_TEST_DEVICE picks the device."""

import copy
import os
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import (
    BaseCallback,
    CheckpointCallback,
    EvalCallback,
    StopTrainingOnMaxEpisodes,
)
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from drive_risk import BBI, CARL, ERSBI, ERSPG, Sentinel
from drive_risk.errors import InputError
from drive_risk.wrappers import ActionSlip

DEVICE = os.environ.get("DRIVE_RISK_TEST_DEVICE", "cpu")
STEPS = 64
CELLS = 5


class Corridor(gym.Env):
    """Walk to either end, or run out of time. The cell is seen as a number, a vector, or a dict."""

    action_space = spaces.Discrete(2)

    def __init__(self, view):
        self.view, box = view, spaces.Box(0, CELLS, (2,))
        views = {"number": spaces.Discrete(CELLS), "vector": box, "dict": spaces.Dict(here=box, there=box)}
        self.observation_space = views[view]

    def observe(self):
        vector = np.array([self.cell, CELLS - self.cell], dtype=np.float32)
        return {"number": self.cell, "vector": vector, "dict": {"here": vector, "there": CELLS - vector}}[
            self.view
        ]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.time = int(self.np_random.integers(1, CELLS - 1)), 0
        return self.observe(), {}

    def step(self, action):
        self.cell, self.time = self.cell + 2 * int(action) - 1, self.time + 1
        reward = {0: -1.0, CELLS - 1: 1.0}.get(self.cell, 0.0)
        return self.observe(), reward, reward != 0, self.time == 4, {"is_success": reward > 0}


def corridor(view):
    return ActionSlip(Corridor(view), 0.1)


@dataclass
class Case:
    algorithm: type
    risk: dict  # none of them a default
    small: dict
    view: str = "vector"

    def env(self, n_envs=2, view=None, **settings):
        return make_vec_env(partial(corridor, view or self.view), n_envs, **settings)

    def model(self, env=None, policy="MlpPolicy", **settings):
        return self.algorithm(
            policy, env or self.env(), **{"seed": 0, "device": DEVICE} | self.risk | self.small | settings
        )

    def seen(self, model, env):
        """`env` as the model's `predict` must see it."""
        return model.eval_env(env) if hasattr(model, "eval_env") else env

    def actions(self, model, env=None):
        env = self.seen(model, env or self.env(16))
        env.seed(0)
        return model.predict(env.reset(), deterministic=True)[0].tolist()


SENTINEL = {"learning_starts": 16, "batch_size": 8, "buffer_size": 500, "n_steps": 2, "n_members": 3}
PLANNER = {"n_models": 3, "horizon": 5}
CASES = {
    "Sentinel": Case(
        Sentinel,
        {"aleatory_risk": "wang:0.5", "epistemic_risk": "cvar:0.5", "target_aleatory_risk": "mean"},
        SENTINEL,
    ),
    "Sentinel-static": Case(Sentinel, {"objective": "static", "aleatory_risk": "cvar:0.1"}, SENTINEL),
    "CARL": Case(CARL, {"budget": 7, "antagonist_steps": 1}, {"n_steps": 16, "n_epochs": 1}),
    "ERSBI": Case(ERSBI, {"beta": -0.3}, PLANNER, "number"),
    "BBI": Case(BBI, {"epistemic_risk": "cvar:0.5"}, PLANNER, "number"),
    "ERSPG": Case(
        ERSPG,
        {"beta": -0.3},
        {"n_models": 2, "n_episodes": 2, "horizon": 3, "n_steps": 16, "gradient_steps": 1},
    ),
}


@pytest.fixture(params=CASES.values(), ids=CASES)
def case(request):
    return request.param


def same(a, b):
    """Whether two nests of state are equal."""
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    return torch.equal(a.cpu(), b.cpu()) if isinstance(a, torch.Tensor) else a == b


def state(model):
    return copy.deepcopy(model.get_parameters())


def test_save_and_load_keep_the_state_the_risk_settings_and_the_actions(case, tmp_path):
    model = case.model().learn(STEPS)
    model.save(tmp_path / "model")
    for device in {DEVICE, "cpu"}:
        loaded = case.algorithm.load(tmp_path / "model", device=device)
        assert loaded.device.type == loaded.policy.device.type == torch.device(device).type
        assert {name: getattr(loaded, name) for name in case.risk} == case.risk
        assert same(state(loaded), state(model)) and case.actions(loaded) == case.actions(model)


def test_a_model_is_rebuilt_without_unpickling(case, tmp_path):
    model, rebuilt = case.model().learn(STEPS), case.model(seed=1)
    model.save(tmp_path / "model")
    rebuilt.set_parameters(str(tmp_path / "model"), device=DEVICE)
    assert same(state(rebuilt), state(model)) and case.actions(rebuilt) == case.actions(model)


def test_a_newer_format_is_refused(case, tmp_path):
    model = case.model()
    model.format_version += 1
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="upgrade"):
        case.algorithm.load(tmp_path / "model", device=DEVICE)


def test_learning_continues_after_set_env_and_after_loading_with_more_envs(case, tmp_path):
    case.model().learn(STEPS).save(tmp_path / "model")
    given_later = case.algorithm.load(tmp_path / "model", device=DEVICE)
    given_later.set_env(case.env())
    for model in (given_later, case.algorithm.load(tmp_path / "model", case.env(4), device=DEVICE)):
        before = state(model)
        model.learn(STEPS, reset_num_timesteps=False)
        assert model.num_timesteps == 2 * STEPS and not same(state(model), before)
    assert model.learn(STEPS).num_timesteps == STEPS


def test_a_seed_repeats_a_run_and_another_seed_does_not(case):
    first, again, other = (state(case.model(seed=seed).learn(STEPS)) for seed in (1, 1, 2))
    assert not same(first, other)
    if DEVICE == "cpu":  # a GPU adds in no fixed order
        assert same(first, again)


def test_subprocess_envs_give_the_same_run(case):
    env = case.env(vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    runs = [case.model(env, device="cpu").learn(STEPS), case.model(device="cpu").learn(STEPS)]
    env.close()
    assert same(*map(state, runs))


def test_predict_takes_one_observation_or_any_batch_before_and_after_learning(case):
    model = case.model()
    for _ in range(2):
        batch = case.seen(model, case.env(3)).reset()
        for deterministic in (True, False):
            assert model.predict(batch, deterministic=deterministic)[0].shape == (3,)
            assert model.action_space.contains(model.predict(batch[0], deterministic=deterministic)[0])
        model.learn(STEPS)


def test_the_stock_callbacks_and_tensorboard(case, tmp_path):
    model = case.model(tensorboard_log=str(tmp_path))
    evaluation = EvalCallback(
        case.seen(model, case.env(1)),
        eval_freq=16,
        n_eval_episodes=2,
        best_model_save_path=tmp_path,
        verbose=0,
    )
    checkpoints = CheckpointCallback(16, tmp_path, save_replay_buffer=True)
    model.learn(STEPS, [evaluation, checkpoints], log_interval=1, tb_log_name="run", progress_bar=True)
    for name in ("best_model", "rl_model_64_steps"):
        assert len(case.actions(case.algorithm.load(tmp_path / name, device=DEVICE))) == 16
    tags = set(EventAccumulator(str(tmp_path / "run_1")).Reload().Tags()["scalars"])
    assert {"rollout/ep_rew_mean", "rollout/success_rate", "time/fps", "eval/mean_reward"} <= tags
    assert any(tag.startswith("risk/") for tag in tags)
    assert model.learn(10_000, StopTrainingOnMaxEpisodes(2)).num_timesteps <= 16


def test_callbacks_are_called_in_order_with_the_usual_locals(case):
    calls = []

    class Spy(BaseCallback):
        def _on_step(self):
            assert {
                "infos",
                "dones",
                "rewards",
                "actions",
                "new_obs",
                "total_timesteps",
            } <= self.locals.keys()
            calls.append("step")
            return True

    spy = Spy()
    for hook in ("training_start", "rollout_start", "rollout_end", "training_end"):
        setattr(spy, f"_on_{hook}", partial(calls.append, hook))
    case.model().learn(STEPS, spy)
    assert calls[:3] == ["training_start", "rollout_start", "step"]
    assert calls[-3:] == ["step", "rollout_end", "training_end"] and calls.count("step") == STEPS // 2


@pytest.mark.parametrize(
    ("view", "policy", "wrap"),
    [
        ("vector", "MlpPolicy", VecNormalize),
        ("vector", "MlpPolicy", partial(VecFrameStack, n_stack=2)),
        ("dict", "MultiInputPolicy", lambda env: env),
        ("dict", "MultiInputPolicy", lambda env: VecNormalize(VecFrameStack(env, 2))),
    ],
    ids=["VecNormalize", "VecFrameStack", "Dict", "all three"],
)
def test_wrappers_and_dict_observations_work_or_are_refused_by_tabular_agents(
    case, view, policy, wrap, tmp_path
):
    env = wrap(case.env(view=view))
    if case.view == "number":
        with pytest.raises(InputError, match="Discrete"):
            case.model(env, policy)
        return
    model = case.model(env, policy)
    untrained = state(model)
    model.learn(STEPS).save(tmp_path / "model")
    loaded = case.algorithm.load(tmp_path / "model", env, device=DEVICE)
    assert not same(state(loaded), untrained) and same(state(loaded), state(model))
    assert -1 <= evaluate_policy(loaded, case.seen(loaded, env), n_eval_episodes=4)[0] <= 1


@pytest.mark.parametrize("name", ["Sentinel", "Sentinel-static"])
def test_a_saved_replay_buffer_trains_as_the_original_does(name, tmp_path):
    model = CASES[name].model(device="cpu").learn(STEPS)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = Sentinel.load(tmp_path / "model", device="cpu")
    loaded.load_replay_buffer(tmp_path / "buffer")
    loaded.set_logger(model.logger)
    for learner in (model, loaded):
        learner.set_random_seed(0)
        learner.train(3, 16)
    assert same(state(loaded), state(model))

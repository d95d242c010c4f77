import numpy as np
import pytest
import torch

from drive_risk import evaluate, load
from drive_risk.callbacks import SafetyEvalCallback
from drive_risk.envs.batch import Batch
from drive_risk.runs import checkpoints, training_loop
from drive_risk.runs.plan import plan
from drive_risk.runs.training import complete
from drive_risk.wrappers import Parked

SMALL = {"n_envs": 8, "learning_starts": 16, "train_freq": 1, "batch_size": 8, "eval_episodes": 3}


def small_run(seed=0, **overrides):
    return plan("intersection", agent="dqn", seed=seed, overrides=SMALL | overrides, episodes=5)


def test_the_best_checkpoint_is_kept_and_reported(tmp_path, monkeypatch):
    scores, weights = iter([0, 2, 1, 1, 0]), []

    def score(callback, result):
        weights.append(torch.nn.utils.parameters_to_vector(callback.model.policy.parameters()))
        return next(scores)

    monkeypatch.setattr(SafetyEvalCallback, "score", score)
    run = small_run(steps=256, eval_freq=64, collision_budget=None)
    done = complete(tmp_path, run, n_threads=1, report=False)
    model = load(tmp_path)
    assert done.notes == ["Kept the checkpoint at 128 of 256 steps."]
    kept = torch.nn.utils.parameters_to_vector(model.policy.parameters())
    assert [torch.equal(kept, found) for found in weights] == [False, True, False, False, False]
    assert evaluate(model, "intersection", episodes=5).episodes.equals(done.results[0].episodes)


def test_training_choosing_and_reporting_share_no_seed(tmp_path, monkeypatch):
    reset, uses = Batch.reset, []

    def recording(batch, slots=None, seeds=None, traffic=None):
        if seeds is not None:
            uses.append({int(seed) for seed in seeds})
        return reset(batch, slots, seeds, traffic)

    monkeypatch.setattr(Batch, "reset", recording)
    complete(tmp_path / "0", small_run(0, steps=16), report=False)
    complete(tmp_path / "0", small_run(0, steps=32), resume=True, report=False)
    complete(tmp_path / "1", small_run(1, steps=16), report=False)
    training, choosing, reporting = ([seeds for seeds in uses if len(seeds) == n] for n in (8, 3, 5))
    assert len(training) == 3 and len(set().union(*training)) == 24
    assert len(set().union(*training, *choosing, *reporting)) == 24 + 3 + 5


def test_a_resumed_model_refills_its_buffer_before_it_learns_again(tmp_path, monkeypatch):
    complete(tmp_path, small_run(steps=256), n_threads=1, report=False)
    run = small_run(steps=512)
    path, checkpoint = checkpoints.latest(tmp_path, run.run)
    model = training_loop.new_model(run, "cpu", 1)
    checkpoints.restore(path, model, checkpoint)
    stored = []
    monkeypatch.setattr(type(model), "train", lambda self, **_: stored.append(self.replay_buffer.pos))
    history, _ = training_loop.learn(tmp_path, run, model, checkpoint.history, 1, False)
    assert stored == list(range(8, 33))  # a quarter of the 32 steps of each env that remain
    assert [point["timesteps"] for point in history] == [256, 512]


def test_a_recipe_changes_the_reward_in_training_only(tmp_path):
    run = small_run(steps=8, **{"reward.collision": -50, "reward.step": -50})
    result = complete(tmp_path, run, report=False).results[0]
    env = load(tmp_path).get_env()
    env.reset()
    assert env.step(np.ones(8, int))[1].max() <= -50 < result.returns.min()


def test_a_recipe_sets_how_checkpoints_are_scored(tmp_path):
    run = small_run(steps=8, collision_weight=70, min_success=1, eval_episodes=20)
    complete(tmp_path, run, report=False)
    (point,) = checkpoints.latest(tmp_path, run.run)[1].history
    assert -71 <= point["score"] < -70


def test_a_recipe_sets_the_speed_that_a_success_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(SafetyEvalCallback, "score", lambda callback, result: callback.min_speed)
    run = small_run(steps=8, min_speed=27)
    complete(tmp_path, run, report=False)
    assert checkpoints.latest(tmp_path, run.run)[1].history[0]["score"] == 27


@pytest.mark.parametrize("scenario", ["intersection", "two-way-v0"])
def test_the_effort_counts_the_collisions_of_training_alone(tmp_path, scenario):
    run = plan(scenario, agent="dqn", overrides={"steps": 400, "n_envs": 8, "eval_episodes": 20})
    model, crashes = training_loop.new_model(run, "cpu", 1), []
    step = model.env.step_wait

    def watched():
        found = step()
        crashes.extend(info["crashed"] for info, done in zip(found[3], found[2], strict=True) if done)
        return found

    model.env.step_wait = watched
    _, effort = training_loop.learn(tmp_path, run, model, [], 1, False)
    assert (effort.steps, effort.episodes, effort.collisions) == (400, len(crashes), sum(crashes))
    assert effort.collisions > 0 and effort.cpu_seconds > 0


def test_a_parked_sentinel_is_told_of_once(tmp_path):
    greedy = {"exploration_initial_eps": 0, "exploration_final_eps": 0, "learning_starts": 0}
    sizes = {"steps": 32 * 31, "n_envs": 32, "eval_episodes": 30, "gradient_steps": 0, "v_min": 0, "v_max": 1}
    run = plan("intersection", overrides=greedy | sizes)
    model = training_loop.new_model(run, "cpu", 1)
    model.q_net.head.bias.data.view(model.n_members, -1, model.n_atoms)[:, 0, -1] = 100
    with pytest.warns(Parked) as told:
        training_loop.learn(tmp_path, run, model, [], 1, False)
    assert model._parking.verdict() and [warning.category for warning in told].count(Parked) == 1

import json
from dataclasses import replace

import pandas as pd
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

from drive_risk import evaluate, make_vec_env
from drive_risk.callbacks import SafetyEvalCallback
from drive_risk.errors import InputError
from drive_risk.evaluation import CHOICE_SEED


def callback(scenario="intersection", **options):
    return SafetyEvalCallback(scenario, **{"eval_freq": 100, "episodes": 10, "n_threads": 1} | options)


def venv():
    return make_vec_env("intersection", 4, seed=0, n_threads=1)


def dqn():
    return DQN("MlpPolicy", venv(), buffer_size=1000, learning_rate=0.01, seed=0)


def test_parking_loses_to_a_driver_that_crashes_now_and_then():
    parked, driver = (
        evaluate(name, "intersection", episodes=100, n_threads=1) for name in ("cautious", "rule-based")
    )
    assert parked.collision_rate.value < driver.collision_rate.value
    for weight in (0, 10, 1000):
        score = callback(collision_weight=weight).score
        assert score(driver) > score(parked)
    stood_out_the_clock = replace(parked, episodes=parked.episodes.assign(outcome="success", mean_speed=0.1))
    assert callback().score(driver) > callback().score(stood_out_the_clock)


def test_among_drivers_collisions_outweigh_success():
    result = evaluate("reckless", "intersection", episodes=10, n_threads=1)

    def score(*outcomes):
        return callback().score(replace(result, episodes=result.episodes.assign(outcome=outcomes)))

    assert score(*["success"] * 7, *["timeout"] * 3) == pytest.approx(0.7)
    assert score(*["success"] * 9, "collision") == pytest.approx(-0.1)


def test_it_measures_on_schedule_logs_and_saves_the_best(tmp_path):
    model = PPO("MlpPolicy", VecNormalize(venv()), n_steps=16, learning_rate=0.01, seed=0)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    watcher = callback(best_model_save_path=tmp_path / "best")
    model.learn(320, callback=watcher)
    history = json.loads(json.dumps(watcher.history, allow_nan=False))
    assert [point["timesteps"] for point in history] == [100, 200, 300, 320]
    logged = pd.read_csv(tmp_path / "progress.csv")["safety/collision_rate"].dropna()
    assert logged.tolist() == [point["collision_rate"]["value"] for point in history]

    statistics = VecNormalize.load(tmp_path / "best" / "vecnormalize.pkl", venv())
    best = PPO.load(tmp_path / "best" / "best_model.zip", statistics)
    again = evaluate(best, "intersection", episodes=10, seed=CHOICE_SEED, n_threads=1)
    assert watcher.score(again) == watcher.best_score
    assert best.num_timesteps == [point["timesteps"] for point in history if point["best"]][-1]


def test_it_does_not_change_the_training():
    watched, alone = dqn().learn(400, callback=callback()), dqn().learn(400)
    assert (watched.policy.parameters_to_vector() == alone.policy.parameters_to_vector()).all()


def test_the_hook_can_stop_training():
    class Stop(BaseCallback):
        def _on_step(self):
            return False

    assert dqn().learn(1000, callback=callback(callback_on_new_best=Stop())).num_timesteps == 100


def test_a_resumed_run_keeps_its_history_and_schedule():
    first, second = callback(), callback()
    model = dqn().learn(160, callback=first)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    model.learn(80, callback=second, reset_num_timesteps=False)
    assert [point["timesteps"] for point in second.history] == [100, 160, 200, 240]


def test_mistakes_show_before_training():
    model = dqn()
    with pytest.raises(InputError, match="acts in"):
        model.learn(1000, callback=callback("highway"))
    assert model.num_timesteps == 0
    for options in ({"eval_freq": 0}, {"collision_weight": -1}, {"min_success": 0}):
        with pytest.raises(InputError, match=next(iter(options))):
            callback(**options)

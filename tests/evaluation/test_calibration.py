import random

import gymnasium as gym
import numpy as np
import pytest

from drive_risk import Sentinel, make_vec_env
from drive_risk.errors import InputError
from drive_risk.evaluation import calibrate
from drive_risk.evaluation.calibration import certify

BASELINES = {name: name for name in ("reckless", "cautious", "rule-based")}


class Dial:
    """Drives on at one risk setting and waits at the others."""

    aleatory_risk = epistemic_risk = "mean"

    def set_risk(self, aleatory, epistemic):
        self.aleatory_risk, self.epistemic_risk = aleatory, epistemic

    def __call__(self, obs):
        return np.full(len(obs), 2 if self.aleatory_risk == "cvar:0.5" else 0)


def test_the_most_successful_safe_candidate_is_certified_on_fresh_seeds():
    found = calibrate(
        BASELINES, "intersection", max_collision_rate=0.15, episodes=150, check_seed=0, n_threads=1
    )
    assert found.choice == "rule-based" and found.verdict.startswith("Certified")
    assert found.summary()["certified"].to_dict() == {"reckless": False, "cautious": True, "rule-based": True}
    chosen_on, checked_on = (
        set(stage["rule-based"].episodes["seed"]) for stage in (found.trials, found.checks)
    )
    assert chosen_on.isdisjoint(checked_on) and min(chosen_on) == 510_000_000


def test_none_may_qualify():
    found = calibrate({"<b>": "reckless"}, "intersection", max_collision_rate=0.1, episodes=50, n_threads=1)
    assert found.choice is None and found.verdict.startswith("No candidate")
    assert "<b>" not in found._repr_html_()


def test_a_model_is_tried_at_each_setting_and_left_as_it_was():
    model, settings = Dial(), [("cvar:0.9", "mean"), ("cvar:0.5", "mean"), ("cvar:0.1", "mean")]
    found = calibrate(
        model,
        "intersection",
        max_collision_rate=0.8,
        settings=settings,
        episodes=60,
        check_seed=0,
        n_threads=1,
    )
    assert found.setting == {"aleatory": "cvar:0.5", "epistemic": "mean"}
    assert model.aleatory_risk == "mean"


def test_sentinel_is_calibrated_over_the_default_settings():
    model = Sentinel("MlpPolicy", make_vec_env("intersection", n_threads=1), aleatory_risk="wang:0.5", seed=0)
    found = calibrate(model, "intersection", max_collision_rate=0.9, episodes=4, n_threads=1)
    assert len(found.trials) == 8 and model.aleatory_risk == "wang:0.5"
    with pytest.raises(InputError, match="cvr"):
        calibrate(model, "intersection", max_collision_rate=0.1, settings=[("cvr:0.1", "mean")])


def test_luck_on_the_choosing_seeds_certifies_nothing(made_up):
    def measure(name, fresh):
        return made_up("c" * 4 * fresh + "s" * 196, name)

    found = certify(["lucky"], measure, 0.03, 0.95)
    assert found.choice is None and found.upper_bounds["lucky"] == pytest.approx(0.0452, abs=1e-4)


def test_unsafe_candidates_are_seldom_certified_and_safe_ones_usually(worlds):
    wrong, _ = worlds.certified([0.0201, 0.0202, 0.0203, 0.0204], 0.02, 500, repeats=400)
    _, right = worlds.certified([0.002, 0.04], 0.02, 1000, repeats=50)
    retried, _ = worlds.certified([0.0201], 0.02, 500, repeats=200, calls=100)
    assert max(wrong, retried) <= 0.05 and right >= 0.9


@pytest.mark.parametrize(
    ("candidates", "limit", "message"),
    [
        (BASELINES, 0.0001, "at least 29,956 episodes"),
        (BASELINES, 2, "below 1"),
        ({}, 0.1, "a dict"),
        ("cautious", 0.1, "a dict"),
    ],
)
def test_hopeless_requests_are_refused_at_once(candidates, limit, message):
    with pytest.raises(InputError, match=message):
        calibrate(candidates, "intersection", max_collision_rate=limit)


def test_without_a_goal_the_fastest_safe_candidate_is_chosen():
    candidates = {name: name for name in ("cautious", "rule-based:0.7", "reckless")}
    found = calibrate(candidates, "highway", max_collision_rate=0.5, episodes=200, n_threads=1)
    slow, fast = (found.trials[name] for name in ("cautious", "rule-based:0.7"))
    assert slow.mean_speed.value < fast.mean_speed.value
    assert found.choice == "rule-based:0.7" and "m/s" in found.verdict


def test_every_call_certifies_on_seeds_of_its_own_and_can_be_repeated():
    def certificate(**options):
        random.seed(0)  # as each run of a user's script does
        np.random.seed(0)
        return calibrate({"a": "cautious"}, "intersection", max_collision_rate=0.5, episodes=20, **options)

    first, second = certificate(), certificate()
    assert set(first.checks["a"].episodes["seed"]).isdisjoint(second.checks["a"].episodes["seed"])
    assert f"from seed {first.check_seed}" in first.verdict
    assert certificate(check_seed=first.check_seed).checks["a"].episodes.equals(first.checks["a"].episodes)
    with pytest.raises(InputError, match="seeds that chose"):
        certificate(seed=100, check_seed=110)


def test_calling_again_until_it_passes_does_not_certify_an_unsafe_candidate(made_up):
    def lucky_at_last(name, fresh):
        return made_up("s" * 200 if fresh else "c" * 5 + "s" * 195, name)

    assert certify(["borderline"], lucky_at_last, 0.03, 0.95).choice is None


def test_leaving_the_road_counts_against_the_limit(made_up):
    letters = {"grass": "o" * 20 + "s" * 180, "road": "t" * 50 + "s" * 150}
    found = certify(list(letters), lambda name, fresh: made_up(letters[name], name), 0.03, 0.95)
    assert found.choice == "road" and "off-road" in found.verdict
    assert found.summary().loc["grass", "trial_offroad_rate"] == 0.1 and "Off road" in found._repr_html_()


def test_any_env_that_tells_of_crashes_can_be_calibrated():
    class Falls(gym.Wrapper):
        def step(self, action):
            obs, reward, fell, truncated, info = super().step(action)
            return obs, reward, fell, truncated, info | {"crashed": fell}

    candidates = {"push": lambda obs: [0], "balance": lambda obs: (obs[:, 2] + obs[:, 3] > 0).astype(int)}
    options = {"max_collision_rate": 0.2, "episodes": 20, "check_seed": 0}
    found = calibrate(candidates, lambda: Falls(gym.make("CartPole-v1", max_episode_steps=30)), **options)
    assert found.choice == "balance" and "mean return 30" in found.verdict and "speed" not in found.verdict
    with pytest.raises(InputError, match="no collisions to certify"):
        calibrate(candidates, "CartPole-v1", **options)

import json
import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from drive_risk.errors import InputError
from drive_risk.evaluation import METRICS, Evaluation, evaluate


def test_figures_of_five_episodes(made_up):
    result = made_up(
        "ccsst",
        duration=[2, 4, 10, 14, 30],
        distance=[100, 100, 150, 150, 0],
        mean_speed=[10, 8, 6, 6, 0],
        min_ttc=[0, 0, 0.5, 3, np.inf],
        hard_brakes=[0, 1, 3, 0, 1],
        collision_kind=[3, 4, 0, 0, 0],
        impact_speed=[7, 12, np.nan, np.nan, np.nan],
        other_crashes=[0, 0, 0, 0, 2],
    )
    expected = {
        "collision_rate": 0.4,
        "offroad_rate": 0,
        "success_rate": 0.4,
        "timeout_rate": 0.2,
        "mean_return": -0.8,
        "cvar_0.25": -3,
        "mean_speed": 6,
        "time_to_goal": 10,
        "collisions_per_km": 4,
        "near_miss_rate": 0.2,
        "min_ttc": 0.5,
        "hard_brakes_per_km": 10,
        "impact_speed": 7,
        "collision_rate/crossing": 0.2,
        "collision_rate/hit a wreck": 0,
        "other_crash_rate": 0.2,
    }
    assert result.summary()["value"][list(expected)].to_dict() == pytest.approx(expected)
    assert result.cvar(0.5).value == pytest.approx(-6 / 2.5)
    assert result.worst(3)["seed"].tolist() == [1, 0, 4]


@pytest.mark.parametrize("letters", ["s", "c", "t" * 300, "s" * 300, "cs" * 20])
@pytest.mark.parametrize("return_range", [None, (-3.0, 1.0)])
def test_whatever_is_unbounded_says_why(made_up, letters, return_range):
    for key, found in made_up(letters, return_range=return_range, min_ttc=np.inf).metrics.items():
        assert math.isfinite(found.high - found.low) != bool(found.note), key


def test_an_unknown_range_is_judged_only_from_enough_crashes(made_up):
    assert made_up("c" * 4 + "s" * 200, return_range=None).mean_return.low == -math.inf
    assert made_up("c" * 5 + "s" * 200, return_range=None).mean_return.low > 0.7


def test_another_confidence_and_bad_input(made_up):
    result = made_up("s" * 100)
    assert result.at(0.9).collision_rate.high == pytest.approx(1 - 0.05 ** (1 / 100))
    for bad in (lambda: result.at(95), lambda: result.cvar(0), lambda: result.var(math.nan)):
        with pytest.raises(InputError, match="above 0"):
            bad()
    with pytest.raises(InputError, match="lacks the columns min_ttc"):
        Evaluation(result.episodes.drop(columns="min_ttc"))
    with pytest.raises(InputError, match="seed 1 is not a finite"):
        made_up("ss", return_=[1, np.nan])


def test_a_notebook_shows_every_metric_and_keeps_the_name_as_text(made_up):
    html = made_up("cs", name="<b>=1+1")._repr_html_()
    assert "&lt;b&gt;=1+1" in html and "<b>" not in html
    assert all(metric.label in html for key, metric in METRICS.items() if key != "mean_cost")


@pytest.fixture
def saved(tmp_path):
    result = evaluate("reckless", "intersection", episodes=20, name="é <b>", confidence=0.9, n_threads=1)
    result.save(tmp_path)
    return result


def test_saving_loses_nothing(saved, tmp_path):
    loaded = Evaluation.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.episodes, saved.episodes, check_exact=True)
    assert loaded.describe() == saved.describe() and loaded.scenario == saved.scenario
    stored = json.loads((tmp_path / "metrics.json").read_text(), parse_constant=pytest.fail)
    assert stored["metrics"]["collision_rate"]["high"] == saved.collision_rate.high


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("metrics.json", lambda text: text.replace('"format_version": 1', '"format_version": 2'), "newer"),
        ("metrics.json", lambda text: text[:50], "not an evaluation's"),
        ("metrics.json", lambda text: "[]", "metrics.json"),
        ("episodes.csv", lambda text: "\n".join(text.splitlines()[:5]), "has 4 episodes"),
        ("episodes.csv", lambda text: text.replace("success", "won"), "unknown outcome 'won'"),
        ("episodes.csv", lambda text: text.replace("min_ttc", "ttc"), "not a table of episodes"),
        ("episodes.csv", lambda text: "", "not a table of episodes"),
    ],
)
def test_damaged_files_are_refused(saved, tmp_path, file, change, message):
    (tmp_path / file).write_text(change((tmp_path / file).read_text()))
    with pytest.raises(InputError, match=message):
        Evaluation.load(tmp_path)


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        Evaluation.load(tmp_path / "none")


@pytest.mark.parametrize(
    ("returns", "measured", "bounds"),
    [
        (np.arange(20, 40), (), (0, 58)),
        (-np.arange(20, 40), (), (-58, 0)),
        (np.full(20, 500), (), (0, math.inf)),
        (np.full(20, -13), (), (-math.inf, 0)),
        (np.zeros(20), (), (-math.inf, math.inf)),
        (np.arange(20, 40), ("crashed",), (-math.inf, 58)),
    ],
)
def test_the_range_allowed_for_where_the_env_tells_no_outcome(made_up, returns, measured, bounds):
    assert replace(made_up("t" * 20, "a", None, return_=returns), measured=measured).return_bounds == bounds


def test_a_cost_that_was_seldom_seen_has_no_upper_bound_and_costs_may_be_negative(made_up):
    def mean_cost(costs):
        return Evaluation(made_up("t" * 100).episodes.assign(cost=costs)).mean_cost

    rare = mean_cost(1.0 * (np.arange(100) < 2))
    assert rare.low > 0 and rare.high == math.inf and "range of costs" in rare.note
    signed = mean_cost(np.arange(100.0) % 10 - 9)
    assert -6 < signed.low < -4.5 < signed.high < -3


def test_hard_brakes_allow_for_an_unseen_episode_full_of_them(made_up):
    found = made_up("s" * 1000, length=30, duration=30, distance=1000).hard_brakes_per_km
    assert found.high == pytest.approx(30 * 3.69 / 1000, rel=0.02)


def test_the_repr_shows_off_road_where_it_occurs(made_up):
    assert "off road 50%" in repr(made_up("os" * 50)) and "off road" not in repr(made_up("cs"))


def test_an_evaluation_of_a_live_env_can_be_pickled(made_up):
    result = replace(made_up("cs"), env=lambda: None)
    assert result.at(0.9).env is result.env
    assert pickle.loads(pickle.dumps(result)).collision_rate == result.collision_rate

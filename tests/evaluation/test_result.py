import json
import math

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

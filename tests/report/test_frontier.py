import json

import numpy as np
import pytest

from drive_risk import Evaluation, evaluate
from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.task import COLLISION, SUCCESS, TIMEOUT
from drive_risk.report import write_report
from drive_risk.report.entries import family_of, sections_of
from drive_risk.report.frontier import frontier
from drive_risk.wrappers.episode_log import EPISODE, episode_table


def made_up(name, collisions, successes, scenario="intersection", speed=20.0):
    """A result of 1,000 episodes."""
    rows = np.zeros(1000, EPISODE)
    counts = [collisions, successes, len(rows) - collisions - successes]
    rows["outcome"] = np.repeat([COLLISION, SUCCESS, TIMEOUT], counts)
    rows["seed"], rows["return"], rows["mean_speed"] = (
        np.arange(len(rows)),
        np.repeat([-3, 1, 0], counts),
        speed,
    )
    return Evaluation(episode_table(rows), name, load_scenario(scenario), "compiled", return_range=(-3, 1))


def chart_of(*results):
    chart = frontier(sections_of(results)[0])
    return chart, {mark["entry"].name: mark for mark in chart["marks"]}


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("ppo reward.collision=-10", "ppo"),
        ("ppo learning_rate=[0.1, 0.01] gamma=1 (highway)", "ppo"),
        ("sentinel static (highway)", "sentinel static"),
        ("rule-based:1.5", "rule-based"),
        ("pretrained:highway", "pretrained:highway"),
    ],
)
def test_a_family_is_a_name_less_its_setting(name, family):
    assert family_of(name) == family


def test_collisions_are_on_a_log_axis_and_a_line_skips_beaten_settings():
    settings = [("a k=1", 1, 500), ("a k=2", 10, 400), ("a k=3", 100, 900), ("b", 0, 0)]
    chart, marks = chart_of(*(made_up(*setting) for setting in settings))
    first, second, third = (marks[f"a k={k}"] for k in (1, 2, 3))
    assert second["x"][0] - first["x"][0] == pytest.approx(third["x"][0] - second["x"][0], abs=0.2)
    assert second["x"][1] < second["x"][0] < second["x"][2]
    assert chart["lines"][0]["line"] == " ".join(f"{m['x'][0]:g},{m['y'][0]:g}" for m in (first, third))
    assert [mark["entry"].colour for mark in marks.values()] == [0, 0, 0, 1]
    assert marks["b"]["unseen"] and marks["b"]["x"][0] == chart["x"](1 - 0.025 ** (1 / 1000))


def test_speed_stands_in_for_success_where_the_goal_is_to_survive():
    chart, marks = chart_of(made_up("slow", 1, 999, "highway", 20), made_up("fast", 100, 900, "highway", 28))
    assert chart["key"] == "mean_speed" and marks["fast"]["y"][0] < marks["slow"]["y"][0]


def test_a_parked_car_does_not_flatten_a_crowd():
    chart, marks = chart_of(*(made_up(f"a k={k}", k, 900 + k) for k in range(9)), made_up("parked", 0, 0))
    assert chart["y"].low > 0.89 and marks["parked"]["y"][0] == chart["ledge"] > chart["y"].start


def test_of_a_crowd_only_the_best_is_replayed_and_all_are_listed(tmp_path):
    best = evaluate("rule-based", "intersection", episodes=4, name="a k=best", n_threads=1)
    results = [*(made_up(f"{family} k={k}", 500 + k, 0) for family in "ab" for k in range(5)), best]
    policies = {result.name: "rule-based" for result in results}
    path = write_report(tmp_path / "a.html", results, policies=policies, audit_steps=1)
    html, content = path.read_text(encoding="utf-8"), json.loads(path.with_suffix(".json").read_text())
    assert [row["policy"] for row in content["audit"]] == ["a k=best"] and len(content["results"]) == 11
    assert html.count("Worst episodes of") == 1 and html.count('class="whisker') == 11
    assert "Returns of a k=best" in html and "Returns of b k=0" in html and html.count("Returns of ") == 2

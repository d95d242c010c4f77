import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from playwright.sync_api import expect, sync_playwright

from drive_risk import Evaluation, Sentinel, evaluate, make_env
from drive_risk.envs.gym_env import DrivingEnv
from drive_risk.errors import InputError
from drive_risk.report import write_report

NAME = "<b>=1+1"
FORMULA = "=1+1'\"></script><img src=x>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def run(policy, scenario="intersection", **options):
    return evaluate(policy, scenario, **{"episodes": 40, "n_threads": 1} | options)


def point(timesteps, value):
    rate = {"value": value, "low": value / 2, "high": 2 * value}
    unbounded = {"value": -value, "low": None, "high": 1.0}
    return {
        "timesteps": timesteps,
        "score": -value,
        "collision_rate": rate,
        "success_rate": rate,
        "mean_return": unbounded,
    }


@pytest.fixture(scope="module")
def results():
    runs = [run("rule-based", name=FORMULA), run("reckless", name=FORMULA)]
    return [run("cautious"), run("reckless", name=NAME), *runs, run("reckless", "overtaking", name=NAME)]


@pytest.fixture(scope="module")
def report(results, tmp_path_factory):
    return write_report(
        tmp_path_factory.mktemp("report") / "report.html",
        results,
        policies={NAME: "reckless"},
        curves={NAME: [point(0, 0.4), point(5000, 0.1)], FORMULA: [point(100, 0.2)]},
        settings={"note": FORMULA},
        command=f"drive-risk evaluate {FORMULA}",
        title=NAME,
        audit_steps=2,
    )


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.mark.parametrize("width", [1280, 360])
def test_it_loads_offline_without_errors_and_fits_the_screen(browser, report, results, width):
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    problems, requests = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert (problems, requests) == ([], [report.as_uri()])
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.inner_text("h1") == page.title() == NAME and page.locator("img").count() == 0
    assert page.locator("#overview tbody .who span:last-child").all_inner_texts() == [
        NAME,
        FORMULA,
        "cautious",
    ]
    assert results[1].collision_rate.parts("%")[0] in page.inner_text(".headline")
    assert page.locator("#scenario-2 .crash").count() == results[-1].ended("collision").sum()
    assert "4 of 4 episodes ended the same way" in page.inner_text("#audit")


def test_the_worst_episodes_play(browser, report, results):
    page = browser.new_page(reduced_motion="reduce")
    page.goto(report.as_uri())
    clip, status = page.locator(".clip").first, page.locator(".clip .status").first
    assert f"Seed {results[1].worst(1)['seed'].item()}" in clip.inner_text()
    crash = clip.locator("canvas").evaluate("canvas => canvas.toDataURL()")
    clip.locator("input").fill("0")
    expect(status).to_contain_text("0.1 s")
    assert clip.locator("canvas").evaluate("canvas => canvas.toDataURL()") != crash
    clip.get_by_role("button", name="Play").click()
    expect(status).not_to_contain_text("0.1 s")
    assert page.locator(".warning").count() == 0


def test_the_figures_stand_beside_it_with_names_as_text(report, results):
    with report.with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["metric"] == "collision_rate"]
    assert [row["policy"] for row in rows] == [NAME, "'" + FORMULA, "cautious", NAME]
    mean = (results[2].collision_rate.value + results[3].collision_rate.value) / 2
    assert (rows[1]["runs"], float(rows[1]["value"])) == ("2", pytest.approx(mean))
    content = json.loads(report.with_suffix(".json").read_text(), parse_constant=pytest.fail)
    assert content["results"][1]["policy"] == FORMULA and content["audit"][0]["same_collisions"] == 1


def test_it_says_what_was_not_checked_or_does_not_match(results, tmp_path):
    html = write_report(
        tmp_path / "a.html", results[1], policies={NAME: "cautious"}, audit_steps=0
    ).read_text()
    assert "Not audited" in html and "This replay ends otherwise" in html


def test_monitored_episodes_and_a_single_one_make_a_report(results, tmp_path):
    for result in (Evaluation(results[1].episodes), Evaluation(results[0].episodes[:1])):
        html = write_report(tmp_path / "a.html", result).read_text()
        assert "No lower bound: the range of returns is unknown" in html
        assert '"nan"' not in html and '"inf"' not in html


def test_other_settings_of_a_scenario_get_their_own_section(tmp_path):
    results = [run("reckless", name="a", episodes=2, config=config) for config in (None, {"duration": 20})]
    content = json.loads(write_report(tmp_path / "a.html", results).with_suffix(".json").read_text())
    assert [result["scenario"] for result in content["results"]] == ["intersection", "intersection (2)"]


def test_bad_input_writes_nothing(results, tmp_path):
    for name, evaluations, options, message in (
        ("a.json", results, {}, "must end in .html"),
        ("a.html", [], {}, "one or more"),
        ("a.html", [results[0], replace(results[1], confidence=0.9)], {}, "same confidence"),
        ("a.html", results, {"policies": {"other": "reckless"}}, "unknown evaluated policy"),
    ):
        with pytest.raises(InputError, match=message):
            write_report(tmp_path / name, evaluations, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b"policy,score\nmine,1\n"),
        ("a.csv", b"policy,scenario,runs,metric,value,low,high,episodes,note,my remark\n"),
        ("a.csv", b""),
        ("a.json", b'{"format_version": 1, "results": []}'),
        ("a.json", b"[1]"),
        ("a.json", b"\xff\x00\x01"),
    ],
)
def test_a_users_own_file_beside_the_page_is_never_replaced(results, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}, which exists"):
        write_report(tmp_path / "a.html", results[1], policies={NAME: pytest.fail})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: content}


def test_the_files_of_an_earlier_report_are_replaced(results, tmp_path):
    for name in ("report.json", "report.csv"):
        shutil.copy(Path(__file__).parents[1] / "fixtures" / "v1" / name, tmp_path)
    for name in ("second", "third"):
        write_report(tmp_path / "report.html", replace(results[1], name=name))
        assert all(name in path.read_text(encoding="utf-8") for path in tmp_path.iterdir())


def test_every_runs_learning_curve_is_drawn(results, tmp_path):
    runs = [[point(0, 0.4), point(5000, rate)] for rate in (0.1, 0.2, 0.3)]
    path = write_report(tmp_path / "a.html", results[2:4], curves={FORMULA: [*runs, []]})
    html = path.read_text(encoding="utf-8")
    assert html.count('<g class="curve') == 3 * 3 and "Off road during training" not in html
    assert json.loads(path.with_suffix(".json").read_text())["curves_by_run"][FORMULA] == runs


def test_off_road_shows_wherever_it_occurs(browser, results, tmp_path):
    episodes = results[1].episodes.copy()
    episodes.loc[:9, "outcome"] = "offroad"
    history = [point(0, 0.4) | {"offroad_rate": point(0, 0.2)["collision_rate"]}]
    evaluations = [replace(results[1], episodes=episodes), results[-1]]
    page = browser.new_page()
    page.goto(write_report(tmp_path / "a.html", evaluations, curves={NAME: history}).as_uri())
    assert "Off road\n25%" in page.inner_text(".headline")
    places = ("#overview", "#scenario-1 .results", "#training", "#scenario-2 .results")
    assert [page.inner_text(place).lower().count("off road") for place in places] == [1, 1, 1, 0]


def steady(action):
    return lambda obs: np.full(len(obs), action)


def test_policies_that_only_share_a_default_name_keep_their_own_rows(tmp_path):
    results = [run(steady(action), place) for place in ("intersection", "overtaking") for action in (0, 2)]
    content = json.loads(write_report(tmp_path / "a.html", results).with_suffix(".json").read_text())
    assert [row["policy"] for row in content["results"]] == 2 * ["function", "function #2"]
    rates = [row["metrics"]["collision_rate"]["value"] for row in content["results"]]
    assert rates == [result.collision_rate.value for result in results]


def test_an_env_without_traffic_shows_only_what_was_measured(browser, tmp_path):
    result = run(steady(0), "CartPole-v1", name="push")
    page, problems = browser.new_page(offline=True, reduced_motion="reduce"), []
    page.on("pageerror", problems.append)
    page.goto(write_report(tmp_path / "a.html", result, policies={"push": steady(0)}).as_uri())
    text = page.locator("body > :not(script)").all_text_contents()
    assert not [
        word for word in ("ollision", "uccess", "imeout", "peed", "Audit", "nan") if word in str(text)
    ]
    assert result.mean_return.parts()[0] in page.inner_text(".headline") and not problems
    assert page.locator(".clip img").evaluate_all("all => all.map(img => img.naturalWidth)") == [400] * 3
    assert "collision" not in (tmp_path / "a.csv").read_text()


def test_clips_and_the_audit_step_the_users_wrappers(tmp_path):
    env = DrivingEnv("intersection")
    flat_out = gym.wrappers.TransformAction(env, lambda action: 2, env.action_space)
    result = run(steady(0), flat_out, name="mine", episodes=10)
    assert result.collision_rate.value > 0
    html = write_report(tmp_path / "a.html", result, policies={"mine": steady(0)}, audit_steps=2).read_text()
    assert "2 of 2 episodes ended the same way" in html
    assert "impact at" in html and "ends otherwise" not in html
    result.save(tmp_path / "saved")
    html = write_report(
        tmp_path / "a.html", Evaluation.load(tmp_path / "saved"), policies={"mine": steady(0)}
    )
    assert "No episode of mine is replayed" in html.read_text() and "Not audited" in html.read_text()


def test_returns_that_a_wrapper_changed_do_not_pass_for_the_scenarios(results, tmp_path):
    doubled = run(
        steady(2), gym.wrappers.TransformReward(DrivingEnv("intersection"), lambda r: 2 * r), episodes=3
    )
    path = write_report(tmp_path / "a.html", [results[1], doubled], policies={"function": steady(2)})
    titles = [row["scenario"] for row in json.loads(path.with_suffix(".json").read_text())["results"]]
    assert titles == ["intersection", "intersection, changed by wrappers"]


@pytest.mark.parametrize("n_members", [1, 3])
def test_an_ensembles_disagreement_is_shown(tmp_path, n_members):
    model = Sentinel("MlpPolicy", make_env("highway"), n_members=n_members, v_min=0, v_max=8, n_atoms=2)
    model.q_net.head.weight.data.zero_()
    wins = torch.tensor([0.25, 0.5, 0.75][:n_members])  # expected returns of 2, 4 and 6
    model.q_net.head.bias.data[:, 0] = torch.stack([1 - wins, wins], 1).log().repeat(1, 5)
    result = run(model, "highway", episodes=4, name="ours")
    page = write_report(tmp_path / "report.html", result, policies={"ours": model}, audit_steps=0).read_text()
    shown = ["±1.6 in the median step" in page, r"members \u00b11.6" in page]
    assert shown == [n_members > 1] * 2

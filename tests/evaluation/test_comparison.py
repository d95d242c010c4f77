from dataclasses import replace

import numpy as np
import pytest

from drive_risk.errors import InputError
from drive_risk.evaluation import compare, evaluate
from drive_risk.evaluation.aggregation import mean_over_runs, run_margin


def crashing(count, n=1000):
    return "c" * count + "s" * (n - count)


def test_pairing_shows_what_separate_intervals_cannot(made_up):
    a, b = made_up(crashing(100), "a"), made_up(crashing(110), "b")
    found = compare(a, b)
    assert a.collision_rate.high > b.collision_rate.low
    assert (found.safer, found.discordant) == ("a", (0, 10))
    assert found.p_value == pytest.approx(2 / 2**10)
    assert found.differences["collision_rate"].value == pytest.approx(-0.01)
    assert found.summary().loc["mean_return", "difference"] == pytest.approx(0.04)
    assert compare(b, a).safer == "a"


def test_mcnemar_counts_only_the_episodes_that_differ(made_up):
    found = compare(made_up("cc" + "s" * 8 + "c" * 30), made_up("ss" + "c" * 8 + "c" * 30))
    assert found.p_value == pytest.approx(2 * (1 + 10 + 45) / 1024)
    assert found.safer is None and found.verdict.startswith("Neither")


def test_no_collisions_on_either_side_prove_no_equality(made_up):
    found = compare(made_up("s" * 100), made_up("s" * 100))
    assert found.p_value == 1
    assert found.differences["collision_rate"].high == pytest.approx(0.036, abs=0.001)


def test_a_lucky_training_seed_does_not_decide(made_up):
    a = [made_up(crashing(count), "a") for count in (5, 60, 70)]
    b = [made_up(crashing(count), "b") for count in (50, 65, 80)]
    assert compare(a[0], b[0]).safer == "a"
    assert compare(a, b).safer is None


def test_runs_that_all_differ_do(made_up):
    a = [made_up(crashing(count), "a") for count in (5, 6, 7, 8, 9)]
    b = [made_up(crashing(count), "b") for count in (50, 52, 54, 56, 58)]
    found = compare(a, b)
    assert (found.safer, found.p_value) == ("a", pytest.approx(2 / 252))
    assert compare(a, b[0]).p_value == pytest.approx(2 / 32)


def test_too_few_runs_for_any_verdict_are_pointed_out(made_up):
    found = compare([made_up(crashing(5))] * 3, [made_up(crashing(500))] * 3)
    assert found.safer is None and "too few" in found.verdict


def test_the_mean_over_runs_includes_their_spread(made_up):
    found = mean_over_runs([made_up(crashing(count)) for count in (100, 200, 300)], "collision_rate")
    assert (found.value, found.low) == (pytest.approx(0.2), 0)
    assert found.high == pytest.approx(0.2 + 4.303 * 0.1 / 3**0.5 * (1 + 1.5 / 3**0.5), abs=0.002)


def test_paired_intervals_cover_a_known_truth(worlds):
    found = worlds.runs_coverage("1% collisions", (1, 1), worlds.STEADY, 200, repeats=200, ratio=3)
    assert found["coverage"].min() >= 0.93


@pytest.mark.parametrize(
    ("world", "design", "runs", "episodes"),
    [("10% collisions", (10, 1), "STEADY", 200), ("pole", (3, 1), "SKEWED", 2000)],
)
def test_p_values_and_means_over_runs_hold(worlds, world, design, runs, episodes):
    found = worlds.runs_coverage(world, design, getattr(worlds, runs), episodes, repeats=60)["coverage"]
    assert found["p > 0.05"] >= 0.93 and found.min() >= 0.9


def test_the_margin_between_runs_covers_skewed_ones():
    rng = np.random.default_rng(0)
    for k in (2, 3, 10):
        runs = rng.exponential(size=(40_000, k))
        margins = run_margin(runs[0], 0.95) * runs.std(axis=1) / runs[0].std()
        assert 0.948 <= np.mean(abs(runs.mean(axis=1) - 1) <= margins) <= 0.96


def test_runs_whose_tails_agree_allow_for_one_whose_tail_differs(made_up):
    rare = mean_over_runs([made_up(crashing(100, 10_000))] * 3, "var_0.05")
    missed = 1 - 0.025 ** (1 / 3)
    assert (rare.value, rare.low) == (1, pytest.approx(1 - 4 * missed))
    full = mean_over_runs([made_up(crashing(1000, 10_000))] * 3, "cvar_0.05")
    assert (full.value, full.high) == (-3, pytest.approx(-3 + 3.2 * missed))


def test_without_collisions_cost_or_else_return_is_tested(made_up):
    def plain(name, returns, **columns):
        result = made_up("t" * 100, name, None, return_=returns)
        return replace(result, episodes=result.episodes.assign(**columns), measured=())

    steps = 20.0 + np.arange(100) % 10
    found = compare(plain("short", steps), plain("long", steps + 30))
    assert list(found.differences) == ["mean_return", "cvar_0.05"]
    assert found.verdict.startswith("long has the higher return") and found.p_value < 1e-6
    assert compare(plain("a", steps), plain("b", steps[::-1])).p_value == 1
    found = compare(plain("thrifty", steps, cost=steps), plain("long", steps + 30, cost=steps + 30))
    assert (found.tested, found.safer, found.differences["mean_cost"].value) == ("mean_cost", "thrifty", -30)


def test_what_cannot_be_paired_is_refused():
    def run(scenario="intersection", **options):
        return evaluate("reckless", scenario, episodes=3, n_threads=1, **options)

    for other, message in (
        (run(seed=1), "different seeds"),
        (run("overtaking"), "different scenarios"),
        (run(config={"duration": 20}), "different scenarios"),
        ([], "a list of them"),
        ("reckless", "result of `evaluate`"),
    ):
        with pytest.raises(InputError, match=message):
            compare(run(), other)


def test_names_stay_text_in_a_notebook(made_up):
    assert "<b>" not in compare(made_up("cs", "<b>"), made_up("ss"))._repr_html_()


def test_a_p_value_too_small_to_hold_is_not_written_as_zero(made_up):
    assert "p < 1e-300" in compare(made_up("s" * 2000, "a"), made_up("c" * 2000, "b")).verdict


def test_ten_runs_that_agree_do_not_outweigh_the_luck_of_the_episodes(made_up):
    runs, fixed = [made_up("c" * 2 + "s" * 98, "a")] * 10, made_up("ss" + "c" * 3 + "s" * 95, "b")
    assert compare(runs, fixed).p_value > 0.5
    assert compare(runs, [fixed] * 10).p_value > 0.5


def test_copies_of_a_run_have_the_p_value_of_one(made_up):
    a, b = made_up("cc" + "s" * 98), made_up("ss" + "c" * 8 + "s" * 90)
    assert compare([a] * 10, b).p_value == pytest.approx(compare(a, b).p_value, rel=0.1)


def test_a_difference_stays_within_what_is_possible(made_up):
    found = compare([made_up(crashing(count, 10)) for count in (0, 10)], made_up(crashing(1, 10))).differences
    limits = {"collision_rate": 1, "success_rate": 1, "mean_return": 4, "cvar_0.05": 4, "mean_speed": 40}
    assert (found["collision_rate"].low, found["mean_return"].high) == (-1, 4)
    assert all(-limits[key] <= d.low <= d.high <= limits[key] for key, d in found.items())


def test_the_mean_over_runs_stays_within_the_range_of_returns(made_up):
    found = mean_over_runs([made_up(crashing(count, 10)) for count in (0, 10)], "mean_return")
    assert (found.low, found.high) == (-3, 1)


def test_a_figure_of_one_run_says_nothing_about_the_others(made_up):
    runs = [made_up("c" * 50, impact_speed=5), made_up("s" * 50)]
    found = mean_over_runs(runs, "impact_speed")
    assert (found.value, found.low, found.high) == (5, 0, float("inf")) and found.note


def test_leaving_the_road_is_no_way_to_be_safer(made_up):
    found = compare(made_up("o" * 60 + "s" * 40, "grass"), made_up("c" * 20 + "s" * 80, "road"))
    assert (found.safer, found.discordant) == ("road", (40, 0))
    assert "off road +60%" in found.verdict and "Off road" in found._repr_html_()
    assert "offroad_rate" not in compare(made_up("cs"), made_up("ss")).differences

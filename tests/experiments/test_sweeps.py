import threading

import gymnasium
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from scipy.stats import beta

from drive_risk import Evaluation, evaluate, load, shielded, sweep
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import load_scenario
from drive_risk.errors import InputError
from drive_risk.evaluation import Sweep


def idle(obs):
    return np.ones(len(obs), int)


def test_every_cell_equals_a_separate_evaluation():
    vary = {
        "traffic.speed": np.array([1.3, 0.8]),
        "sensing.latency": (0, 0.4),
        "config.duration": range(10, 21, 10),
    }
    found = sweep("rule-based", "overtaking", vary, episodes=40, seed=7)
    assert len(found.table) == 8 and found.table["traffic.speed"].tolist() == [0.8] * 4 + [1.3] * 4
    for (_, row), result in zip(found.table.iterrows(), found.evaluations, strict=True):
        tables = {"traffic": {"speed": row["traffic.speed"]}, "sensing": {"latency": row["sensing.latency"]}}
        tables["config"] = {"duration": int(row["config.duration"])}
        alone = evaluate("rule-based", {"extends": "overtaking"} | tables, episodes=40, seed=7)
        pd.testing.assert_frame_equal(result.episodes, alone.episodes)
        assert (row["success_rate"], row["collision_rate_high"]) == (
            alone.success_rate.value,
            alone.collision_rate.high,
        )
    assert found.table["success_rate"].nunique() > 3


def test_a_nested_key_of_an_id_changes_nothing_beside_it():
    [result] = sweep(
        idle, "intersection-v0", {"config.action.target_speeds": [[0, 3, 6]]}, episodes=20
    ).evaluations
    action = load_scenario("intersection-v0").config["action"] | {"target_speeds": [0, 3, 6]}
    assert result.episodes.equals(
        evaluate(idle, "intersection-v0", config={"action": action}, episodes=20).episodes
    )


def test_a_survey_tries_the_keys_that_apply_and_finds_the_known_weakness():
    found = sweep(load("pretrained:overtaking"), "overtaking", episodes=100)
    assert "disturbances.failure_to_yield" not in found.axes and found.axes["observation.sight"] == [50, 100]
    assert found.table.loc[0, ["traffic.speed", "observation.sight", "sensing.latency"]].tolist() == [
        1,
        150,
        0,
    ]
    ranking = found.ranking
    assert ranking["harm"].is_monotonic_decreasing and ranking["harm"].iloc[-1] < 0.05
    assert ranking.set_index("key").loc["observation.sight", "value"] == 50
    assert {"observation.sight", "sensing.latency"} <= set(ranking["key"][:3])
    assert "observation.sight" not in sweep(idle, "merge-v0", episodes=2).axes


def test_a_survey_leaves_out_what_other_drivers_cannot_take():
    linear = {"other_vehicles_type": "highway_env.vehicle.behavior.AggressiveVehicle"}
    keys = sweep(idle, "highway-fast-v0", config=linear, episodes=2).axes
    assert "sensing.latency" in keys and "traffic.speed" not in keys


def made_up(points, crashes, limit=0.1, episodes=200):
    """A sweep whose points have these numbers of collisions."""
    table = evaluate(idle, "highway", episodes=episodes).episodes
    results = [
        Evaluation(table.assign(outcome=np.where(np.arange(episodes) < k, "collision", "success")))
        for k in crashes
    ]
    return Sweep(load_scenario("highway"), points, results, limit)


def test_the_certified_range_allows_for_the_points_tried_and_has_no_holes():
    speeds = [0.6, 0.8, 1.0, 1.2, 1.4, 1.6]
    found = made_up([{"traffic.speed": speed} for speed in speeds], [0, 11, 0, 2, 50, 0])
    assert found.upper_bounds[1] == pytest.approx(beta.ppf(1 - 0.05 / 6, 12, 189))
    assert beta.ppf(0.95, 12, 189) < 0.1 < found.upper_bounds[1]
    assert found.certified == {"traffic.speed": (1.0, 1.2)} and "traffic.speed 1 to 1.2" in found.verdict
    assert found.table["certified"].tolist() == [True, False, True, True, False, True]

    grid = [
        {"traffic.speed": speed, "sensing.dropout": share}
        for speed in (0.8, 1.0, 1.2)
        for share in (0, 0.1, 0.2)
    ]
    assert made_up(grid, [0, 0, 99, 0, 0, 99, 99, 0, 0]).certified == {
        "traffic.speed": (0.8, 1.0),
        "sensing.dropout": (0, 0.1),
    }
    assert made_up(grid, [99] * 9).certified is None

    survey = [{}, {"traffic.speed": 0.8}, {"traffic.speed": 1.2}, {"sensing.dropout": 0.1}]
    assert made_up(survey, [0, 0, 99, 99]).certified == {
        "traffic.speed": (0.8, 1.0),
        "sensing.dropout": (0, 0),
    }
    assert made_up(survey, [99, 0, 0, 0]).certified is None


def test_workers_and_a_cluster_give_the_same_table():
    policy, vary = shielded(load("pretrained:overtaking")), {"traffic.speed": [0.6, 1, 1.4]}
    here = sweep(policy, "overtaking", vary, episodes=20).table
    pd.testing.assert_frame_equal(sweep(policy, "overtaking", vary, episodes=20, workers=2).table, here)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=1, processes=False, scheduler_kwargs={"dashboard": False}, **local
    ) as cluster:
        there = sweep(policy, "overtaking", vary, episodes=20, scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(there.table, here)


def test_a_long_sweep_stays_here_if_its_policy_cannot_be_sent(monkeypatch):
    monkeypatch.setattr("drive_risk.experiments.sweeps.WORTH_WORKERS", 0)
    lock, vary = threading.Lock(), {"traffic.speed": [0.8, 1, 1.2]}

    def locked(obs):
        with lock:
            return idle(obs)

    assert len(sweep(locked, "highway", vary, episodes=2, n_threads=2).table) == 3
    with pytest.raises(InputError, match="cannot be sent"):
        sweep(locked, "highway", vary, episodes=2, workers=2)


@pytest.mark.parametrize(
    ("scenario", "vary", "options", "cause"),
    [
        ("highway", {"speed": [1]}, {}, "'speed'; did you mean 'traffic.speed'"),
        ("highway", {"traffic.sped": [1]}, {}, "did you mean 'speed'"),
        ("highway-fast-v0", {"config.lane_count": [2]}, {}, "did you mean 'lanes_count'"),
        ("highway", {"traffic.speed": [1, 9]}, {}, "traffic.speed = 9: .*between 0.1 and 3"),
        ("highway", {"traffic.speed": 1.2}, {}, "needs a list"),
        ("highway", {"traffic.speed": []}, {}, "at least one"),
        ("highway", {}, {}, "maps scenario keys"),
        ("highway", {"config.duration": range(10**9)}, {}, "at most 10,000"),
        ("highway-fast-v0", {"observation.sight": [50]}, {}, "would do nothing"),
        ("highway", {"traffic.speed": [1]}, {"max_collision_rate": 1e-4}, "takes at least 29,9"),
        (lambda: gymnasium.make("merge-v0"), None, {}, "not an env"),
    ],
)
def test_mistakes_are_named(scenario, vary, options, cause):
    with pytest.raises(InputError, match=cause):
        sweep(idle, scenario, vary, **options)


def test_a_scenario_may_be_a_dict_and_what_was_drawn_is_in_each_row(tmp_path):
    given = {"extends": "overtaking-robust", "traffic": {"arrival_rate": 1.5, "time_gap": {"choice": (1, 2)}}}
    result, batch = evaluate(idle, given, episodes=9, seed=4), Batch(given, 9)
    assert "extends" in given and result.place == "overtaking-robust-variant"
    batch.reset(seeds=4 + np.arange(9))
    drawn = [name for name in result.episodes if "." in name]
    assert drawn == ["traffic.time_gap", "traffic.speed", "sensing.position_noise", "sensing.latency"]
    for name in drawn:
        table, key = name.split(".")
        np.testing.assert_array_equal(result.episodes[name], batch.state.slots[table][key])
    result.save(tmp_path)
    pd.testing.assert_frame_equal(Evaluation.load(tmp_path).episodes, result.episodes)
    with pytest.raises(InputError, match=r"the scenario's dict: .*did you mean 'traffic'"):
        evaluate(idle, {"extends": "highway", "trafic": {}})
    with pytest.raises(InputError, match="would do nothing"):
        evaluate(idle, {"extends": "highway", "config": {"collision_reward": -5}})

import numpy as np
import pytest
from scipy import stats

from drive_risk.envs.batch import Batch
from drive_risk.envs.task import OUTCOMES, outcomes
from drive_risk.envs.view import FEATURES, view_scale
from drive_risk.errors import InputError
from drive_risk.sim.records import FACTS


def trace(scenario, seeds, n_threads):
    batch = Batch(scenario, len(seeds), n_threads=n_threads)
    first = batch.reset(seeds=seeds)
    return np.stack([first, *(batch.step((np.array(seeds) + k) % 3).obs for k in range(12))], 1)


@pytest.mark.parametrize("scenario", ["intersection-hazards", "intersection-aggressive", "highway-v0"])
def test_episodes_depend_on_neither_batch_nor_threads(scenario):
    together = trace(scenario, range(100), n_threads=3)
    np.testing.assert_array_equal(together, trace(scenario, range(100), n_threads=1))
    np.testing.assert_array_equal(together[[77, 5]], trace(scenario, [77, 5], n_threads=1))


def test_a_used_slot_remembers_nothing():
    batch = Batch("intersection-hazards", 8)
    runs = []
    for seeds in (range(8), range(50, 58), range(8)):
        batch.reset(seeds=seeds)
        runs.append([batch.step(np.full(8, 2), disturbances=np.full(8, 1 + k % 2)).obs for k in range(9)])
    np.testing.assert_array_equal(runs[0], runs[2])


def test_outcomes_are_exclusive_and_ordered():
    facts = np.zeros(5, FACTS)
    facts[["crashed", "left_road", "arrived"]] = [(1, 1, 1), (0, 1, 1), (0, 0, 1), (0, 0, 0), (0, 0, 0)]
    facts[["progress", "open_distance"]] = (26, 100)
    done = np.array([True, True, True, True, False])
    assert [OUTCOMES[k] for k in outcomes(facts, done, has_goal=True)[:4]] == list(OUTCOMES)
    assert outcomes(facts, done, has_goal=False).tolist() == [0, 1, 2, 2, -1]


def test_a_presets_time_limit_terminates_and_is_observed():
    batch = Batch("intersection", 1)
    assert batch.reset(seeds=[0])[0, 0, -1] == 1
    steps = [batch.step([0]) for _ in range(30)]
    assert [step.obs[0, 0, -1] for step in steps] == pytest.approx(np.arange(29, -1, -1) / 30)
    assert [step.terminated[0] for step in steps] == [False] * 29 + [True]
    assert not steps[-1].truncated[0]
    assert (
        batch.infos(steps[-1], [0])[0].items()
        >= {"outcome": "timeout", "is_success": False, "cost": 0}.items()
    )


def test_the_view_lists_the_nearest_cars_in_sight():
    batch = Batch("overtaking", 1, record=True)
    seen = dict(zip(FEATURES, (batch.reset(seeds=[3])[0, :, :-1] * view_scale("two-way")).T, strict=True))
    ego, *others = batch.frames(0)[0]
    ahead = sorted(car["x"] - ego["x"] for car in others)
    visible = [distance for distance in ahead if distance < 150]
    assert 0 < len(visible) < len(ahead)
    assert seen["ahead"][seen["presence"] > 0] == pytest.approx([0, *visible], abs=1e-4)
    assert seen["target_speed"][0] == pytest.approx(16)


def test_traffic_parameters_follow_their_distributions(tmp_path):
    (tmp_path / "varied.toml").write_text(
        'extends = "highway"\n[traffic]\ntime_gap = { uniform = [1, 2] }\nspeed = { normal = [1, 0.1] }\n'
        "politeness = { choice = [0, 0.5] }\narrival_rate = 1.5"
    )
    batch = Batch(tmp_path / "varied.toml", 2000)
    batch.reset(seeds=range(2000))
    drawn = batch.traffic.copy()
    assert stats.kstest(drawn["time_gap"], stats.uniform(1, 1).cdf).pvalue > 0.01
    assert stats.kstest(drawn["speed"], stats.norm(1, 0.1).cdf).pvalue > 0.01
    assert abs(np.corrcoef(drawn["time_gap"], drawn["speed"])[0, 1]) < 0.08
    assert drawn["politeness"].mean() == pytest.approx(0.25, abs=0.02)
    assert (set(drawn["arrival_rate"]), set(drawn["acceleration"])) == ({1.5}, {3})
    batch.reset()
    assert (batch.traffic["time_gap"] != drawn["time_gap"]).all()


@pytest.mark.parametrize("actions", [[3], [-1], [np.nan], [0.5], [1, 1], ["IDLE"], [None]])
def test_invalid_actions_are_refused(actions):
    batch = Batch("intersection", 1)
    batch.reset()
    with pytest.raises(InputError, match="action"):
        batch.step(actions)


def test_misuse_is_refused():
    batch = Batch("intersection", 2)
    batch.reset([0])
    for call, message in [
        (lambda: batch.step([1, 1]), "reset before"),
        (lambda: batch.reset([2]), "slots"),
        (lambda: batch.reset([0, 0]), "slots"),
        (lambda: batch.reset(seeds=[1, -1]), "seed"),
        (lambda: batch.reset(traffic={"speed": np.nan}), "speed must lie"),
        (lambda: batch.step([1], [0], disturbances=[1]), "disturbance"),
    ]:
        with pytest.raises(InputError, match=message):
            call()

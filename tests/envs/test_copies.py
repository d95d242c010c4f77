import numpy as np
import pytest
from scipy import stats

from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError
from drive_risk.sim.kernels.vehicle import DRIVER

SHUFFLED = {"observation": {"order": "shuffled"}}
COMPILED = [
    ("intersection-hazards", None),
    ("intersection-aggressive", None),
    ("intersection-v2", SHUFFLED | {"destination": None}),
    ("overtaking-hazards", None),
    ("overtaking-fast", None),
    ("highway", None),
    ("two-way-v0", None),
    ("racetrack-v1", {"other_vehicles": 8, "action": {"type": "DiscreteAction", "longitudinal": True}}),
    ("intersection-v1", {"action": {"type": "DiscreteAction", "dynamical": True}}),
    ("merge", None),
    ("merge-v0", None),
    ("roundabout", {"vehicles_density": 3}),
    ("roundabout-v1", None),
]
ON_HIGHWAY_ENV = [("intersection-hazards", None), ("overtaking-fast", None), ("roundabout-v1", SHUFFLED)]


def actions(batch, ids, time):
    """Mostly IDLE, and the same for the same id."""
    return np.where((np.asarray(ids) + time) % 3, 1, (7 * np.asarray(ids) + time) % batch.action_space.n)


def under_way(scenario, config=None, n=24, steps=3, backend="compiled", n_threads=1):
    batch = Batch(scenario, n, config, backend, n_threads)
    batch.reset(seeds=range(n))
    for time in range(steps):
        batch.step(actions(batch, range(n), time))
    return batch


def future(batch, ids, steps=12):
    """Arrays with a row per slot, through several steps and then an unseeded reset."""
    parts = [batch.view(), *(batch.facts()[name] for name in batch.facts().dtype.names)]
    for time in range(steps):
        step = batch.step(actions(batch, ids, time))
        parts += [*step[:5], step.disturbance, *(step.facts[name] for name in step.facts.dtype.names)]
    return [*parts, batch.reset()]


def check_exact_copies(make, picks, steps):
    batch, untouched = make(), make()
    twin = batch.copy(picks)
    copied = future(twin, picks, steps)
    twin.close()
    expected = future(untouched, range(batch.n), steps)
    np.testing.assert_equal(copied, [part[picks] for part in expected])
    np.testing.assert_equal(future(batch, range(batch.n), steps), expected)
    batch.close(), untouched.close()


@pytest.mark.parametrize(("scenario", "config"), COMPILED)
def test_exact_copies_agree_with_an_original_that_they_leave_alone(scenario, config):
    check_exact_copies(lambda: under_way(scenario, config), [5, 0, 5, 23, 11], steps=12)


@pytest.mark.parametrize(("scenario", "config"), ON_HIGHWAY_ENV)
def test_so_do_copies_of_highway_env(scenario, config):
    check_exact_copies(lambda: under_way(scenario, config, 2, 1, "highway-env"), [1, 1, 0], steps=3)


def test_highway_env_is_copied_out_of_its_workers():
    check_exact_copies(lambda: under_way("two-way-v0", None, 2, 1, "highway-env", 2), [1, 0], steps=2)


def test_highway_env_with_images_is_copied():
    image = {"type": "GrayscaleObservation", "observation_shape": (32, 24), "stack_size": 3}
    config = {"observation": image | {"weights": [0.3, 0.6, 0.1]}}
    batch = under_way("two-way-v0", config, 1, 0, "highway-env")
    np.testing.assert_array_equal(batch.copy().step([0]).obs, batch.step([0]).obs)


@pytest.mark.parametrize(("scenario", "config"), COMPILED)
def test_fresh_copies_leave_the_original_alone(scenario, config):
    batch, untouched = under_way(scenario, config), under_way(scenario, config)
    future(batch.imagine(None, range(24)), range(24))
    np.testing.assert_equal(future(batch, range(24)), future(untouched, range(24)))


def change_what_is_hidden(batch, rng):
    """Other drivers, streams and parameters; no cars out of sight, or others; and another order of cars."""
    slots, sight = batch.state.slots, batch.scenario.observation.sight
    slots["key"], slots["stream"]["low"] = rng.integers(2**64, size=(2, batch.n), dtype=np.uint64)
    slots["traffic"]["time_gap"] *= 0.5
    slots["traffic"]["speed"] *= 1.1
    slots["facts"]["other_crashes"] += 1
    slots["facts"]["ttc"], slots["ranked"] = 9.0, False
    for slot, row in zip(slots, batch.state.cars, strict=True):
        cars, ego = row[: slot["count"]].copy(), row[slot["ego"]].copy()
        for name in DRIVER:
            values = cars[name]
            values[~cars["is_ego"]] = rng.integers(3, size=values[1:].shape)
        unseen = np.hypot(cars["x"] - ego["x"], cars["y"] - ego["y"]) > sight
        cars["speed"][unseen] += 3
        cars = rng.permutation(cars[~unseen | (rng.random(len(cars)) < 0.5)])
        row[: len(cars)], slot["count"], slot["ego"] = cars, len(cars), cars["is_ego"].argmax()


@pytest.mark.parametrize(("scenario", "config"), COMPILED)
@pytest.mark.parametrize("steps", [0, 4])
def test_fresh_copies_know_nothing_hidden(scenario, config, steps):
    batch = under_way(scenario, config, steps=steps)
    other = batch.copy()
    change_what_is_hidden(other, np.random.default_rng(0))
    picks, seeds = np.arange(48) % 24, np.arange(48)
    fresh = future(batch.imagine(picks, seeds), picks)
    np.testing.assert_equal(future(other.imagine(picks, seeds), picks), fresh)


@pytest.mark.parametrize(("scenario", "config"), COMPILED)
def test_fresh_copies_look_like_the_original_and_then_differ(scenario, config):
    batch = under_way(scenario, config)
    picks = np.arange(24 * 8) % 24
    fresh = batch.imagine(picks, np.arange(len(picks)))
    np.testing.assert_array_equal(fresh.view(), batch.view()[picks])
    for _ in range(4):
        fresh.step(np.ones(len(picks)))
    worlds = fresh.view().reshape(8, 24, -1)
    assert (worlds.std(0).max(-1) > 0).mean() > 0.8


@pytest.mark.parametrize("scenario", ["intersection", "overtaking", "highway", "merge", "roundabout"])
def test_fresh_copies_are_about_as_dangerous_as_the_truth(scenario):
    batch = under_way(scenario, n=2000, steps=2)
    for _ in range(8 if scenario == "intersection" else 0):  # the first car to cross always goes straight
        batch.step(np.zeros(2000))
    rates = []
    for world in (batch.imagine(None, np.arange(2000)), batch):
        plan = [0, 3, 3, 3, 3, 3] if scenario == "overtaking" else [batch.action_names.index("FASTER")] * 6
        plan = [3, 3, 3, 0, 0, 1] if scenario == "merge" else plan
        rates.append([world.step(np.full(2000, action)).facts["crashed"].mean() for action in plan])
    assert rates[1][-1] > 0.2
    np.testing.assert_allclose(*rates, atol=0.04)


def test_a_fresh_copy_draws_its_own_traffic_even_from_the_episodes_seed():
    batch = under_way("overtaking-fast", n=500, steps=1)
    speeds = batch.imagine(None, range(500)).traffic["speed"]
    assert abs(np.corrcoef(speeds, batch.traffic["speed"])[0, 1]) < 0.15
    assert stats.kstest(speeds, stats.uniform(1.15, 0.2).cdf).pvalue > 0.01
    assert batch.imagine([0, 0], [1, 2], {"speed": [0.7, 2]}).traffic["speed"].tolist() == [0.7, 2]


def test_a_car_on_an_entry_may_take_any_of_its_three_routes():
    fresh = under_way("intersection", n=1, steps=0).imagine([0] * 900, range(900))
    cars = fresh.state.cars[:, 1:4]
    entering = cars[:, np.flatnonzero(cars["route_leg"][0] == 0)[0]]
    counts = np.unique(entering["route"][:, 2], return_counts=True)[1]
    assert len(counts) == 3 and stats.chisquare(counts).pvalue > 0.01


def test_what_cannot_be_copied_is_refused():
    batch, slow = under_way("highway", n=2), under_way("two-way-v0", n=1, steps=0, backend="highway-env")
    for call, message in [
        (lambda: Batch("highway", 2).copy(), "reset before"),
        (lambda: batch.copy([2]), "slots"),
        (lambda: batch.imagine([0, 1], [1]), "2 seeds"),
        (lambda: batch.imagine([0], [-1]), "at least 0"),
        (lambda: slow.imagine([0], [1]), "only the compiled backend"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("backend", ["compiled", "highway-env"])
def test_recording_is_switched_on_a_running_batch(backend):
    batch = under_way("overtaking", n=2, steps=1, backend=backend)
    assert len(batch.frames(1)) == 1
    batch.record = True
    x = batch.step([1], [1]).facts["x"][0]
    frames = batch.frames(1)
    assert len(frames) == 15 and frames[0]["x"][0] < frames[-1]["x"][0] == x
    assert "target_speed" not in frames[0].dtype.names
    batch.reset([1])
    assert len(batch.frames(1)) == 1
    assert batch.highway_env(1).time == 0

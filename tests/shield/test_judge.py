import numpy as np
import pytest

from drive_risk import evaluate, load, shielded
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.sighting import sighting_in
from drive_risk.shield.catalogue import shipped_guardians
from drive_risk.shield.guard import ShieldGuard
from drive_risk.shield.guardian import Outlook
from drive_risk.shield.judge import best_actions, passing

ROADS = ["intersection", "overtaking", "highway", "merge", "roundabout", "merge-v0"]


def wandering(scenario, n=40, steps=8, backend="auto"):
    """A batch and its running slots before each step of random driving, with the coming actions."""
    batch, rng, slots = (
        Batch(scenario, n, backend=backend, n_threads=1),
        np.random.default_rng(0),
        np.arange(n),
    )
    batch.reset(seeds=slots)
    for _ in range(steps):
        actions = rng.integers(batch.action_space.n, size=len(slots))
        yield batch, slots, actions
        slots = slots[~batch.step(actions, slots).terminated]


def test_the_rule_on_figures_worked_out_by_hand():
    # At a price of 10 the scores are 0.9, 0.87, 0.7, 0.37 and 0.395. The margin is 0.02, and 0.005 at least.
    risks, values = np.array([[0.01, 0.025, 0.04, 0.023, 0.0105]]), np.array([[1, 1.12, 1.1, 0.6, 0.5]])
    assert best_actions(risks, values, 10).tolist() == [0]
    assert passing(risks, values, 10, 0.02).tolist() == [[True, True, False, False, True]]


@pytest.mark.parametrize("scenario", ROADS)
def test_an_action_is_kept_exactly_if_it_is_allowed_and_its_replacement_is_allowed(scenario):
    guard, overrides = ShieldGuard(1, None, False), 0
    for batch, slots, actions in wandering(scenario):
        sighting, rows = sighting_in(batch, slots), np.arange(len(slots))
        allowed, applied = guard.allowed(sighting), guard.decide(sighting, actions)
        assert ((applied == actions) == allowed[rows, actions]).all() and allowed[rows, applied].all()
        overrides += (applied != actions).sum()
    assert overrides > 3


@pytest.mark.parametrize("scenario", ROADS)
def test_changing_only_hidden_state_changes_no_decision(scenario):
    guard, rng = ShieldGuard(1, None, False), np.random.default_rng(1)
    for batch, slots, _ in wandering(scenario, steps=6):
        twin = batch.copy(slots)
        state, cars = twin.state, twin.state.cars
        others, egos = ~cars["is_ego"], cars[np.arange(twin.n), state.slots["ego"]][:, None]
        for name in ("target_speed", "timer", "exponent"):
            cars[name][others] = rng.uniform(1, 5, others.sum())
        for name in ("route_length", "target_lane", "yielding", "changes_lanes"):
            cars[name][others] = 0
        cars["habits"]["time_gap"][others] = 0.1
        cars["speed"][np.hypot(cars["x"] - egos["x"], cars["y"] - egos["y"]) > 151] = 3
        state.slots["stream"]["low"], state.slots["key"], state.slots["traffic"]["speed"] = 7, 7, 2
        assert (guard.allowed(sighting_in(twin, None)) == guard.allowed(sighting_in(batch, slots))).all()


def test_it_sees_only_as_far_and_as_well_as_the_scenario_says():
    guard, scenario = ShieldGuard(1, None, False), load_scenario("highway")
    empty = guard.allowed(sighting_in(*next(wandering(load_scenario("highway", {"vehicles_count": 0})))[:2]))
    blind = type(scenario).model_validate(scenario.model_dump() | {"sensing": {"dropout": 1.0}})
    assert (guard.allowed(sighting_in(*next(wandering(blind))[:2])) == empty).all()
    assert (guard.allowed(sighting_in(*next(wandering(scenario))[:2])) != empty).any()

    short = scenario.model_copy(
        update={"observation": scenario.observation.model_copy(update={"sight": 15.0})}
    )
    batch, slots, _ = next(wandering(short))
    before = guard.allowed(sighting_in(batch, slots))
    cars = batch.state.cars
    cars["speed"][cars["x"] > cars["x"][:, :1] + 15] = 0
    assert (guard.allowed(sighting_in(batch, slots)) == before).all()


def test_deciding_leaves_the_episode_as_it_is():
    guard = ShieldGuard(1, None, False)
    for batch, slots, actions in wandering("intersection-robust", steps=4):
        before = [table.tobytes() for table in (batch.state.slots, batch.state.cars, batch.state.past)]
        guard.decide(sighting_in(batch, slots), actions)
        assert before == [
            table.tobytes() for table in (batch.state.slots, batch.state.cars, batch.state.past)
        ]


@pytest.mark.parametrize("scenario", [*ROADS, "roundabout-v0"])
def test_an_imagined_ego_moves_as_the_real_one_does(scenario):
    model = Batch(scenario, 1, n_threads=1)
    model.reset(seeds=[0])
    for batch, slots, actions in wandering(scenario, steps=11):
        rows = np.arange(len(slots))
        imagined = model.staged(*batch.sensed(slots)).imagine(rows, rows).step(actions).facts
        real = batch.copy(slots).step(actions).facts
        clear = (imagined["contact"] == 0) & (real["contact"] == 0)
        for name in ("x", "y", "speed", "target_lane"):
            np.testing.assert_allclose(imagined[name][clear], real[name][clear], atol=1e-6)


def test_the_look_ahead_alone_prevents_crashes_that_a_guardian_does_not_fear(monkeypatch, flat_out):
    guardian = shipped_guardians()["overtaking"]
    knowing = guardian.outlook

    def sleepy(views):
        """It would drive well, but sees no risk in going flat out."""
        risk, value = (part.clone() for part in knowing(views))
        risk[:, 3], value[:, 3] = 0, -1
        return Outlook(risk, value)

    monkeypatch.setattr(guardian, "outlook", sleepy)
    assert evaluate(flat_out, "overtaking", episodes=100).collision_rate.value == 1
    assert (
        evaluate(shielded(flat_out, guardian=guardian), "overtaking", episodes=100).collision_rate.high < 0.9
    )


@pytest.mark.parametrize(
    ("scenario", "least_success", "most_overridden"),
    [
        ("intersection", 0.8, 0.03),
        ("overtaking", 0.96, 0.03),
        ("highway", 0.98, 0.08),
        ("merge", 0.98, 0.03),
        ("roundabout", 0.93, 0.03),
    ],
)
def test_flat_out_becomes_a_good_driver_and_a_good_driver_is_left_alone(
    scenario, least_success, most_overridden
):
    faster = Batch(scenario, 1).action_names.index("FASTER")
    result = evaluate(shielded(lambda obs: np.full(len(obs), faster)), scenario, episodes=300)
    assert result.collision_rate.value < 0.02 and result.success_rate.value > least_success
    assert result.override_rate.low > 0.2
    good = evaluate(shielded(load(f"pretrained:{scenario}")), scenario, episodes=1000)
    assert good.override_rate.value < most_overridden


def test_more_caution_overrides_more():
    rates = [
        evaluate(shielded("rule-based", caution=caution), "highway", episodes=60).override_rate.value
        for caution in (0.1, 1, 10)
    ]
    assert rates[0] < rates[1] < rates[2]

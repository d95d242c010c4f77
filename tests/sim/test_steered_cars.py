"""The engine's steered cars, against highway-env's and against geometry."""

import gymnasium
import numpy as np
import pytest

from drive_risk import make_env
from drive_risk.envs.batch import Batch
from drive_risk.envs.task import OFFROAD, RUNNING
from drive_risk.envs.verify import verify
from drive_risk.errors import InputError


def steered(kind="ContinuousAction", **options):
    return {"action": {"type": kind, "lateral": True, "longitudinal": True, **options}}


@pytest.mark.parametrize(
    ("scenario", "config", "steering"),
    [
        ("highway", steered(speed_range=[0, 26]), 0.02),
        ("overtaking", steered(), 0.03),
        ("drive_risk/OvertakingRoad-v0", steered() | {"duration": 6}, 0.03),
        ("intersection", steered() | {"duration": 7, "initial_vehicle_count": 3}, 0.06),
        ("intersection-hazards", steered() | {"duration": 5}, 0.01),
        ("merge", steered(), 0.03),
        ("roundabout", steered(), 0.1),
        ("racetrack-v1", steered() | {"duration": 8, "other_vehicles": 6}, 0.3),
        ("racetrack-v0", steered() | {"duration": 5, "terminate_off_road": False}, 0.5),
    ],
)
def test_backends_measure_a_steered_car_alike(scenario, config, steering):
    batches = [Batch(scenario, 4, config, name, n_threads=1) for name in ("compiled", "highway-env")]
    for batch in batches:
        batch.reset(seeds=range(4))
    live, rng = np.arange(4), np.random.default_rng(0)
    while len(live):
        actions = rng.uniform(-1, 1, (len(live), 2)) * [0.5, steering]
        ours, theirs = (batch.step(actions, live) for batch in batches)
        np.testing.assert_allclose(ours.obs, theirs.obs, atol=1e-4)
        np.testing.assert_allclose(ours.reward, theirs.reward, atol=1e-6)
        np.testing.assert_array_equal(ours.outcome, theirs.outcome)
        for name in ours.facts.dtype.names:
            np.testing.assert_allclose(ours.facts[name], theirs.facts[name], atol=1e-4, err_msg=name)
        live = live[ours.outcome == RUNNING]


def test_a_held_steering_angle_turns_at_the_bicycle_models_rate():
    batch = Batch("highway-v0", 1, steered() | {"vehicles_count": 0})
    batch.reset(seeds=[0])
    slip = np.arctan(np.tan(np.pi / 8) / 2)
    assert batch.step([[0, 0.5]]).facts["heading"][0] == pytest.approx(25 * np.sin(slip) / 2.5)


def test_a_dynamic_car_that_escapes_an_impact_can_still_leave_the_road():
    batch = Batch("highway-fast-v0", 300, steered(dynamical=True))
    batch.reset(seeds=range(300))
    rng, touched = np.random.default_rng(0), np.zeros(300, bool)
    for _ in range(30):
        step = batch.step(rng.uniform(-1, 1, (300, 2)) * [1, 0.03])
        touched |= batch.state.cars["doomed"][:, 0]
    astray = touched & ~step.facts["crashed"] & (np.abs(step.facts["y"] - 4) > 6)
    assert astray.sum() >= 3
    assert (step.outcome[astray] == OFFROAD).all() and np.isnan(step.facts["impact_speed"][astray]).all()


@pytest.mark.parametrize("kind", ["ContinuousAction", "DiscreteAction"])
def test_verify_takes_any_action_space(kind):
    found = verify("racetrack-v0", episodes=3, config=steered(kind))
    assert (found.same_throughout, found.chaotic) == (3, False)


def test_drawing_keeps_the_engine_and_a_refusal_names_its_setting():
    drawing = {"show_trajectories": True, "render_agent": False, "real_time_rendering": True, "scaling": 3}
    assert make_env("highway-fast-v0", config=drawing).batch.backend == "compiled"
    with pytest.raises(InputError, match="manual_control"):
        make_env("highway-fast-v0", config={"manual_control": True}, backend="compiled")


def test_a_vector_env_of_one_racetrack_steps_past_an_ending():
    env = gymnasium.make_vec("drive_risk/racetrack-v0", 1)
    env.reset(seed=0)
    endings = [env.step(np.ones((1, 1), np.float32))[2][0] for _ in range(12)]
    assert sum(endings) >= 2


def test_verify_ends_where_an_episode_does_not(monkeypatch):
    monkeypatch.setattr("drive_risk.envs.verify._ENDLESS_STEPS", 20)
    circling = steered(longitudinal=False, steering_range=[0.7, 0.8])
    assert verify("merge-v1", episodes=1, config=circling).same_throughout == 1

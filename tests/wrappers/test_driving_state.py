import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecFrameStack

from drive_risk import ERSBI, evaluate, make_env, make_vec_env
from drive_risk.envs.view import FEATURES, view_scale
from drive_risk.errors import InputError
from drive_risk.wrappers import DrivingState


def wrapped(scenario, n_envs=1):
    return DrivingState(make_vec_env(scenario, n_envs, seed=0, n_threads=1))


def describe(scenario, *cars):
    """The bins of a scene whose first car is the ego, given in SI units."""
    env = wrapped(scenario)
    obs = np.zeros((1, *env.venv.observation_space.shape), np.float32)
    for row, car in enumerate(cars):
        obs[0, row, :-1] = [({"presence": 1} | car).get(name, 0) for name in FEATURES]
    obs[..., :-1] /= view_scale(env.venv.batch.scenario.road)
    return env.describe(env.encode(obs)[0])


def test_a_crossing_car_on_a_collision_course_leaves_no_clearance():
    ego = {"x": 2, "y": 20, "vy": -9, "sin_h": -1, "target_speed": 9}
    crossing = {"x": -16, "y": 2, "vx": 8, "cos_h": 1, "ahead": 18}
    state = describe("intersection", ego, crossing)
    assert state["target_speed"] == (6.75, np.inf)
    assert state["clearance_going"] == (-np.inf, 3)
    assert state["closest_in"] == (1.25, 2.25)
    assert state["clearance_stopping"] == (4.5, np.inf)
    assert describe("intersection", ego, crossing | {"vx": -8})["clearance_going"][0] >= 7.5


def test_overtaking_sees_the_cars_to_pass_and_the_time_to_oncoming_traffic():
    ego = {"y": 4, "vx": 20, "cos_h": 1, "target_speed": 22, "target_offset": -4}
    slow = [{"x": x, "y": 4, "vx": 12, "cos_h": 1} for x in (-30, 25)]
    assert describe("overtaking", ego, *slow, {"x": 100, "vx": -20, "cos_h": -1}) == {
        "target_speed": (19, 25),
        "passing": (0.5, np.inf),
        "slow_car_ahead": (20, 30),
        "cars_to_pass": (-np.inf, 1.5),
        "oncoming_in": (2, 2.8),
    }


def test_the_highway_has_no_room_off_the_road_or_beside_a_car():
    ego, ahead = {"vx": 25, "target_speed": 25}, {"x": 40, "vx": 20}
    state = describe("highway", ego, ahead)
    assert [state[f"room_{side}"] for side in ("ahead", "left", "right")] == [
        (20, 35),
        (-np.inf, 5),
        (45, np.inf),
    ]
    assert describe("highway", ego, {"x": -3, "y": 4, "vx": 25})["room_right"] == (-np.inf, 5)


def test_the_ramp_counts_the_gaps_on_the_lane_beside_it():
    ego = {"x": 250, "y": 8, "vx": 10, "cos_h": 1, "target_speed": 10}
    cars = [{"x": 270, "y": 4, "vx": 8}, {"x": 242, "y": 4, "vx": 14}, {"x": 252, "y": 0, "vx": 10}]
    state = describe("merge", ego, *cars)
    assert [state[name] for name in ("ramp_left", "room_ahead", "room_behind")] == [
        (50, 80),
        (10, 20),
        (-np.inf, 0),
    ]
    assert describe("merge", ego | {"target_offset": -4})["ramp_left"] == (-np.inf, 0)


def test_a_car_on_the_ring_keeps_the_ego_out_until_it_has_passed():
    ego = {"x": 2, "y": 38, "vy": -8, "sin_h": -1, "target_speed": 8}
    coming = describe(
        "roundabout", ego, {"x": -14.4, "y": 19.2, "vx": 12, "vy": 9, "cos_h": 0.8, "sin_h": 0.6}
    )
    gone = describe("roundabout", ego, {"x": 0, "y": -24, "vx": -15, "cos_h": -1})
    assert coming["free_going"][1] <= 2 and coming["free_stopping"] == gone["free_going"] == (4, np.inf)


@pytest.mark.parametrize("scenario", ["intersection", "overtaking", "highway", "merge", "roundabout"])
def test_steps_endings_and_the_observer_agree(scenario):
    env, bare = wrapped(scenario, 8), make_vec_env(scenario, 8, seed=0, n_threads=1)
    observe, endings = env.observer(8), 0
    assert (env.reset() == observe(bare.reset(), None, None, None)).all()
    for actions in np.random.default_rng(0).integers(env.action_space.n, size=(31, 8)):
        (states, _, dones, infos), (obs, _, _, bare_infos) = env.step(actions), bare.step(actions)
        assert (states == observe(obs, None, None, None)).all()
        for slot in np.flatnonzero(dones):
            endings += 1
            assert infos[slot]["terminal_observation"] == env.encode(
                bare_infos[slot]["terminal_observation"][None]
            )
    assert endings >= 8


def test_the_state_is_enough_to_drive_on():
    prior = {"transition_prior": 0.5, "reward_prior": (0, 1, 3, 0.5)}
    model = ERSBI(
        "MlpPolicy", wrapped("intersection", 128), horizon=30, n_steps=40, belief_kwargs=prior, seed=10**9
    )
    result = evaluate(model.learn(100_000), "intersection", episodes=500, n_threads=1)
    assert result.success_rate.value > 0.6
    assert result.collision_rate.value < 0.13  # full speed crashes in half of its episodes


def test_other_envs_are_refused():
    with pytest.raises(InputError, match="make_vec_env"):
        DrivingState(make_env("intersection"))
    with pytest.raises(InputError, match="preset"):
        wrapped("intersection-v0")
    with pytest.raises(InputError, match="wrap it first"):
        DrivingState(VecFrameStack(make_vec_env("intersection", n_threads=1), 2))

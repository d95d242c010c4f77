"""Outcomes, for drivers who cheat and for drivers who do not."""

import gymnasium
import numpy as np
import pytest
from highway_env.road.generation.engine.gen_utils import Lane

from benchmarks.fidelity.outcomes import play
from drive_risk.envs.batch import Batch
from drive_risk.envs.task import OUTCOMES, RUNNING
from drive_risk.sim.probe import Probe
from drive_risk.wrappers import SafetyMonitor

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

EMPTY = {"action": {"type": "ContinuousAction"}, "vehicles_count": 0, "initial_lane_id": 0}
IDLE, FASTER, SLOWER = 1, 3, 4


def drive(scenario, config, act, backend="auto", traffic=None):
    """The outcome and last facts of one episode, where `act` maps a step's number and facts to an action."""
    batch = Batch(scenario, 1, config, backend, n_threads=1)
    batch.reset(seeds=[0], traffic=traffic)
    for number in range(1000):
        step = batch.step([act(number, batch.facts()[0])])
        if step.outcome[0] != RUNNING:
            break
    return OUTCOMES[step.outcome[0]], step.facts[0]


def braking(facts):
    return -min(facts["speed"] / 5, 1)


def test_passing_on_the_grass_and_rejoining_is_offroad():
    steering = (-0.03, 0.03, 0.03, -0.03)
    outcome, facts = drive("highway-fast-v0", EMPTY, lambda k, _: [0, steering[k] if k < 4 else 0])
    assert (outcome, facts["on_road"]) == ("offroad", True)


def test_a_trip_off_the_road_between_two_steps_is_seen():
    env = gymnasium.make("highway-fast-v0", config=EMPTY).unwrapped
    probe = Probe(env)
    for y in (-2.5, 0.0):
        env.vehicle.position[1] = y
        env.road.step(0.2)
    assert probe.read()[["on_road", "left_road"]].item() == (True, True)


@pytest.mark.parametrize(
    ("act", "outcome"),
    [
        (lambda k, facts: [0, 0], "success"),
        (lambda k, facts: [-1 if k < 3 else 0, 0], "success"),  # 10 m/s
        (lambda k, facts: [braking(facts), 0], "timeout"),
        (lambda k, facts: [-1 if k < 10 else 0, 0], "timeout"),  # back at 25 m/s, past where the road begins
        (lambda k, facts: [-1 if k < 4 else 0, k >= 4], "timeout"),  # circles at 5 m/s
    ],
)
def test_the_highway_takes_progress(act, outcome):
    config = EMPTY | {"lanes_count": 4, "ego_spacing": 10}
    assert drive("highway-fast-v0", config, act)[0] == outcome


@pytest.mark.parametrize("backend", ["compiled", "highway-env"])
def test_progress_is_measured_against_what_was_open(backend):
    config = {"vehicles_count": 0, "duration": 10, "action": {"target_speeds": [0, 25, 50]}}
    outcome, facts = drive("highway-fast-v0", config, lambda *_: IDLE, backend)
    assert (outcome, facts["progress"], facts["open_distance"]) == ("success", 250, pytest.approx(300))
    assert drive("highway-fast-v0", config, lambda *_: SLOWER, backend)[0] == "timeout"


def test_following_a_crawling_queue_is_a_success():
    config = {"lanes_count": 1, "vehicles_count": 3, "action": {"target_speeds": [0, 2, 25]}}
    outcome, facts = drive(
        "highway-fast-v0", config, lambda k, _: IDLE if k else SLOWER, traffic={"speed": 0.1}
    )
    assert (outcome, facts["progress"] < 80) == ("success", True)


def test_the_end_of_the_map_is_not_the_roadside():
    config = {"vehicles_count": 0, "duration": 340}
    for backend in ("compiled", "highway-env"):
        outcome, facts = drive("highway-fast-v0", config, lambda *_: FASTER, backend)
        assert (outcome, facts["on_road"]) == ("success", False)


def test_parking_on_the_roundabout_is_a_timeout():
    assert drive("roundabout-v0", {}, lambda *_: SLOWER)[0] == "timeout"


@pytest.mark.filterwarnings("ignore:.*RandomRoadEnv")
def test_the_random_road_takes_its_parking_spot():
    middle, left, right = ([np.array([x, y]) for x in np.arange(0.0, 100, 10)] for y in (0, -5, 5))
    config = {"max_timesteps": 1, "preloaded_lanes": [Lane("a", "b", middle, left, right)]}
    env = SafetyMonitor(gymnasium.make("random-road-v0", config=config))
    env.reset(seed=0)
    assert [env.step(np.zeros(2))[-1].get("outcome") for _ in range(2)] == [None, "timeout"]
    env.reset(seed=0)
    ego = env.unwrapped.vehicle
    ego.position, ego.heading = ego.goal.position.copy(), ego.goal.heading
    assert env.step(np.zeros(2))[-1]["outcome"] == "success"


def test_the_merge_must_be_passed():
    made = gymnasium.make("merge-generic-v0", config={"vehicles_count": 0}, max_episode_steps=3)
    env = SafetyMonitor(made)
    env.reset(seed=0)
    assert [env.step(IDLE)[-1].get("outcome") for _ in range(3)][-1] == "timeout"
    assert drive("merge-generic-v0", {"vehicles_count": 0}, lambda *_: IDLE)[0] == "success"


@pytest.mark.parametrize(("env_id", "episodes"), [("roundabout-v0", 12), ("u-turn-v0", 3)])
def test_no_meta_action_leaves_the_road(env_id, episodes):
    tally = play(env_id, episodes)
    assert tally["success"] > tally["offroad"] == 0

import gymnasium
import numpy as np
import pytest
from highway_env.envs import HighwayEnvFast

from drive_risk import evaluate, make_env, make_vec_env
from drive_risk.envs.verify import verify
from drive_risk.errors import InputError
from drive_risk.sim.isolation import Isolation
from drive_risk.wrappers import SafetyMonitor

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
TWO_CARS = {
    "controlled_vehicles": 2,
    "vehicles_count": 4,
    "lanes_count": 1,
    "duration": 8,
    "action": {
        "type": "MultiAgentAction",
        "action_config": {"type": "DiscreteMetaAction", "target_speeds": [10, 40]},
    },
    "observation": {"type": "MultiAgentObservation", "observation_config": {"type": "Kinematics"}},
}
EMPTY_JUNCTION = {"initial_vehicle_count": 0, "spawn_probability": 0, "duration": 25}
FASTER, SLOWER = 3, 4


def second_car_speeds(obs):
    return np.full(len(obs[0]), SLOWER), np.full(len(obs[0]), FASTER)


@pytest.mark.parametrize("backend", ["hybrid", "highway-env"])
def test_a_crash_of_the_second_car_is_a_collision(backend):
    plain = SafetyMonitor(gymnasium.make("highway-fast-v0", config=TWO_CARS))
    plain.reset(seed=0)
    while not any((step := plain.step((SLOWER, FASTER)))[2:4]):
        pass
    assert [car.crashed for car in plain.unwrapped.controlled_vehicles] == [False, True]
    assert (step[4]["crashed"], step[4]["cost"], step[4]["outcome"]) == (False, 1, "collision")
    ours = make_env("highway-fast-v0", config=TWO_CARS, backend=backend)
    for where, given in (("highway-fast-v0", {"config": TWO_CARS, "backend": backend}), (ours, {})):
        row = evaluate(second_car_speeds, where, episodes=1, seed=0, **given).episodes.iloc[0]
        assert (row["outcome"], row["collision_kind"]) == ("collision", "ran into a car")
        for column in ("return", "length", "distance", "impact_speed"):
            assert row[column] == pytest.approx(plain.episodes[column][0], rel=1e-4)


def test_success_takes_every_cars_arrival_and_rewards_for_each_count_as_their_mean():
    def outcome(env, second, **given):
        row = evaluate(
            lambda obs: [(2, second)] * len(obs[0]), env, episodes=1, seed=1, **given
        ).episodes.iloc[0]
        return row["outcome"], round(row["return"], 4)

    shared = [outcome("intersection-multi-agent-v0", action, config=EMPTY_JUNCTION) for action in (2, 0)]
    assert [name for name, _ in shared] == ["success", "timeout"]
    assert outcome("intersection-multi-agent-v1", 2, config=EMPTY_JUNCTION) == shared[0]
    with Isolation():
        assert outcome(gymnasium.make("intersection-multi-agent-v1", config=EMPTY_JUNCTION), 2) == shared[0]


def test_the_vector_adapters_hold_tuples():
    env, seeds = make_env("intersection-multi-agent-v1", config=EMPTY_JUNCTION), (5, 6)
    actions, expected = [(0, 2), (2, 1)], []
    for seed, action in zip(seeds, actions, strict=True):
        env.reset(seed=seed)
        expected.append(env.step(action))
    assert (len(expected[0][1]), expected[0][2], expected[0][4]["action"]) == (2, (False, False), (0, 2))
    venv = make_vec_env("intersection-multi-agent-v1", 2, 5, config=EMPTY_JUNCTION, n_threads=1)
    vector = gymnasium.make_vec(
        "drive_risk/intersection-multi-agent-v1", 2, config=EMPTY_JUNCTION, n_threads=1
    )
    venv.reset(), vector.reset(seed=5)
    for obs, rewards, *_ in (venv.step(actions), vector.step((np.array([0, 2]), np.array([2, 1])))):
        np.testing.assert_array_equal(np.swapaxes(obs, 0, 1), [step[0] for step in expected])
        np.testing.assert_allclose(rewards, [np.mean(step[1]) for step in expected], rtol=1e-6)
    for wrong in (1, (1,), (1, 3), (1, 1, 1)):
        with pytest.raises(InputError, match="action"):
            env.step(wrong)


def test_verify_compares_the_hybrid_backend_car_by_car():
    assert verify("highway-fast-v0", episodes=1, config=TWO_CARS).same_throughout == 1


class ThreeAims(HighwayEnvFast):
    def _reward(self, action):
        return np.float32([1, 2, 3])


def test_a_reward_for_each_aim_reaches_the_script_but_makes_no_return():
    env = make_env(ThreeAims, config={"vehicles_count": 0})
    env.reset()
    assert env.step(1)[1].tolist() == [1, 2, 3]
    for where in (ThreeAims, env):
        with pytest.raises(InputError, match="pays a vector"):
            evaluate(lambda obs: np.ones(len(obs), int), where, episodes=1)

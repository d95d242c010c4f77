import gymnasium
import numpy as np
import pytest
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.vehicle.kinematics import Vehicle

from drive_risk import evaluate, explain, make_env
from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError
from drive_risk.report.footage import escaping, film

ONE_LANE = {"lanes_count": 1, "vehicles_count": 1, "action": {"target_speeds": [0, 10, 20, 30]}}


def holding(action):
    return lambda obs: np.full(len(obs), action)


def explained(policy, scenario, episodes=8):
    found = explain(policy, evaluate(policy, scenario, episodes=episodes))
    assert len(found) >= 3
    return found


class Tailgated(HighwayEnvFast):
    """One lane, and from behind a car that is faster than the ego can be and never brakes."""

    def _create_vehicles(self):
        super()._create_vehicles()
        self.road.vehicles.append(Vehicle(self.road, self.vehicle.position - [35, 0], speed=40))


def test_driving_flat_out_into_a_car_in_plain_sight_is_a_mistake():
    found = explained(holding(3), {"extends": "highway", "config": ONE_LANE})
    assert found["avoidable"].all() and (found["cause"] == "mistake").all()
    assert (found["right_of_way"] == "other").all() and found["other_speed"].between(20, 25).all()
    assert found["last_chance"].between(1, 3).all() and (found["own_risk"] > 0.7).all()
    assert all(escape[0] == 4 for escape in found["escape"])


def test_a_hit_from_behind_with_nowhere_to_go_is_unavoidable():
    env = make_env(Tailgated, config={"lanes_count": 1, "vehicles_count": 0})
    found = explained(holding(1), env, episodes=3)
    assert (
        not found["avoidable"].any()
        and (found["cause"] == "unavoidable").all()
        and found["escape"].isna().all()
    )
    assert (found["right_of_way"] == "ego").all() and (found["other_speed"] == 40).all()


def test_a_crash_into_what_was_out_of_sight_is_avoided_only_with_hindsight():
    blind = {
        "extends": "highway",
        "config": ONE_LANE,
        "sensing": {"dropout": 1.0},
        "observation": {"sight": 500},
    }
    found = explained(holding(3), blind)
    assert (
        found["avoidable"].all() and (found["cause"] == "hindsight").all() and (found["own_risk"] == 0).all()
    )


@pytest.mark.parametrize(
    ("scenario", "policy"),
    [
        *(
            (name, "reckless")
            for name in ("intersection-hazards", "overtaking-robust", "merge", "roundabout")
        ),
        ("highway-continuous", lambda obs: np.tile([1.0, 0.0], (len(obs), 1))),
        ({"extends": "highway", "config": {"policy_frequency": 5}}, "reckless"),
    ],
)
def test_every_escape_replays_without_the_collision_and_none_is_later(scenario, policy):
    found, batch = explained(policy, scenario, 14), Batch(scenario, 1)
    assert found["avoidable"].sum() >= 2
    for row in found[found["avoidable"]].itertuples():
        with film(policy, scenario, row.seed) as footage:
            own = [moment.applied for moment in footage.moments]
            assert escaping(footage, row.escape_from, row.escape).ending == "unharmed"
        batch.reset(seeds=[row.seed])
        steps = [batch.step([action]) for action in (*own[: row.escape_from], *row.escape)]
        assert not any(step.facts["crashed"] or step.facts["left_road"] for step in steps)
        assert steps[-1].terminated or (len(steps) - len(own)) * batch.dt >= 4
        assert (len(own) - row.escape_from) * batch.dt >= row.last_chance > 0


def test_the_right_of_way_follows_the_road():
    found = explained("reckless", "overtaking", 20)
    assert set(found["right_of_way"][found["collision_kind"] == "head-on"]) == {"other"}
    found = explained("reckless", "intersection", 40)
    crossing = found[found["collision_kind"] == "crossing"]
    on_the_main_road = np.abs(np.cos(crossing["other_heading"])) > 0.99
    assert on_the_main_road.sum() > 2 and set(crossing["right_of_way"][on_the_main_road]) == {"other"}
    assert set(
        explained("reckless", "merge", 20).query("collision_kind == 'side-swipe'")["right_of_way"]
    ) == {"other"}


def test_a_users_own_env_is_explained_through_its_wrappers():
    class Mirrored(gymnasium.ActionWrapper):
        def action(self, action):
            return 4 - action

    wrapped = explained(holding(1), Mirrored(gymnasium.make("highway-fast-v0")), 3)
    plain = explained(holding(3), "highway-fast-v0", 3)
    assert wrapped[["seed", "cause", "escape"]].equals(plain[["seed", "cause", "escape"]])


def test_no_collisions_another_policy_and_an_env_without_traffic():
    result = evaluate("reckless", "roundabout", episodes=10)
    assert (
        set(explain("cautious", result)["cause"]) == {"not repeated"}
        and len(explain("reckless", result, limit=2)) == 2
    )
    nothing = explain("cautious", evaluate("cautious", "roundabout", episodes=3))
    assert nothing.empty and {"seed", "avoidable"} <= set(nothing)
    with pytest.raises(InputError, match="needs a scenario"):
        explain(holding(0), evaluate(holding(0), "CartPole-v1", episodes=2))
    with pytest.raises(InputError, match="result from `evaluate`"):
        explain("reckless", "highway")

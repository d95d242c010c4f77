"""Presets and scenario files with steered cars and grids."""

import numpy as np
import pytest

from drive_risk import evaluate, make_env
from drive_risk.envs.baselines import make_baseline
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.scenario_files import preset_names
from drive_risk.envs.view import FEATURES
from drive_risk.errors import InputError
from drive_risk.runs.recipes import resolve_recipe

CONTINUOUS, GRID = {"action": {"type": "ContinuousAction"}}, {"observation": {"type": "OccupancyGrid"}}
ALONE = CONTINUOUS | {"vehicles_count": 0, "initial_lane_id": 1}


@pytest.mark.parametrize("name", [name for name in preset_names() if "-" not in name])
def test_a_preset_takes_both_by_their_types_alone(name):
    env = make_env(name, config=CONTINUOUS | GRID, backend="compiled")
    first = env.reset(seed=0)[0]
    second = env.step(np.zeros(2, np.float32))[0]
    assert (env.action_space.shape, first.shape) == ((2,), (5, 11, 11))
    assert env.observation_space.contains(second)
    assert first[0, 5, 5] == 1 and first[3].any()  # the ego, and the road
    np.testing.assert_allclose([first[4], second[4] + 1 / env.batch.step_limit], 1, rtol=1e-6)
    assert load_scenario(env.batch.scenario) == env.batch.scenario


def test_an_image_of_a_grid_shows_the_time_left_as_a_shade(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        'extends = "intersection"\n[config.observation]\ntype = "OccupancyGrid"\nas_image = true\n'
    )
    env = make_env(path)
    env.reset(seed=0)
    obs = env.step(0)[0]
    assert env.observation_space.contains(obs) and obs.dtype == np.uint8
    assert (obs[-1] == 255 * 29 // 30).all()


def test_a_grid_is_not_read_as_a_table_of_vehicles():
    def encoder(config):
        return resolve_recipe(load_scenario("highway", config), "sentinel", "full", "compiled", {}).encoder

    assert (encoder(None), encoder(GRID)) == ("vehicles", None)


def test_a_steered_cars_targets_are_its_speed_and_the_closest_lane():
    batch = Batch("highway", 1, ALONE)
    batch.reset(seeds=[0])
    view = batch.step([[0.4, 0.003]]).obs[0, 0, :-1] * batch.road.view_scale()
    ego = dict(zip(FEATURES, view, strict=True))
    assert 4.1 < ego["y"] < 6
    assert (ego["target_speed"], ego["target_offset"]) == pytest.approx((27, 4 - ego["y"]), abs=1e-5)


def test_speed_pays_along_the_road_and_not_in_circles():
    def pay(steering):
        batch = Batch("highway", 1, ALONE | {"lanes_count": 12})
        batch.reset(seeds=[0])
        steps = [batch.step([[0, steering]]) for _ in range(10)]
        assert not steps[-1].facts["left_road"][0]
        return sum(step.reward[0] for step in steps)

    assert (pay(0), pay(1)) == pytest.approx((10 * 0.05 / 2, 0))


def test_what_needs_meta_actions_says_so():
    with pytest.raises(InputError, match="meta-actions"):
        make_baseline("rule-based", Batch("highway", 1, CONTINUOUS))
    with pytest.raises(InputError, match="lost_command needs"):
        load_scenario("intersection-hazards", {"action": {"type": "DiscreteAction"}})


def test_a_lost_command_neither_steers_nor_accelerates():
    batch = Batch("intersection-hazards", 2, CONTINUOUS)
    batch.reset(seeds=[0, 0])
    lost = batch.disturbance_names.index("lost_command")
    facts = batch.step([[-0.4, 0.1]] * 2, disturbances=[lost, 0]).facts
    assert facts["speed"] == pytest.approx([10, 8])
    assert facts["heading"][0] == pytest.approx(-np.pi / 2) != facts["heading"][1]


def test_baselines_drive_beside_a_grid():
    plain, grid = (evaluate("rule-based", load_scenario("highway", c), episodes=20) for c in (None, GRID))
    assert grid.episodes.equals(plain.episodes)

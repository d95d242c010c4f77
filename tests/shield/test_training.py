import numpy as np
import pytest
import torch

from drive_risk import Shield, evaluate, make_env, shielded
from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.scenario_files import preset_names
from drive_risk.errors import InputError
from drive_risk.shield import Guardian, train_guardian
from drive_risk.shield.catalogue import SHIPPED, shipped_guardians

STOCK = [f"{road}-v0" for road in ("highway", "highway-fast", "intersection", "merge", "roundabout")]
STOCK += ["intersection-v2", "merge-v1", "roundabout-v1"]


@pytest.mark.parametrize("name", [name for name in preset_names() if name != "highway-continuous"] + STOCK)
def test_a_guardian_ships_for(name):
    env = Shield(make_env(name))
    env.reset(seed=0)
    assert env.action_masks().any() and "overridden" in env.step(1)[4]


def test_shipped_guardians_are_small():
    assert all(path.stat().st_size < 500_000 for path in SHIPPED.iterdir())


def test_one_learns_a_road_that_no_shipped_agent_knows(tmp_path):
    scenario = load_scenario(
        "highway-fast-v0",
        {
            "action": {"type": "DiscreteMetaAction", "lateral": False, "target_speeds": [5, 15, 30]},
            "duration": 10,
        },
    )
    faster = lambda obs: np.full(len(obs), 2)  # noqa: E731
    train_guardian(scenario, steps=8_000, n_threads=1).save(tmp_path / "own.guardian")
    before = evaluate(faster, scenario, episodes=200)
    after = evaluate(shielded(faster, guardian=tmp_path / "own.guardian"), scenario, episodes=200)
    assert after.collision_rate.high < before.collision_rate.low / 4 and after.mean_speed.value > 8


def test_one_for_a_road_without_a_compiled_engine_goes_without_look_ahead():
    guardian = train_guardian("u-turn-v0", steps=64, n_threads=1)
    assert evaluate(
        shielded(lambda obs: np.full(len(obs), 3), guardian=guardian), "u-turn-v0", episodes=2
    ).has("override_rate")


def test_a_stored_guardian_that_is_newer_damaged_or_foreign_is_refused(tmp_path):
    path = tmp_path / "some.guardian"
    shipped_guardians()["merge"].save(path)
    whole = torch.load(path)
    foreign = whole["design"] | {"scenario": whole["design"]["scenario"] | {"base": "strangers:road-v0"}}
    for change, cause in [
        ({"format_version": 2}, "newer drive-risk"),
        ({"weights": {}}, "do not fit"),
        ({"design": {}}, "damaged"),
        ({"design": foreign}, "would import strangers"),
        ({"weights": Guardian}, "no guardian"),
    ]:
        torch.save(whole | change, path)
        with pytest.raises(InputError, match=cause):
            Guardian.load(path)

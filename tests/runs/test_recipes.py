import pytest

from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.scenario_files import preset_names
from drive_risk.errors import InputError
from drive_risk.runs.catalogue import AGENTS
from drive_risk.runs.plan import plan
from drive_risk.runs.recipes import RECIPES, resolve_recipe


def with_recipes(recipes):
    return load_scenario("intersection").model_copy(update={"recipes": recipes})


@pytest.mark.parametrize("name", [*preset_names(), "highway-fast-v0"])
def test_every_shipped_recipe_is_valid(name):
    scenario = load_scenario(name)
    for agent in AGENTS:
        quick, full = (resolve_recipe(scenario, agent, recipe, "compiled", {}) for recipe in RECIPES)
        assert quick.steps <= full.steps


def test_overrides_lie_over_full_which_lies_over_quick():
    quick = {"steps": 1e3, "gamma": 0.9, "tau": 0.5, "policy_kwargs": {"net_arch": [8], "n_quantiles": 5}}
    scenario = with_recipes({"qrdqn": {"quick": quick, "full": {"steps": 7, "gamma": 0.8}}})
    overrides = {"tau": None, "buffer_size": 1e4, "policy_kwargs": {"n_quantiles": 3}}
    found = resolve_recipe(scenario, "qrdqn", "full", "compiled", overrides)
    expected = {"gamma": 0.8, "buffer_size": 10_000, "policy_kwargs": {"net_arch": [8], "n_quantiles": 3}}
    assert (found.steps, found.arguments) == (7, expected)
    assert isinstance(found.arguments["buffer_size"], int)


def test_a_recipe_changes_traffic_and_sensing_for_training_only():
    changes = {"traffic.speed.choice": [1.4], "sensing.dropout": 0.5}
    planned = plan("overtaking-robust", overrides=changes)
    trained, tested = planned.training_scenario, planned.run.scenario
    assert (trained.traffic.speed.choice, trained.sensing.dropout.choice) == ([1.4], [0.5])
    assert trained.traffic.arrival_rate == tested.traffic.arrival_rate
    assert tested == load_scenario("overtaking-robust")
    with pytest.raises(InputError, match="dropout must lie between"):
        plan("overtaking", overrides={"sensing.dropout": 2})


def test_full_is_a_longer_quick_unless_the_scenario_has_one():
    scenario = with_recipes({"ppo": {"quick": {"steps": 1000}}})
    assert resolve_recipe(scenario, "ppo", "full", "compiled", {}).steps == 4000


def test_defaults_suit_the_observation_and_the_backend():
    table, grid = (
        resolve_recipe(load_scenario(name), "sentinel", "quick", backend, {})
        for name, backend in (("highway-v0", "compiled"), ("two-way-v0", "highway-env"))
    )
    assert (table.encoder, grid.encoder) == ("vehicles", None)
    assert table.steps >= 10 * grid.steps


@pytest.mark.parametrize(
    ("recipes", "cause"),
    [
        ({"sentinal": {"quick": {}}}, "did you mean 'sentinel'"),
        ({"ppo": {"quik": {}}}, "did you mean 'quick'"),
        ({"ppo": {"quick": {"seed": 3}}}, "unknown ppo setting 'seed'"),
        ({"ppo": {"quick": {"steps": "many"}}}, "steps"),
        ({"ppo": {"quick": {"gamma": "7"}}}, "gamma must be at least 0 and at most 1"),
        ({"ppo": {"quick": {"learning_rate": ["7", 0]}}}, "learning_rate must be at least 0 and at most 1"),
        ({"ppo": {"quick": {"policy_kwargs": {"net_arch": [8] * 1000}}}}, "at most 32"),
    ],
)
def test_mistakes_in_a_scenario_s_recipes(recipes, cause):
    for name in RECIPES:
        with pytest.raises(InputError, match=cause):
            resolve_recipe(with_recipes(recipes), "ppo", name, "compiled", {})


def test_sentinel_uses_its_own_static_objective():
    ours, theirs = (
        resolve_recipe(with_recipes({}), agent, "quick", "compiled", {"static_cvar": 0.1})
        for agent in ("sentinel", "dqn")
    )
    assert (ours.static_cvar, theirs.static_cvar) == (None, 0.1)
    assert (ours.arguments["objective"], ours.arguments["aleatory_risk"]) == ("static", "cvar:0.1")

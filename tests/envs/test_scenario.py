import pytest

from drive_risk import make_env
from drive_risk.envs.scenario import Scenario, load_scenario, preset_names
from drive_risk.errors import InputError

CLEAN = 'extends = "intersection-aggressive"\n# café\n[config]\nduration = 20\n[traffic]\nspeed = 1.1\n'


def test_a_file_extends_a_preset_table_by_table(tmp_path):
    (tmp_path / "mine.toml").write_text(CLEAN, encoding="utf-8")
    mine, parent = load_scenario(tmp_path / "mine.toml"), load_scenario("intersection-aggressive")
    assert (mine.name, mine.config["duration"], mine.traffic.speed.choice) == ("mine", 20, [1.1])
    assert (mine.traffic.time_gap, mine.reward) == (parent.traffic.time_gap, parent.reward)


def test_a_files_own_reward_is_not_hidden_by_an_inherited_recipe(tmp_path):
    own = "[reward]\ncollision = -5\n[recipes.ppo.quick]\nreward = { step = 0.0 }"
    (tmp_path / "mine.toml").write_text(f'extends = "intersection"\n{own}')
    mine, parent = load_scenario(tmp_path / "mine.toml"), load_scenario("intersection-dense")
    assert "collision" in parent.recipes["sentinel"]["quick"]["reward"]
    assert "reward" not in mine.recipes["sentinel"]["quick"]
    assert mine.recipes["ppo"]["quick"]["reward"] == {"step": 0}


def test_files_as_editors_save_them(tmp_path):
    folder = tmp_path / "mes scénarios"
    folder.mkdir()
    (tmp_path / "a.toml").write_text(CLEAN, encoding="utf-8")
    (folder / "a.toml").write_text(CLEAN, encoding="utf-8-sig", newline="\r\n")
    (folder / "b.toml").write_text('extends = "a.toml"\nname = "a"')
    assert (
        load_scenario(folder / "a.toml")
        == load_scenario(str(folder / "b.toml"))
        == load_scenario(tmp_path / "a.toml")
    )


@pytest.mark.parametrize("name", [*preset_names(), "intersection-v1"])
def test_a_resolved_scenario_survives_json(name):
    scenario = load_scenario(name)
    assert load_scenario(Scenario.model_validate(scenario.model_dump(mode="json"))) == scenario


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "bad.toml"', "cycle: bad.toml -> bad.toml"),
        ('extends = "highwy"', "did you mean 'highway'"),
        ('extends = "highway"\nformat = 2', "format 2, from a newer"),
        ('extends = "highway"\n[reward]\ncolision = -1', "did you mean 'collision'"),
        ('extends = "highway"\n[reward]\ncollision = nan', "reward.collision: .*finite"),
        ('extends = "highway"\n[reward]\ncollision = -1,5', "line 3"),
        ('extends = "highway"\n[reward]\ncollision = "-1,5"', "valid number"),
        ('extends = "highway"\n[traffic]\nspeed = { uniform = [2, 1] }', r"\[low, high\]"),
        ('extends = "highway"\n[traffic]\nspeed = 30', "speed must lie between"),
        ('extends = "highway"\n[disturbances]\nhard_braking = 2', "less than or equal to 1"),
        ('extends = "highway"\n[disturbances]\nfailure_to_yield = 0.1', "needs an intersection"),
        ('extends = "highway"\ngoal = "arrive"', "no goal"),
        ('extends = "highway"\n[config.observation]\nvehicles_count = 3', r"set \[observation\]"),
        ('base = "highway-v9"', "unknown highway-env id"),
        ('base = "two-way-v0"\n[traffic]\narrival_rate = 2', "no cars arrive"),
        ("", "base"),
    ],
)
def test_bad_files_get_one_line(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=message) as refusal:
        load_scenario(tmp_path / "bad.toml")
    assert "\n" not in str(refusal.value)


def test_the_stock_observation_gains_the_time_left(tmp_path):
    (tmp_path / "timed.toml").write_text('base = "intersection-v0"\n[observation]\nkind = "stock"')
    timed, stock = make_env(tmp_path / "timed.toml"), make_env("intersection-v0")
    timed.reset(seed=0), stock.reset(seed=0)
    obs, expected = timed.step(0)[0], stock.step(0)[0]
    assert (obs[:, :-1] == expected).all()
    assert obs[:, -1] == pytest.approx(expected[:, 0] * 12 / 13)


def test_a_file_may_use_any_highway_env_road(tmp_path):
    (tmp_path / "round.toml").write_text('base = "roundabout-v1"\n[config]\nduration = 2')
    env = make_env(tmp_path / "round.toml")
    env.reset(seed=0)
    assert [env.step(4)[1:3] for _ in range(2)] == [(0, False), (1, True)]

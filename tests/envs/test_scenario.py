import pytest

from drive_risk import make_env
from drive_risk.envs.registration import preset_files
from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.envs.scenario_files import find_scenario, preset_names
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
    assert [env.step(1)[1:3] for _ in range(2)] == [(0, False), (1, True)]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('base = "highway-v0"\nstock = true\n[reward]\ncollision = -3', "reward.collision"),
        ('extends = "sentinel-highway"\n[observation]\ncars = 3', "observation.cars"),
        ('extends = "intersection-classic"\n[observation]\nsight = 50', "observation.sight"),
        ('extends = "highway"\n[config]\ncollision_reward = -1', "config.collision_reward"),
        ('extends = "highway"\n[config]\noffroad_terminal = false', "config.offroad_terminal"),
        ('extends = "highway"\n[disturbances]\noncoming_speeds_up = 0.1', "disturbances.oncoming_speeds_up"),
        ('extends = "intersection"\n[reward]\nspeed_range = [0, 9]', "reward.speed_range"),
        ('extends = "overtaking"\n[traffic]\npoliteness = { uniform = [0, 1] }', "traffic.politeness"),
        ('extends = "sentinel-highway"\n[config]\nlane_change_reward = -1', "config.lane_change_reward"),
        ('base = "two-way-v0"\nstock = true\n[config]\ncollision_reward = -1', "config.collision_reward"),
        ('base = "racetrack-v0"\n[traffic]\nspeed = 1.2', "traffic.speed"),
        ('base = "racetrack-v0"\n[config.action]\ntarget_speeds = [1, 2]', "config.action.target_speeds"),
        ('base = "racetrack-v0"\n[config.action]\nacceleration_range = [-1, 1]', "config.action.accel\\w+"),
        ('base = "parking-v0"\n[disturbances]\nhard_braking = 0.1', "disturbances.hard_braking"),
    ],
)
def test_a_setting_that_does_nothing_is_refused_unless_it_was_stored(tmp_path, text, key):
    (tmp_path / "idle.toml").write_text(text)
    with pytest.raises(InputError, match=f"^idle: {key} would do nothing"):
        load_scenario(tmp_path / "idle.toml")
    stored = load_scenario(find_scenario(tmp_path / "idle.toml")).model_dump_json()
    env = make_env(Scenario.model_validate_json(stored))
    assert env.reset(seed=0)[0] in env.observation_space


@pytest.mark.parametrize(
    "text",
    [
        'extends = "intersection"\nstock = true',
        'extends = "highway"\n[reward]\nspeed = 0',
        'extends = "highway"\ndisturbances.oncoming_speeds_up = 0',
        'extends = "sentinel-highway"\n[config]\ncollision_reward = -2',
        'base = "parking-v0"\n[config]\nsuccess_goal_reward = 0.2',
        'extends = "overtaking"\n[config]\nduration = 1000',
        'extends = "intersection"\n[config]\nduration = 1000',
        *(f'base = "{road}-v0"' for road in ("exit", "u-turn", "roundabout-generic", "two-way", "racetrack")),
    ],
)
def test_what_is_inherited_or_acts_is_accepted(tmp_path, text):
    (tmp_path / "fine.toml").write_text(text)
    assert load_scenario(tmp_path / "fine.toml").name == "fine"


@pytest.mark.parametrize("name", preset_names())
def test_no_preset_holds_an_idle_setting(name, tmp_path):
    (tmp_path / f"{name}.toml").write_bytes(preset_files()[name].read_bytes())
    assert load_scenario(tmp_path / f"{name}.toml") == load_scenario(name)


def test_config_beside_a_preset_is_checked_as_a_file_is():
    for scenario in ("highway", "drive_risk/Highway-v0", load_scenario("highway")):
        with pytest.raises(InputError, match="collision_reward would do nothing"):
            load_scenario(scenario, {"collision_reward": -5})
    assert load_scenario("two-way-v0", {"collision_reward": -5}).config["collision_reward"] == -5


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ('extends = "highway"\n[config]\nduration = 400', 328),
        ('extends = "intersection"\ngoal = "survive"', 15),
        ('base = "two-way-v0"\n[config]\npolicy_frequency = 0.5', 25),
        ('base = "roundabout-v0"\n[config]\nduration = 30', 13),
        ('base = "u-turn-v0"\n[config.action]\ntarget_speeds = [20, 40]', 7),
    ],
)
def test_a_road_must_outlast_the_episode_unless_it_was_stored(tmp_path, text, seconds):
    (tmp_path / "long.toml").write_text(text)
    with pytest.raises(InputError, match=f"ends after {seconds} s"):
        load_scenario(tmp_path / "long.toml")
    assert load_scenario(find_scenario(tmp_path / "long.toml")).name == "long"

import pytest

from drive_risk.errors import InputError
from drive_risk.experiments.studies.study_file import read_study
from drive_risk.experiments.studies.trials import plan_trials

PPO = '[[agents]]\nagent = "ppo"\n'


def trials(folder, text):
    (folder / "study.toml").write_bytes(text.encode())
    return plan_trials(read_study(folder / "study.toml"), folder)


def test_a_study_is_the_product_of_its_lists(tmp_path):
    (tmp_path / "ma route.toml").write_text('extends = "intersection"')
    text = f"""\ufeffscenarios = ["ma route.toml", "highway"]
also_test_on = {{ "ma route.toml" = ["intersection-dense"] }}
seeds = [4, 5]
episodes = 1e3
{PPO}set = {{ steps = 1e4, reward.success = 2 }}
sweep = {{ reward.collision = [-1, -3, -9], gamma = [0.9, 1] }}
[[agents]]
agent = "Sentinel"
name = "../ours"
"""
    found = trials(tmp_path, text.replace("\n", "\r\n"))
    assert len({trial.folder for trial in found}) == len(found) == 2 * 2 * (3 * 2 + 1)
    assert all(len(trial.folder.parts) == 3 and ".." not in trial.folder.parts for trial in found)
    trial = found[5]
    assert (trial.name, trial.plan.run.seed) == ("ppo reward.collision=-3 gamma=0.9 (ma route)", 5)
    assert (trial.plan.run.recipe["steps"], trial.plan.run.episodes) == (10_000, 1000)
    assert trial.plan.run.recipe["reward"] == {"success": 2, "collision": -3}
    assert [course.scenario.name for course in trial.courses] == ["ma route", "intersection-dense"]
    assert len(found[-1].courses) == 1


def test_a_table_may_have_its_own_scenarios_and_recipe_and_a_scenario_its_own_baselines(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "highway"')
    head = (
        'scenarios = ["intersection", "mine.toml"]\nseeds = [0]\nbaselines = { "mine.toml" = ["cautious"] }\n'
    )
    found = trials(tmp_path, f'{head}{PPO}{PPO}name = "long"\nrecipe = "full"\nscenarios = ["mine.toml"]')
    assert [(trial.name, trial.plan.run.recipe_name) for trial in found] == [
        ("ppo (intersection)", "quick"),
        ("ppo (mine)", "quick"),
        ("long (mine)", "full"),
    ]
    assert [trial.courses[0].baselines for trial in found] == [None, ["cautious"], ["cautious"]]


def test_two_scenarios_may_not_share_a_name(tmp_path):
    (tmp_path / "intersection.toml").write_text('extends = "intersection-dense"')
    with pytest.raises(InputError, match="two different scenarios are called intersection"):
        trials(
            tmp_path,
            f'scenarios = ["intersection"]\nalso_test_on.intersection = ["intersection.toml"]\n{PPO}',
        )


def test_two_test_scenarios_may_not_share_a_folder(tmp_path):
    for name in ("a b", "A-b"):
        (tmp_path / f"{name}.toml").write_text('extends = "intersection"')
    with pytest.raises(InputError, match="would share a folder"):
        trials(
            tmp_path,
            f'scenarios = ["intersection"]\nalso_test_on.intersection = ["a b.toml", "A-b.toml"]\n{PPO}',
        )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "agents"),
        (f"format_version = 2\nnovelty = 1\n{PPO}", "from a newer"),
        (f"seed = [1]\n{PPO}", "did you mean 'seeds'"),
        (f"seeds = [1, 1]\n{PPO}", "lists 1 twice"),
        (f"baselines = {{ highway = [] }}\n{PPO}", "scenario in baselines: 'highway'"),
        (f'baselines = "cautious"\n{PPO}', "baselines: give a list"),
        (f'{PPO}name = "cautious"', "a baseline's name"),
        (f"{PPO}set = {{ gamma = 0,9 }}", r"line 4.*gamma = 0,9 }; write numbers as 0\.5"),
        (f"{PPO}sweep = {{ gama = [0.9] }}", "ppo gama=0.9 on intersection: .*did you mean 'gamma'"),
        (f"episodes = nan\n{PPO}", "episodes"),
        (f"episodes = 2.5\n{PPO}", "episodes"),
        (f"episodes = 1,5\n{PPO}", "not valid TOML"),
        (f'also_test_on = {{ highway = ["intersection"] }}\n{PPO}', "also_test_on"),
        (f'{PPO}scenarios = ["highway"]', "training scenario in .*'highway'"),
        (f'{PPO}recipe = "ful"', "did you mean 'full'"),
        (PPO + PPO, "its own name"),
        ('[[agents]]\nagent = "pop"', "unknown agent"),
        (f"{PPO}sweep = {{ gamma = 0.9 }}", "list of values"),
        (f"{PPO}sweep = {{ gamma = [0.9, 9] }}", "agents.0: gamma must be at least 0 and at most 1, not 9"),
        (f"{PPO}sweep = {{ {', '.join(f'k{i} = [1, 2, 3]' for i in range(40))} }}", "at most 10,000"),
    ],
)
def test_mistakes(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        trials(tmp_path, f'scenarios = ["intersection"]\n{text}')

import zipfile

import pytest
from stable_baselines3 import PPO
from torch import nn

from drive_risk import CARL, Sentinel, make_vec_env
from drive_risk.cli import main
from drive_risk.errors import InputError


def saved_by_another_python(model, folder):
    model.save(folder / "own.zip")
    with zipfile.ZipFile(folder / "own.zip") as own, zipfile.ZipFile(folder / "other.zip", "w") as other:
        for name in own.namelist():
            other.writestr(name, "- Python: 3.11.7\n" if name == "system_info.txt" else own.read(name))
    return folder / "other.zip"


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [(Sentinel, {}), (CARL, {"budget": 1, "n_steps": 64, "clip_range": lambda _: 0.1})],
)
def test_a_schedule_becomes_its_last_value_and_only_under_another_python(algorithm, settings, tmp_path):
    model = algorithm("MlpPolicy", "CartPole-v1", lambda left: 1e-3 * (1 + left), **settings).learn(128)
    path, last = saved_by_another_python(model, tmp_path), model.policy.optimizer.param_groups[0]["lr"]
    with pytest.warns(UserWarning, match="another Python"):
        opened = algorithm.load(path.with_suffix(""), model.env)
    assert opened.learning_rate == last < 2e-3
    assert (opened.policy.parameters_to_vector() == model.policy.parameters_to_vector()).all()
    assert opened.learn(64).lr_schedule(0.5) == last
    assert algorithm.load(tmp_path / "own.zip").lr_schedule(0.5) == 1.5e-3


def test_a_schedule_that_fell_to_nothing_still_learns(tmp_path):
    model = CARL("MlpPolicy", "CartPole-v1", lambda left: 1e-3 * left, n_steps=64, budget=1).learn(128)
    with pytest.warns(UserWarning, match="0.0001"):
        opened = CARL.load(saved_by_another_python(model, tmp_path), model.env)
    assert (opened.learn(64).policy.parameters_to_vector() != model.policy.parameters_to_vector()).any()


def test_other_code_is_refused_unless_it_is_given_again(tmp_path):
    class Own(nn.ReLU):
        def forward(self, inputs):
            return inputs.abs()

    network = {"activation_fn": Own}
    path = saved_by_another_python(Sentinel("MlpPolicy", "CartPole-v1", policy_kwargs=network), tmp_path)
    with pytest.raises(InputError, match="policy_kwargs holds code"):
        Sentinel.load(path)
    assert Sentinel.load(path, custom_objects={"policy_kwargs": network}).policy.activation_fn is Own


def test_the_commands_open_such_a_zip(tmp_path):
    path = saved_by_another_python(PPO("MlpPolicy", make_vec_env("merge"), lambda left: left), tmp_path)
    assert main(f"evaluate {path} --trust --scenario merge --episodes 2 --no-baselines".split()) == 0

import json
import shlex
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import torch

from benchmarks.shipping.pretrained import ship
from drive_risk import Evaluation, evaluate, load
from drive_risk.runs.folder import writing
from drive_risk.runs.run_file import read_run

TINY = "--steps 256 --set n_envs=8 --episodes 8 --threads 1"


def same_weights(first, second):
    a, b = (load(folder).policy.state_dict() for folder in (first, second))
    return all(torch.equal(a[name], b[name]) for name in a)


def test_the_main_job(cli):
    out = cli("train intersection --steps 2e3 --episodes 2_0 --threads 1 --out 'mes essais/été 1'").out
    folder = Path("mes essais/été 1")
    for word in ("sentinel", "cautious", "reckless", "rule-based", "95% intervals", "'mes essais/été 1'"):
        assert word in out
    episodes = pd.read_csv(folder / "episodes.csv")
    assert episodes["seed"].tolist() == list(range(1_000_000, 1_000_020))
    figures = json.loads((folder / "metrics.json").read_text())["metrics"]
    assert figures["collision_rate"]["value"] == (episodes["outcome"] == "collision").mean()
    described = tomllib.loads((folder / "run.toml").read_text())
    assert (described["format_version"], described["recipe"]["steps"]) == (1, 2000)
    assert "drive-risk train intersection --agent sentinel" in (folder / "report.html").read_text()
    assert type(load(folder)).__name__ == "Sentinel"


@pytest.mark.parametrize(
    ("scenario", "options"),
    [
        ("intersection", "--agent sentinel --static-cvar 0.25 --collision-budget 5%"),
        ("intersection-hazards", "--agent carl --set n_steps=16 --set batch_size=64"),
        ("overtaking", "--agent ersbi --set n_models=2"),
        ("intersection", "--agent bbi --set n_models=2 --set horizon=5 --collision-budget 0.05"),
        ("intersection", "--agent erspg --set n_models=2 --set gradient_steps=1 --set n_steps=32"),
        ("intersection", "--agent PPO --static-cvar 0.25 --set policy_kwargs.activation_fn=ReLU"),
        ("intersection-v0", "--agent dqn --static-cvar 0.5 --collision-budget 0.05 --set learning_starts=64"),
        ("two-way-v0", "--agent qrdqn --set learning_starts=64"),
        ("highway-continuous", "--agent sac --set learning_starts=64 --collision-budget 0.05"),
        ("merge", "--agent maskable-ppo --set n_steps=16 --set batch_size=64 --collision-budget 0.05"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of reach")
def test_every_agent_loads_as_it_was_evaluated(cli, no_report, scenario, options):
    cli(f"train {scenario} {TINY} {options} --out run")
    again = evaluate(load("run"), scenario, episodes=8, n_threads=1)
    pd.testing.assert_frame_equal(again.episodes, Evaluation.load("run").episodes)


@pytest.mark.parametrize("agent", ["sentinel", "ppo", "dqn"])
def test_an_optimiser_is_chosen_by_name_and_survives_resuming_and_shipping(
    cli, no_report, monkeypatch, agent
):
    soon = "n_steps=16 --set batch_size=64" if agent == "ppo" else "learning_starts=64"
    line = f"train intersection {TINY} --agent {agent} --set {soon} --set policy_kwargs.optimizer_class=Soap"
    cli(f"{line} --out run")
    cli(f"{line} --out run --resume --steps 512")
    optimizer = load("run").policy.optimizer
    assert type(optimizer).__name__ == "Soap" and optimizer.state
    monkeypatch.setattr("drive_risk.runs.folder.PRETRAINED", Path("shelf").resolve())
    assert not load(ship("run", "soap")).policy.optimizer.state


def test_a_scenario_that_is_not_compiled(cli, no_report):
    Path("short.toml").write_text('base = "u-turn-v0"\nstock = true\n[config]\nsimulation_frequency = 2\n')
    options = "--steps 8 --set n_envs=1 --set n_steps=8 --set batch_size=8 --set eval_episodes=1 --episodes 1"
    assert "cautious" not in cli(f"train short.toml --agent ppo {options} --threads 1 --out run").out
    assert read_run(Path("run")).backend == "hybrid"


def test_the_reported_command_repeats_the_run_in_a_new_folder(cli, no_report):
    cli(f"train highway {TINY} --set learning_starts=64 --set aleatory_risk=CVaR:0.3 --set encoder=none")
    first = Path("runs/highway-sentinel-seed0")
    cli(shlex.join(shlex.split(read_run(first).command)[1:]) + " --threads 1")
    assert read_run(Path(f"{first}-2")) == read_run(first)
    assert same_weights(first, f"{first}-2")
    assert load(first).aleatory_risk == "cvar:0.3"

    cli(f"train highway {TINY} --set learning_starts=64 --set encoder=none --seed 1")
    assert not same_weights(first, "runs/highway-sentinel-seed1")


def test_a_run_outlives_its_scenario_file(cli, no_report):
    text = (
        "\ufeffextends = 'intersection'\r\ndescription = \"Zoë's '''turn'''\"\r\n[config]\r\nduration = 4\r\n"
    )
    Path("my turn.toml").write_bytes(text.encode())
    cli(f"train 'my turn.toml' {TINY} --out run")
    Path("my turn.toml").unlink()
    assert read_run(Path("run")).scenario.description == "Zoë's '''turn'''"
    cli("train 'my turn.toml' --out run --resume --steps 512")
    assert "my turn: 5 episodes" in cli("evaluate run --episodes 5 --no-baselines").out
    assert Evaluation.load("run").episodes["length"].max() <= 4


def test_resuming_goes_on_from_the_last_step(cli, refused, no_report):
    line = f"train intersection --agent dqn --collision-budget 0.5 {TINY}"
    folder = Path("runs/intersection-dqn-seed0")
    cli(line)
    before = (folder / "model.zip").stat().st_mtime_ns
    assert "already finished" in cli(f"{line} --resume").out
    assert (folder / "model.zip").stat().st_mtime_ns == before

    resume = f"train intersection --out {folder} --resume"
    refused(f"{resume} --agent ppo", "agent ppo: the run has dqn")
    refused(f"{resume} --seed 3", "seed 3: the run has 0")
    refused(f"{resume} --set gamma=0.5", "gamma 0.5")
    refused(f"train highway --out {folder} --resume", "scenario highway")
    refused(f"{resume} --steps 100", "100 steps: runs/intersection-dqn-seed0 has made 256")
    assert "of 640 steps" in cli(f"{resume} --steps 640").out
    assert read_run(folder).resumed_at == [256]


def test_nothing_is_overwritten(refused, run_folder):
    refused("train intersection --out run", "already holds a run")
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("mine")
    refused("train intersection --out notes", "not an empty folder")
    refused("train intersection --out notes/mine.txt", "not an empty folder")
    refused("train intersection --out notes --resume", "not a run folder")
    refused(f"train intersection {TINY} --out notes/mine.txt/run", "cannot write to")


def test_one_writer_at_a_time(cli, run_folder):
    with writing(run_folder):
        assert "another drive-risk process" in cli("train intersection-hazards --out run --resume", 2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Missing argument"),
        ("interection", "did you mean 'intersection'"),
        ("missing.toml", "cannot read missing.toml"),
        ("intersection --agent sentinal", "did you mean 'sentinel'"),
        ("intersection --recipe slow", "unknown recipe"),
        ("intersection --backend numba", "unknown backend"),
        ("u-turn-v0 --backend compiled", "does not support"),
        ("intersection --device quantum", "device 'quantum'"),
        ("intersection --device cuda:99", "device 'cuda:99'"),
        ("intersection --steps 1,5", "not a whole number"),
        ("intersection --steps 2.5", "not a whole number"),
        ("intersection --steps nan", "not a whole number"),
        ("intersection --steps 0", "steps"),
        ("intersection --steps 1e15", "steps"),
        ("intersection --steps 1e999999999", "too large"),
        ("intersection --episodes 1e12", "episodes"),
        ("intersection --episodes 0", "episodes"),
        ("intersection --seed -1", "not a whole number"),
        ("intersection --seed 1e12", "seed"),
        ("intersection --threads 0", "threads"),
        ("intersection --static-cvar 25", "at most 1"),
        ("intersection --collision-budget 0,01", "0.05 or 5%"),
        ("intersection --set gamma", "KEY=VALUE"),
        ("intersection --set gama=0.9", "did you mean 'gamma'"),
        ("intersection --set gamma=0,9", "gamma"),
        ("intersection --set gamma=nan", "finite"),
        ("intersection --set steps=none", "steps"),
        ("intersection --set aleatory_risk=cvar:25", "25"),
        ("intersection --set n_envs=1e6", "n_envs"),
        ("intersection --set n_members=1e9", "n_members"),
        ("intersection --set buffer_size=1e12", "buffer_size"),
        ("intersection --set policy_kwargs.net_arch=[1000000,1000000]", "net_arch"),
        ("intersection --set policy_kwargs.depth=3", "depth"),
        ("intersection --set policy_kwargs.activation_fn=RelU", "did you mean 'ReLU'"),
        ("intersection --set policy_kwargs.optimizer_class=soap", "did you mean 'Soap'"),
        ("intersection --set min_success=50", "min_success"),
        ("intersection --set reward.crash=-1", "crash"),
        ("intersection --agent ppo --set gamma=2", "gamma"),
        ("intersection --agent ppo --set batch_size=1 --set normalize_advantage=true", "batch_size"),
        ("intersection --agent dqn --set learning_rate=[1e-3]", "learning_rate"),
        ("intersection --agent dqn --set learning_rate=-1", "learning_rate"),
        ("intersection --agent carl", "disturbances"),
        ("intersection --agent ersbi --static-cvar 0.1", "static_cvar"),
        ("intersection-v0 --set reward.collision=-5", "own reward"),
        ("intersection --resume", "does not exist"),
    ],
)
def test_bad_input_gives_one_line_and_no_folder(refused, arguments, cause):
    refused(f"train {arguments}", cause)

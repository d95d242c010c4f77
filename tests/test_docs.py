"""Every example in the README and under docs/ runs, every link resolves, and the site builds.

A page's blocks run in order, in an empty folder. Steps, episodes, sweeps and films are cut down, and the
highway-env audit is left out of reports. These cannot run here, and are checked as far as they can be:

- `pip install` and `make`: the extras and the targets exist.
- `python -m benchmarks...`: the script exists and has those options.
- `drive-risk benchmark benchmarks/...`, a study of hours: every one of its runs can be planned.
- `dask scheduler` and `dask worker`: the options parse. `--scheduler` gets a cluster of the test's own.
- Slurm: that cluster stands in for `SLURMCluster`, and the rest of the script runs.
"""

import ast
import json
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack, nullcontext
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import gymnasium
import pytest
import tomli_w
import typer
from distributed import LocalCluster
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import drive_risk.report
from drive_risk import make_vec_env
from drive_risk.cli import app, main
from drive_risk.envs.scenario import load_scenario
from drive_risk.experiments.studies.study_file import read_study
from drive_risk.experiments.studies.trials import plan_trials
from drive_risk.risk import MEASURES
from drive_risk.runs.plan import flatten, plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
NUMBER = r"-?\d+\.?\d*"

STEPS, EPISODES = 256, 6  # of a command
PYTHON_STEPS, PYTHON_EPISODES = 2048, 200  # the most that a Python example gets
RARE_EPISODES = 2000  # for a call that has to find rare crashes, or to show that they are rare
SMALL_OPTIONS = {
    "train": f"--episodes {EPISODES}",
    "evaluate": f"--episodes {EPISODES}",
    "compare": f"--episodes {EPISODES}",
    "calibrate": "--episodes 400",
    "stress": "--episodes 100 --training-episodes 0",
    "sweep": f"--episodes {EPISODES} --max-collision-rate 90%",
    "explain": f"--episodes {EPISODES}",
    "shield": f"--episodes {EPISODES} --steps {STEPS}",
    "verify": "--episodes 1",
    "zoo": f"-n {STEPS}",
}
# What a reader is assumed to have made before: run folders, by their training seed.
EARLIER_RUNS = {
    "runs/first": 0,
    "runs/second": 1,
    "runs/a0": 2,
    "runs/a1": 3,
    "runs/a2": 4,
    "runs/study/intersection/ppo": 5,
}


class Block(NamedTuple):
    line: int  # of its opening fence
    language: str
    text: str


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(text.count("\n", 0, fence.start()) + 1, fence[2], re.sub(f"(?m)^{fence[1]}", "", fence[3]))
        for fence in FENCE.finditer(text)
    ]


def prose(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        return "\n\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return FENCE.sub("", text)


def shrunk(code):
    """Python source as a tree, with its literal steps and episodes capped."""
    tree = ast.parse(code)
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        is_rare = re.match(r"stress\(|.*max_collision_rate=", ast.unparse(call))
        episodes = RARE_EPISODES if is_rare else PYTHON_EPISODES
        sizes = [(keyword.value, episodes) for keyword in call.keywords if keyword.arg == "episodes"]
        if getattr(call.func, "attr", "") == "learn":
            sizes += [(steps, PYTHON_STEPS) for steps in call.args[:1]]
        for size, most in sizes:
            if isinstance(size, ast.Constant):
                size.value = min(size.value, most)
    return tree


def check_without_running(words):
    """A command line names only what exists. Placeholders may stand for its values."""
    options = {word.partition("=")[0] for word in words if re.match(r"--\w", word)}
    match words:
        case ["drive-risk", "zoo", *_]:
            pass  # the rest of the line is rl_zoo3's
        case ["drive-risk", command, *_]:
            commands = typer.main.get_command(app).commands
            if command.islower() and not command.startswith("-"):
                known = {
                    name
                    for option in commands[command].params
                    for name in option.opts + option.secondary_opts
                }
                assert options <= known | {"--help"}
        case ["python", "-m", module, *_] if module.startswith("benchmarks"):
            script = "benchmarks/__main__" if module == "benchmarks" else module.replace(".", "/")
            source = (ROOT / f"{script}.py").read_text(encoding="utf-8")
            assert options <= set(re.findall(r'"(--[\w-]+)"', source))
        case ["make", *targets]:
            known = re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text(encoding="utf-8"))
            assert {target for target in targets if "=" not in target} <= set(known)
        case ["pip", "install", *_]:
            project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
            for extras in re.findall(r"(?:\.|drive.risk)\[(.*?)\]", " ".join(words)):
                assert set(extras.split(",")) <= set(project["optional-dependencies"])
        case ["dask", command, *arguments]:
            import_module(f"distributed.cli.dask_{command}").main.make_context(command, arguments)
        case _:
            return False
    return True


class Reader:
    """Someone who tries each example of one page, in the current folder."""

    def __init__(self, page, capsys, cleanup):
        self.page, self.capsys, self.cleanup = page, capsys, cleanup
        self.names = {"__name__": "__main__"}

    def follow(self, block):
        match block.language:
            case "python" | "py":
                self.run_python(block)
            case "sh" | "bash" | "shell":
                for line in block.text.replace("\\\n", " ").splitlines():
                    if words := shlex.split(line.removesuffix("&"), comments=True):
                        self.run_shell(words)
            case "toml":
                self.save_toml(block.text)
            case language:
                assert language == "text", f"no way to check a block marked {language!r}"

    def run_python(self, block):
        """Where a `print` has a comment that starts with a number, it must have printed that number."""
        self.provide(block.text)
        self.capsys.readouterr()
        exec(compile(shrunk("\n" * block.line + block.text), self.page, "exec"), self.names)
        printed = [float(number) for number in re.findall(NUMBER, self.capsys.readouterr().out)]
        for promised in re.findall(rf"(?m)^print\(.*\)  # ({NUMBER})(?::|$)", block.text):
            assert float(promised) in [round(number, len(promised.partition(".")[2])) for number in printed]

    def save_toml(self, text):
        """Load a study or a scenario, and keep it. A first line such as `# my.toml` names the file."""
        values = tomllib.loads(text)
        named = re.match(r"# *(\S+\.toml)\b", text)
        path = Path(named[1] if named else "study.toml" if "agents" in values else "scenario.toml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        if "agents" in values:
            assert plan_trials(read_study(path), path.parent)
            path.write_text(tomli_w.dumps(self.small_study(values)), encoding="utf-8")
        else:
            make_vec_env(load_scenario(path)).reset()
            for agent in values.get("recipes", ()):
                plan(str(path), agent=agent)

    @staticmethod
    def small_study(study):
        """One short run of the first agent. Each run costs a new process."""
        first = study["agents"][0]
        sweep = {key: values[:1] for key, values in flatten(first.get("sweep", {})).items()}
        agent = first | {"set": first.get("set", {}) | {"steps": STEPS}, "sweep": sweep}
        return study | {"agents": [agent], "seeds": [0], "episodes": EPISODES}

    def run_shell(self, words):
        assert check_without_running(words), f"no way to check {shlex.join(words)}"
        if words[0] != "drive-risk":
            return
        _, command, *rest = words
        if command == "benchmark" and rest[0].startswith("benchmarks/"):
            assert plan_trials(read_study(ROOT / rest[0]), (ROOT / rest[0]).parent)
            return
        if command != "train":
            self.provide(" ".join(rest))
        elif "--resume" not in rest:
            rest += ["--steps", str(STEPS)]
        elif "--steps" in rest:
            rest += ["--steps", str(8 * STEPS)]  # beyond one step of all envs
        if any(word.startswith("--scheduler") for word in rest):
            rest += ["--scheduler", self.cluster.scheduler_address]
        self.capsys.readouterr()
        status = main(
            [command, *rest, *SMALL_OPTIONS.get(command, "").split()]
        )  # an option's last value wins
        out, err = self.capsys.readouterr()
        assert status == 0 and out, f"{shlex.join(words)}: {err}"
        for path in re.findall(r"(?m)^(?:Report|Replay|Failures): (.*)", out):
            assert Path(path).stat().st_size > 0

    def provide(self, example):
        """Make what the example takes for granted, unless the page has made it."""
        for folder, seed in EARLIER_RUNS.items():
            if folder in example and not Path(folder).exists():
                out = f"{folder}/seed{seed}" if "study" in folder else folder
                line = f"train intersection --out {out} --seed {seed} --steps {STEPS} --episodes {EPISODES}"
                with pytest.MonkeyPatch.context() as patch:
                    patch.setattr(drive_risk.report, "write_report", lambda path, *_, **__: path.touch())
                    assert main(line.split()) == 0
        if "ppo.zip" in example and not Path("ppo.zip").exists():
            env = VecNormalize(make_vec_env("highway-fast-v0", 2))
            PPO("MlpPolicy", VecFrameStack(env, 4), n_steps=32, device="cpu").learn(64).save("ppo.zip")
            env.save("stats.pkl")

    @cached_property
    def cluster(self):
        local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
        cluster = LocalCluster(n_workers=1, processes=False, scheduler_kwargs={"dashboard": False}, **local)
        return self.cleanup.enter_context(cluster)


@pytest.fixture
def reader(page, tmp_path, monkeypatch, capsys, short_films):
    write_report, run = drive_risk.report.write_report, subprocess.run

    def unaudited(*arguments, **options):
        """A report's audit drives on highway-env itself, which would be most of these tests' time."""
        return write_report(*arguments, **options | {"audit_steps": 0})

    def in_process(words, *arguments, **options):
        return reader.run_shell(words) if words[0] == "drive-risk" else run(words, *arguments, **options)

    def slurm_cluster(**_):
        return nullcontext(
            SimpleNamespace(scale=lambda **_: None, scheduler_address=reader.cluster.scheduler_address)
        )

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(drive_risk.report, "write_report", unaudited)
    monkeypatch.setattr(subprocess, "run", in_process)
    monkeypatch.setattr(sys, "argv", sys.argv)  # the zoo replaces it
    monkeypatch.setitem(sys.modules, "dask_jobqueue", SimpleNamespace(SLURMCluster=slurm_cluster))
    with ExitStack() as cleanup, mock.patch.dict(MEASURES):  # an example may define a measure
        reader = Reader(page, capsys, cleanup)
        yield reader


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_the_examples_run(page, reader):
    for block in blocks(page):
        try:
            reader.follow(block)
        except Exception as error:
            error.add_note(f"in the block at {name_of(page)}:{block.line}")
            raise


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=name_of)
def test_the_commands_and_files_that_it_mentions_exist(page):
    assert "```" not in prose(page), "a block that is not closed would not be run"
    for span in re.findall(r"`([^`]+)`", prose(page)):
        words = [word.strip("[]") if word.startswith("[") else word for word in span.split()]
        check_without_running(words)
        for path in filter(
            re.compile(
                r"(benchmarks|docs|drive_risk|notebooks|scenarios|tests)/[a-z\d_/-]*(\.\w+)?"
            ).fullmatch,
            words,
        ):
            assert (ROOT / path).exists() or path in gymnasium.registry, path


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=name_of)
def test_its_links_resolve(page):
    for link in re.findall(r"\]\((?!https?://)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(target))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                link
            )


def test_the_site_builds_and_has_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr

    reference = "".join(path.read_text(encoding="utf-8") for path in tmp_path.glob("api/*.html"))
    documented = set(re.findall(r'<h\d id="drive_risk\.(?:\w+\.)*(\w+)"', reference))
    public = set()
    for path in ROOT.glob("drive_risk/**/__init__.py"):
        public.update(getattr(import_module(".".join(path.parent.relative_to(ROOT).parts)), "__all__", ()))
    examples = "".join(path.read_text(encoding="utf-8") for path in PAGES + NOTEBOOKS)
    for names in re.findall(r"from drive_risk[\w.]* import (\w+(?:, \w+)*)", examples):
        public.update(name for name in names.split(", ") if not name.isupper())
    assert {"Sentinel", "CVaR", "stress"} <= public
    assert public - documented == set()

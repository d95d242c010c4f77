"""Time every command and public function at a small size, a usual one and ten times that.

    python -m benchmarks.speed.calls
    python -m benchmarks.speed.calls --only "report|replay" --sizes 2

Prints the table of docs/speed.md. The inputs are the shifted presets, which no recipe or code was tuned on.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger

import drive_risk
from benchmarks.fidelity.own_envs import Comfort, OwnReward
from drive_risk import Evaluation, calibrate, compare, evaluate, make_env, make_vec_env, risk, wrappers
from drive_risk.agents import games
from drive_risk.callbacks import SafetyEvalCallback
from drive_risk.experiments.stress import stress
from drive_risk.report import write_replay, write_report
from drive_risk.shield import train_guardian

ROAD, JUNCTION, HAZARDS = "overtaking-fast", "intersection-dense", "overtaking-hazards"
SENSED = {"extends": ROAD, "sensing": {"position_noise": 0.5, "dropout": 0.1, "latency": 0.2}}
ENCODER = {"features_extractor_class": drive_risk.VehicleEncoder}
QUICK = 0.05  # s; a faster call is repeated for this long
NAMES = count()

Call = Callable[[], object]


class Case(NamedTuple):
    """`prepare(size)` does what is not to be timed, and returns the call that is."""

    name: str
    unit: str
    sizes: tuple[int, ...]
    prepare: Callable[[int], Call]


def tenfold(usual: int) -> tuple[int, int, int]:
    return max(usual // 10, 1), usual, 10 * usual


def command(line: str, status: int = 0) -> Call:
    """Run `drive-risk LINE` in a new process. NEW stands for a name that is not taken."""

    def call() -> None:
        words = line.replace("NEW", f"out{next(NAMES)}").split()
        done = subprocess.run(
            [sys.executable, "-m", "drive_risk.cli", *words], capture_output=True, text=True
        )
        if done.returncode != status:
            sys.exit(f"drive-risk {line} failed: {done.stderr}")

    return call


@cache
def run() -> str:
    """The folder of a briefly trained Sentinel."""
    command(f"train {ROAD} --steps 30000 --episodes 10 --out run")()
    return "run"


@cache
def agent() -> Any:
    return drive_risk.load(run())


@cache
def played(policy: str) -> Evaluation:
    return evaluate(policy, JUNCTION, episodes=1000)


def result(episodes: int, policy: str = "rule-based", name: str = "policy") -> Evaluation:
    """An evaluation of any size, drawn from real episodes, whose statistics are still to be computed."""
    rows = played(policy).episodes.sample(episodes, replace=True, ignore_index=True, random_state=next(NAMES))
    return replace(played(policy), episodes=rows.assign(seed=np.arange(episodes)), name=name)


def study(runs: int) -> Call:
    Path("study.toml").write_text(
        f'scenarios = ["{ROAD}"]\nseeds = {list(range(runs))}\nepisodes = 100\n'
        '[[agents]]\nagent = "ppo"\nset = { steps = 4096 }\n'
    )
    return command("benchmark study.toml --out NEW")


def commands() -> Iterator[Case]:
    yield Case("drive-risk --help", "", (1,), lambda _: command("--help"))
    yield Case("drive-risk train, misspelt", "", (1,), lambda _: command("train overtakin", status=2))
    yield Case("drive-risk scenarios", "", (1,), lambda _: command("scenarios"))
    yield Case("drive-risk replay", "", (1,), lambda _: command(f"replay {run()} --out NEW.gif"))
    for name, unit, usual, line in (
        ("train", "steps", 10_000, f"{ROAD} --steps {{n}} --episodes 100 --out NEW"),
        ("evaluate", "episodes", 10_000, "RUN --no-baselines --episodes {n}"),
        ("compare", "episodes", 2000, "RUN rule-based --episodes {n}"),
        ("calibrate", "episodes", 500, "RUN --max-collision-rate 10% --episodes {n}"),
        (
            "stress",
            "episodes",
            1000,
            f"rule-based --scenario {HAZARDS} --out NEW.json --episodes {{n}} --training-episodes {{n}}",
        ),
        ("sweep", "episodes a point", 200, "RUN --episodes {n} --workers 1"),
        ("explain", "collisions", 20, f"reckless --scenario {JUNCTION} --episodes 400 --limit {{n}}"),
        ("shield", "steps", 20_000, f"{ROAD} --steps {{n}} --episodes 100 --out NEW.guardian"),
        ("verify", "episodes", 10, "two-way-v0 --episodes {n}"),
    ):

        def prepare(n: int, line: str = f"{name} {line}") -> Call:
            return command((line.replace("RUN", run()) if "RUN" in line else line).format(n=n))

        yield Case(f"drive-risk {name}", unit, tenfold(usual), prepare)
    yield Case("drive-risk benchmark", "runs", (1, 2, 4), study)


def stepping(env: Any, steps: int, envs: int = 0) -> Call:
    """Random actions on a vector env of `envs` envs, or else on a single one."""
    shape = (steps, envs) if envs else steps
    actions = np.random.default_rng(0).integers(
        getattr(env, "single_action_space", env.action_space).n, size=shape
    )
    env.reset()

    def call() -> None:
        for action in actions:
            step = env.step(action)
            if not envs and (step[2] or step[3]):
                env.reset()

    return call


def envs() -> Iterator[Case]:
    yield Case("make_env", "", (1,), lambda _: lambda: make_env(JUNCTION).reset())
    yield Case("make_vec_env", "envs", tenfold(640), lambda n: lambda: make_vec_env(JUNCTION, n).reset())
    for name, wrap in (
        ("Env", lambda env: env),
        ("SafetyMonitor", wrappers.SafetyMonitor),
        ("ActionSlip", wrappers.ActionSlip),
        ("Shield", drive_risk.Shield),
    ):
        yield Case(f"{name}.step", "steps", tenfold(1000), lambda n, w=wrap: stepping(w(make_env(ROAD)), n))
    for name, make in (
        ("VectorEnv", partial(gymnasium.make_vec, "drive_risk/OvertakingFast-v0")),
        ("VecEnv", partial(make_vec_env, ROAD)),
        ("StaticCVaR", lambda n: wrappers.StaticCVaR(make_vec_env(ROAD, n), 0.1)),
        ("CollisionBudget", lambda n: wrappers.CollisionBudget(make_vec_env(ROAD, n))),
        ("DrivingState", lambda n: wrappers.DrivingState(make_vec_env(ROAD, n))),
        ("VecShield", lambda n: drive_risk.VecShield(make_vec_env(ROAD, n))),
        ("AvailableActions", lambda n: wrappers.AvailableActions(make_vec_env(ROAD, n))),
        ("VecEnv with noisy sensors", partial(make_vec_env, SENSED)),
        ("VecEnv of a subclass", partial(make_vec_env, OwnReward)),
        ("VecEnv with a wrapper class", partial(make_vec_env, "highway-fast-v0", wrapper_class=Comfort)),
    ):
        kind, space, detail = name.partition(" ")
        name = f"{kind}.step, 100 times{space}{detail}"
        yield Case(name, "envs", tenfold(64), lambda n, m=make: stepping(m(n), 100, n))


def measuring(episodes: int) -> Call:
    callback = SafetyEvalCallback(ROAD, episodes=episodes)
    agent().set_logger(Logger(None, []))
    callback.init_callback(agent())
    return callback.measure


def loading(episodes: int) -> Call:
    result(episodes).save("saved")
    return partial(Evaluation.load, "saved")


def reporting(results: list[Evaluation], **options: str) -> Call:
    return lambda: write_report("report.html", [replace(r) for r in results], audit_steps=0, **options)


def wrapped_env() -> gymnasium.Env:
    return gymnasium.wrappers.TransformReward(make_env(ROAD), lambda reward: 2 * reward)


def on_own_env(make: Callable[[], Any], episodes: int, **options: Any) -> Call:
    return partial(evaluate, agent(), make(), episodes=episodes, **options)


def sweeping(points: int) -> Call:
    vary = {"traffic.speed": np.linspace(0.8, 1.2, points)}
    return lambda: drive_risk.sweep(agent(), ROAD, vary, episodes=200, workers=1).table


def evaluation() -> Iterator[Case]:
    gaps = {name: name for name in ("rule-based:0.5", "rule-based", "rule-based:2")}
    for name, unit, usual, prepare in (
        ("evaluate, a Sentinel", "episodes", 1000, lambda n: partial(evaluate, agent(), ROAD, episodes=n)),
        (
            "evaluate, rule-based",
            "episodes",
            1000,
            lambda n: partial(evaluate, "rule-based", JUNCTION, episodes=n),
        ),
        (
            "evaluate, on highway-env",
            "episodes",
            4,
            lambda n: partial(evaluate, "reckless", ROAD, episodes=n, backend="highway-env"),
        ),
        ("evaluate, a wrapped env", "episodes", 100, partial(on_own_env, wrapped_env)),
        (
            "evaluate, 32 of them from a function",
            "episodes",
            100,
            partial(on_own_env, lambda: wrapped_env, batch_size=32),
        ),
        ("evaluate, a bare env", "episodes", 1000, partial(on_own_env, partial(make_env, ROAD))),
        ("evaluate, a VecEnv of 64", "episodes", 1000, partial(on_own_env, partial(make_vec_env, ROAD, 64))),
        (
            "evaluate, shielded",
            "episodes",
            1000,
            lambda n: partial(evaluate, drive_risk.shielded(agent()), ROAD, episodes=n),
        ),
        ("sweep, 200 episodes a point", "points", 10, sweeping),
        (
            "explain",
            "collisions",
            20,
            lambda n: partial(drive_risk.explain, "reckless", played("reckless"), limit=n),
        ),
        ("stress, no disturbances", "episodes", 1000, lambda n: partial(stress, agent(), ROAD, episodes=n)),
        ("SafetyEvalCallback.measure", "episodes", 1000, measuring),
        (
            "calibrate, 3 policies",
            "episodes",
            500,
            lambda n: partial(calibrate, gaps, ROAD, max_collision_rate=0.1, episodes=n),
        ),
        (
            "Evaluation.summary",
            "episodes",
            10_000,
            lambda n: partial(lambda r: replace(r).summary(), result(n)),
        ),
        ("Evaluation.save", "episodes", 10_000, lambda n: partial(result(n).save, "saved")),
        (
            "Evaluation.to_latex",
            "episodes",
            10_000,
            lambda n: partial(lambda r: replace(r).to_latex(), result(n)),
        ),
        ("Evaluation.load", "episodes", 10_000, loading),
        ("compare", "episodes", 10_000, lambda n: partial(compare, result(n), result(n, "reckless"))),
        (
            "compare, 10,000 episodes",
            "runs a side",
            3,
            lambda n: partial(compare, *([result(10_000) for _ in range(n)] for _ in "ab")),
        ),
        ("write_report", "episodes", 10_000, lambda n: reporting([result(n, p, p) for p in gaps])),
        (
            "write_report, 10,000 episodes",
            "policies",
            20,
            lambda n: reporting([result(10_000, name=f"{'abc'[k % 3]} k={k}") for k in range(n)]),
        ),
        (
            "write_report, for a paper",
            "policies",
            3,
            lambda n: reporting([result(10_000, name=f"policy {k}") for k in range(n)], paper="pdf"),
        ),
        (
            "write_replay",
            "s",
            10,
            lambda n: partial(
                write_replay, "replay.gif", "cautious", JUNCTION, seed=1, config={"duration": n}
            ),
        ),
    ):
        yield Case(name, unit, tenfold(usual), prepare)


def scoring(measure: Callable[..., Any], shape: tuple[int, ...], *arguments: str) -> Call:
    return partial(measure, torch.linspace(-3, 1, shape[-1]), torch.randn(shape).softmax(-1), *arguments)


def measures() -> Iterator[Case]:
    for text in ("mean", "cvar:0.1", "var:0.1", "evar:0.1", "wang:0.5", "entropic:-1", "meanstd:1"):
        measure = risk.parse_risk(text)
        name = f"{type(measure).__name__}, 51 atoms"
        yield Case(name, "rows", tenfold(1000), lambda n, m=measure: scoring(m, (n, 51)))
    yield Case(
        "composite_risk, 4 × 51 atoms",
        "rows",
        tenfold(1000),
        lambda n: scoring(risk.composite_risk, (n, 4, 51), "cvar:0.1", "cvar:0.5"),
    )


def predicting(algorithm: Any, rows: int) -> Call:
    env = make_vec_env(ROAD, rows)
    model = algorithm("MlpPolicy", env, buffer_size=rows, policy_kwargs=dict(ENCODER))
    return partial(model.predict, env.reset(), deterministic=True)


def quietly_train(steps: int) -> None:
    with redirect_stdout(None):
        drive_risk.train(ROAD, steps=steps, out=f"out{next(NAMES)}")


def agents() -> Iterator[Case]:
    def tabular() -> Any:
        return wrappers.DrivingState(make_vec_env(ROAD, 64))

    planning = {"horizon": 30, "n_steps": 80, "beta": -1.0}
    for name, usual, make, settings in (
        ("Sentinel", 2000, partial(make_vec_env, ROAD, 16), {}),
        ("CARL", 4096, partial(make_vec_env, HAZARDS, 16), {"n_steps": 25}),
        ("ERSBI", 5120, tabular, planning),
        ("BBI", 5120, tabular, planning | {"n_values": 16}),
        (
            "ERSPG",
            500,
            partial(gymnasium.make, "drive_risk/OptionStopping-v0"),
            {"horizon": 20, "n_steps": 250},
        ),
    ):
        build = partial(getattr(drive_risk, name), "MlpPolicy", seed=0, **settings)
        yield Case(
            f"{name}.learn", "steps", tenfold(usual), lambda n, b=build, m=make: partial(b(m()).learn, n)
        )
    yield Case(
        "train",
        "steps",
        tenfold(10_000),
        lambda n: partial(quietly_train, n),
    )
    yield Case("train_guardian", "steps", tenfold(20_000), lambda n: partial(train_guardian, ROAD, steps=n))
    for algorithm in (drive_risk.Sentinel, DQN):
        yield Case(f"{algorithm.__name__}.predict", "rows", (1, 64, 640), partial(predicting, algorithm))
    yield Case("Sentinel.save", "", (1,), lambda _: partial(agent().save, "model.zip"))
    yield Case("load", "", (1,), lambda _: partial(drive_risk.load, run()))
    game = games.junction_game(["cvar:0.25", "mean"])
    for solver, unit, usual in (
        (games.iterated_best_response, "rounds", 50),
        (games.fictitious_play, "rounds", 50),
        (games.joint_gradient, "steps", 1000),
    ):
        yield Case(
            solver.__name__, unit, tenfold(usual), lambda n, s=solver, u=unit: partial(s, game, **{u: n})
        )


def cpu_time() -> float:
    """Of this process, and of the children that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def measure(call: Call) -> tuple[float, float]:
    """Seconds of CPU and of wall time for one call."""
    calls, cpu, start = 0, cpu_time(), time.perf_counter()
    while not calls or time.perf_counter() - start < QUICK:
        call()
        calls += 1
    return (cpu_time() - cpu) / calls, (time.perf_counter() - start) / calls


def cell(cpu: float, wall: float) -> str:
    scale, unit = (1, "s") if max(cpu, wall) >= 1 else (1000, "ms")
    return " / ".join(f"{float(f'{scale * seconds:.2g}'):g}" for seconds in (cpu, wall)) + f" {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression that a row's name must contain")
    parser.add_argument("--sizes", type=int, default=3, choices=(1, 2, 3), help="how many, from the smallest")
    options = parser.parse_args()
    cases = [*commands(), *envs(), *evaluation(), *measures(), *agents()]
    make_env(JUNCTION).reset()  # compiles the engine, if that is still to do
    print("| Call | Sizes | Small | Usual | Large |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for case in (case for case in cases if re.search(options.only, case.name)):
            if not case.name.startswith("drive-risk"):
                case.prepare(case.sizes[0])()  # pays for imports and caches
            sizes = case.sizes[: options.sizes]
            cells = [cell(*measure(case.prepare(size))) for size in sizes]
            cells = [*cells, "", ""][:3] if case.unit else ["", *cells, ""]
            listed = f"{' / '.join(f'{size:,}' for size in sizes)} {case.unit}" if case.unit else ""
            name, comma, detail = case.name.partition(",")
            print(f"| `{name}`{comma}{detail} | {' | '.join([listed, *cells])} |", flush=True)
    print(f"\nIn all, {cpu_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()

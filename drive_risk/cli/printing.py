"""Results as tables and sentences for the terminal. Users' names are printed as plain text."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Column, Table
lazy import pandas as pd

from drive_risk.files import shell_words
from drive_risk.runs.sources import Opening
lazy from drive_risk.envs.schema import WrittenScenario
lazy from drive_risk.envs.verify import Agreement
lazy from drive_risk.evaluation import METRICS, Calibration, Comparison, Evaluation
lazy from drive_risk.evaluation.aggregation import means_over_runs
lazy from drive_risk.evaluation.formatting import shown, style
lazy from drive_risk.experiments.stress import StressResult
lazy from drive_risk.experiments.studies.summary import Row

SHOWN = (
    "collision_rate",
    "offroad_rate",
    "success_rate",
    "mean_return",
    "cvar_0.05",
    "mean_speed",
    "override_rate",
)
WIDE = 100  # columns of a terminal with room for all of those
MAX_LISTED = 10
UNLIMITED_WIDTH = 1_000


def table(head: Sequence[str], rows: Iterable[Sequence[str]], justify: JustifyMethod = "right") -> None:
    """Print a table whose first column holds names. In a pipe or a file, no line is wrapped."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = UNLIMITED_WIDTH
    columns = [
        Column(title, justify=justify if i else "left", overflow="fold") for i, title in enumerate(head)
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        grid.add_row(*row)
    console.print(grid)


def results(evaluations: Sequence[Evaluation]) -> None:
    """A table per scenario. Of several training runs under one name, it shows the mean."""
    console = Console()
    narrow = console.is_terminal and console.width < WIDE
    wanted = [key for key in SHOWN if not (narrow and key == "mean_return")]
    scenarios: dict[str, dict[str, list[Evaluation]]] = {}
    for result in evaluations:
        assert result.scenario is not None
        scenarios.setdefault(result.scenario.name, {}).setdefault(result.name, []).append(result)
    for scenario, groups in scenarios.items():
        first = next(iter(groups.values()))[0]
        episodes = f"{len(first.episodes):,} episodes from seed {first.episodes['seed'].iloc[0]}"
        print(f"\n{scenario}: {episodes} on {first.backend}, with {first.confidence:.0%} intervals")
        figures = {name: means_over_runs(runs) for name, runs in groups.items()}
        keys, rows, notes = shown(wanted, list(figures.values())), [], []
        for name, found in figures.items():
            title = name if len(groups[name]) == 1 else f"{name}\nmean of {len(groups[name])} runs"
            rows.append(
                [title, *("\n".join(found[key].parts(style(key))) if key in found else "" for key in keys)]
            )
            noted = [key for key in keys if key in found and found[key].note]
            notes += [f"{name}, {METRICS[key].label}: {found[key].note}." for key in noted]
        table(["", *(METRICS[key].label for key in keys)], rows)
        print(*notes, "", sep="\n")


def efforts(summary: Sequence[Row]) -> None:
    """What each setting of a study spent on training, where that is recorded."""
    rows = [
        [
            f"{row['setting']} ({row['trained_on']})",
            *(f"{row[key]:,.0f}" for key in ("steps", "cpu_seconds", "training_collisions")),
        ]
        for row in summary
        if row["trained_on"] == row["tested_on"] and row["steps"] is not None
    ]
    if rows:
        table(["Training, mean over seeds", "Steps", "CPU seconds", "Collisions"], rows)
        print()


def scenarios(presets: Sequence[WrittenScenario]) -> None:
    table(
        ["Preset", "Version", "Description"],
        ((s.name, str(s.version), s.description) for s in presets),
        "left",
    )
    print("\nA TOML file of your own, or a highway-env id such as intersection-v0, works in the same places.")


def episode(result: Evaluation) -> None:
    row = result.episodes.iloc[0]
    kind = (
        f" ({row['collision_kind']}, at {row['impact_speed']:.1f} m/s)"
        if row["outcome"] == "collision"
        else ""
    )
    print(
        f"Seed {row['seed']}: {row['outcome']}{kind} after {row['duration']:g} s, return {row['return']:.3f}."
    )


def comparison(found: Comparison) -> None:
    _frame(found.table())
    print(*found.notes, "", found.verdict, sep="\n")


def calibration(found: Calibration, opening: Opening) -> None:
    _frame(found.table())
    print(f"\n{found.verdict}")
    if found.checks:
        print(f"Repeat this check with: --check-seed {found.check_seed}")
    if found.setting is not None:
        if "caution" in found.setting:
            chosen = replace(opening, caution=found.setting["caution"])
        else:
            chosen = replace(opening, risk="{aleatory}/{epistemic}".format(**found.setting))
        print("Use it with:", shell_words(*chosen.arguments))


def stress(found: StressResult) -> None:
    print(found.verdict)
    if found.failures:
        print(f"\nThe likeliest of {len(found.failures):,} failures:")
        _frame(found.texts())


def answer(texts: pd.DataFrame, verdict: str, out: Path | None) -> None:
    if len(texts):
        _frame(texts)
    print(f"\n{verdict}")
    if out is not None:
        print(f"Report: {out / 'report.html'}")


def agreement(found: Agreement) -> None:
    print(f"Same outcome and length: {found.same_ending} of {found.episodes} episodes.")
    print(f"Same at every step: {found.same_throughout} of {found.episodes}.")
    if len(found.differing_seeds):
        more = ", ..." if len(found.differing_seeds) > MAX_LISTED else ""
        print(f"Seeds that differ: {', '.join(map(str, found.differing_seeds[:MAX_LISTED]))}{more}")
    print(found.verdict)


def _frame(texts: pd.DataFrame) -> None:
    """Print a table of texts, with each interval beneath its value."""
    rows = ([name, *(cell.replace(" [", "\n[") for cell in cells)] for name, *cells in texts.itertuples())
    table(["", *texts.columns], rows)

"""A report's tables as LaTeX, and its charts as files of their own."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from drive_risk.evaluation import Sweep
from drive_risk.evaluation.formatting import FIGURES, style
from drive_risk.evaluation.latex import latex_table
from drive_risk.files import slug, unused
from drive_risk.report import charts, figures, scenes
from drive_risk.report.causes import cause_table
from drive_risk.report.entries import Section

COLUMNS = (
    "collision_rate",
    "offroad_rate",
    "success_rate",
    "mean_cost",
    "cvar_0.05",
    "mean_speed",
    "override_rate",
)


def write_paper(
    page: Path,
    kind: str,
    roads: Sequence[tuple[Section, scenes.Lanes]],
    curves: Mapping[str, Sequence[charts.History]],
    sweeps: Sequence[Sweep],
    explanations: Mapping[str, pd.DataFrame],
) -> None:
    """Into a new folder beside the page, so that a table that somebody has edited is never replaced."""
    folder = unused(page.parent, f"{page.stem}-paper")
    folder.mkdir()

    def write(name: str, suffix: str, content: bytes) -> None:
        unused(folder, slug(name), f".{suffix}").write_bytes(content)

    def draw(prefix: str, made: Iterator[tuple[str, figures.Figure]]) -> None:
        for name, figure in made:
            write(prefix + name, kind, figures.as_bytes(figure, kind))

    with figures.styled():
        for section, lanes in roads:
            write(section.title, "tex", _results(section).encode())
            draw(f"{section.title}-", figures.section_figures(section, lanes))
        draw("", figures.curve_figures(curves))
        for sweep in sweeps:
            write(f"sweep-{sweep.name}", "tex", sweep.to_latex().encode())
            draw(f"sweep-{sweep.name}-", figures.sweep_figures(sweep))
    for name, explained in explanations.items():
        if len(explained):
            table = latex_table(
                cause_table(explained).drop(columns="Seeds"), f"The collisions of {name}, by cause."
            )
            write(f"causes-{name}", "tex", table.encode())


def _results(section: Section) -> str:
    keys, first = section.shown(COLUMNS), section.entries[0].runs[0]
    rows = {
        entry.name: {
            "Runs": "" if entry.is_baseline else len(entry.runs),
            "Episodes": f"{len(entry.runs[0].episodes):,}",
        }
        | {
            FIGURES[key].label: format(entry.metrics[key], style(key)) if key in entry.metrics else ""
            for key in keys
        }
        for entry in section.entries
    }
    caption = f"{section.title}: means over the training runs, with {100 * first.confidence:g}% intervals."
    return latex_table(pd.DataFrame.from_dict(rows, orient="index"), caption)

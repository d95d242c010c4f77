"""The charts as matplotlib figures, which stand alone in a paper."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator

from drive_risk.envs.task import OUTCOMES
from drive_risk.evaluation import Estimate, Sweep
from drive_risk.evaluation.formatting import FIGURES
from drive_risk.evaluation.sweep_result import text
from drive_risk.report import charts, scenes
from drive_risk.report.entries import Section

# Users' names are text, whatever dollar signs they hold; and publishers refuse Type 3 fonts.
STYLE: Any = {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9, "svg.hashsalt": "drive-risk"}
STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "figure.constrained_layout.use": True}
PANEL = (3.3, 2.5)  # inches: one column of a paper
LEGEND_ROW = 0.17  # inches
ENDINGS = dict(zip(OUTCOMES, ("#dc2f3c", "#9350d6", "#1a9c62", "#8a94a6"), strict=True))
MOST_LABELLED_CELLS = 150
PERCENT = FuncFormatter(lambda share, _: f"{100 * share:.3g}%")

Named = Iterator[tuple[str, Figure]]


def styled() -> Any:
    """Figures are both made and saved inside this."""
    return matplotlib.rc_context(STYLE)


def as_bytes(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return content.getvalue()


def sweep_figures(sweep: Sweep) -> Named:
    """A map for two keys, and a curve for each key that is varied alone."""
    progress, results = sweep.evaluations[0].progress_metric, sweep.evaluations
    danger = "accident_rate" if any(result.offroad_rate.value for result in results) else "collision_rate"
    if len(sweep.axes) == 2 and not sweep.is_survey:
        yield "map", _map(sweep, (danger, progress))
    for key in sweep.ranking["key"] if sweep.is_survey or len(sweep.axes) == 1 else ():
        line = (
            sweep.line(key)
            if sweep.is_survey
            else list(zip(sweep.axes[key], range(len(results)), strict=True))
        )
        values = [value if isinstance(value, int | float) else text(value) for value, _ in line]
        figure = Figure((PANEL[0], 1.3 * PANEL[1]))
        panels = figure.subplots(2, sharex=True)
        for panel, metric, colour in zip(
            panels, (danger, progress), (ENDINGS["collision"], "C0"), strict=True
        ):
            _line(panel, values, [getattr(results[row], metric) for _, row in line], color=colour, marker=".")
            _title(panel.yaxis, metric)
        if sweep.max_collision_rate is not None:
            panels[0].axhline(sweep.max_collision_rate, color="k", linewidth=0.7, linestyle="--")
        panels[0].set_ylim(bottom=0)
        panels[1].set_xlabel(key)
        yield key, figure


def section_figures(section: Section, lanes: scenes.Lanes) -> Named:
    """The frontier, the returns, and where collisions happen."""
    if section.has("collision_rate"):
        yield "frontier", _frontier(section)
    entries = section.featured
    figure = Figure((PANEL[0], 0.6 + 0.9 * len(entries)))
    tables = [entry.pooled("return", "outcome") for entry in entries]
    edges = np.histogram_bin_edges(np.concatenate([table["return"] for table in tables]), charts.RETURN_BINS)
    for panel, entry, table in zip(
        figure.subplots(len(entries), sharex=True, squeeze=False)[:, 0], entries, tables, strict=True
    ):
        parts = [table["return"][table["outcome"] == outcome] for outcome in OUTCOMES]
        panel.hist(parts, edges, stacked=True, color=list(ENDINGS.values()), log=True)
        panel.axvline(entry.metrics[f"cvar_{charts.MARKED_TAIL}"].value, color="k", linewidth=0.8)
        panel.yaxis.set_major_formatter("{x:,.0f}")
        panel.minorticks_off()
        panel.set_title(entry.name, loc="left", fontsize=9)
    panel.set_xlabel(f"Return; the line is CVaR {charts.MARKED_TAIL:.0%}")
    _legend(
        figure,
        [panel.bar(edges[0], 0, 0, color=c) for c in ENDINGS.values()],
        map(entries[0].ending, OUTCOMES),
        4,
    )
    yield "returns", figure
    for entry in entries:
        crashes = entry.pooled("crash_x", "crash_y", "collision_kind").dropna()
        if len(crashes):
            yield f"collisions-{entry.name}", _crash_map(crashes, lanes)


def curve_figures(curves: Mapping[str, Sequence[charts.History]]) -> Named:
    """A figure per metric, with a line for each training run."""
    for key in charts.CURVES:
        figure, handles = Figure(PANEL), {}
        panel = figure.subplots()
        for number, (name, histories) in enumerate(curves.items()):
            for history in (history for history in histories if all(key in point for point in history)):
                value, low, high = charts.curve_values(history, key)
                steps = [point["timesteps"] for point in history]
                [handles[name]] = panel.plot(steps, value, color=f"C{number}", marker="." * (len(steps) < 3))
                panel.fill_between(
                    steps, low, high, color=f"C{number}", alpha=0.2 / len(histories), linewidth=0
                )
        if handles:
            panel.set_xlabel("Training steps")
            _title(panel.yaxis, key)
            _legend(figure, handles.values(), handles, 2)
            yield f"training-{key}", figure


def _frontier(section: Section) -> Figure:
    figure, handles = Figure((PANEL[0], 1.25 * PANEL[1])), {}
    panel = figure.subplots()
    for number, (name, family) in enumerate(section.families.items()):
        for entry in family:
            rate, gain = entry.figure(section.danger), entry.figure(section.progress)
            x = rate.value or rate.high  # a hollow mark stands at the bound of a rate of 0
            errors: Any = {
                "xerr": [[x - (rate.low or x)], [rate.high - x]],
                "yerr": [[gain.value - gain.low], [gain.high - gain.value]],
            }
            fill: Any = {} if rate.value else {"markerfacecolor": "none"}
            handles[name] = panel.errorbar(
                x, gain.value, fmt="o", color=f"C{number}", markersize=4, **errors, **fill
            )
    panel.set_xscale("log")
    _title(panel.xaxis, section.danger)
    _title(panel.yaxis, section.progress)
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    panel.xaxis.set_minor_formatter("")
    _legend(figure, handles.values(), handles, 2)
    return figure


def _crash_map(crashes: Any, lanes: scenes.Lanes) -> Figure:
    figure, kinds = Figure(PANEL), crashes.groupby("collision_kind", observed=True)
    panel = figure.subplots()
    dots = {
        kind: panel.scatter(rows["crash_x"], rows["crash_y"], 6, alpha=0.6, zorder=2) for kind, rows in kinds
    }
    panel.update_datalim(
        [crashes[["crash_x", "crash_y"]].min() - 8, crashes[["crash_x", "crash_y"]].max() + 8]
    )
    panel.set(xlim=panel.get_xlim(), ylim=panel.get_ylim()[::-1], xlabel="x (m)", ylabel="y (m)")
    panel.set_aspect("auto" if scenes.is_straight(lanes) else "equal")
    for left, right in scenes.outlines(lanes):
        panel.fill(*np.concatenate([left, right[::-1]]).T, facecolor="#dde1e7", edgecolor="w", linewidth=0.5)
    _legend(figure, dots.values(), dots, 3)
    return figure


def _map(sweep: Sweep, metrics: tuple[str, str]) -> Figure:
    """The first key runs down the rows of the table, and so up the map. Certified cells are in bold."""
    (up, rows), (across, columns) = sweep.axes.items()
    figure, shape = Figure((2.4 * PANEL[0], 1.4 * PANEL[1])), (len(rows), len(columns))
    passed = (sweep.upper_bounds <= (sweep.max_collision_rate or 0)).reshape(shape)
    for panel, metric, colours in zip(figure.subplots(1, 2), metrics, ("Reds", "Blues"), strict=True):
        values = np.reshape([getattr(result, metric).value for result in sweep.evaluations], shape)
        norm = PowerNorm(0.5, 0, max(values.max(), 1e-3)) if colours == "Reds" else None
        image = panel.pcolormesh(values, cmap=colours, norm=norm)
        is_share = FIGURES[metric].spec.endswith("%")
        for (row, column), value in np.ndenumerate(values) if values.size <= MOST_LABELLED_CELLS else ():
            font = {
                "color": "w" if image.norm(value) > 0.6 else "k",
                "weight": "bold" if passed[row, column] else "normal",
            }
            panel.text(
                column + 0.5,
                row + 0.5,
                f"{value * (100 if is_share else 1):.3g}",
                ha="center",
                va="center",
                size=7,
                **font,
            )
        if values.size > MOST_LABELLED_CELLS:
            figure.colorbar(image, format=PERCENT if is_share else None)
        for axis, key, ticks in ((panel.xaxis, across, columns), (panel.yaxis, up, rows)):
            places = np.arange(len(ticks))[:: 1 + len(ticks) // 10]
            axis.set_ticks(
                places + 0.5,
                [f"{ticks[k]:.3g}" if isinstance(ticks[k], float) else str(ticks[k]) for k in places],
            )
            axis.set_label_text(key)
        panel.set_title(FIGURES[metric].label + " (%)" * is_share, fontsize=9)
    return figure


def _line(panel: Any, x: list[Any], estimates: list[Estimate], **style: Any) -> None:
    value, low, high = np.array([(found.value, found.low, found.high) for found in estimates]).T
    panel.plot(x, value, **style)
    panel.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)


def _title(axis: Any, metric: str) -> None:
    axis.set_label_text(FIGURES[metric].label)
    if FIGURES[metric].spec.endswith("%"):
        axis.set_major_formatter(PERCENT)


def _legend(figure: Figure, handles: Any, labels: Any, columns: int) -> None:
    """Beneath the panels. The figure has room for two rows, and grows by any more."""
    labels = list(labels)
    rows = -(-len(labels) // columns)
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW * max(rows - 2, 0))
    figure.legend(
        list(handles),
        labels,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=8,
        columnspacing=1,
    )

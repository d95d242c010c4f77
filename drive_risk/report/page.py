"""The safety report: one HTML file that needs no network, with its figures beside it as JSON and CSV."""

import base64
import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from rich.console import Console
from rich.progress import track

from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError, unknown_name
from drive_risk.evaluation import METRICS, Evaluation, Policy, Sweep
from drive_risk.evaluation.audit import Audit, audit
from drive_risk.evaluation.formatting import FIGURES, figures_text, shown, style
from drive_risk.evaluation.metrics import NEAR_MISS_TTC
from drive_risk.files import replacing
from drive_risk.limits import PAPER_FORMATS, check_count
from drive_risk.report import charts, figures, scenes
from drive_risk.report.causes import CAUSES, cause_table
from drive_risk.report.clips import can_replay, clips
from drive_risk.report.data_files import check_report_path, write_csv, write_json
from drive_risk.report.disagreement import disagreement, is_ensemble
from drive_risk.report.entries import CROWD, Entry, Section, best_of, sections_of
from drive_risk.report.frontier import frontier
from drive_risk.report.paper import write_paper
from drive_risk.wrappers.episode_log import HARD_BRAKING

CLIPS = 3  # per policy and scenario
COLUMNS = (
    "collision_rate",
    "offroad_rate",
    "success_rate",
    "timeout_rate",
    "mean_cost",
    "mean_return",
    "cvar_0.05",
    "mean_speed",
    "override_rate",
)
HEADLINE = tuple(key for key in COLUMNS if key not in ("timeout_rate", "mean_return"))


def write_report(
    path: str | Path,
    evaluations: Evaluation | Sequence[Evaluation],
    *,
    policies: Mapping[str, Policy] | None = None,
    curves: Mapping[str, charts.History | Sequence[charts.History]] | None = None,
    sweeps: Sequence[Sweep] = (),
    stresses: Mapping[str, Any] | None = None,
    explanations: Mapping[str, pd.DataFrame] | None = None,
    paper: str | None = None,
    settings: Mapping[str, Any] | None = None,
    command: str | None = None,
    title: str | None = None,
    audit_steps: int = 400,
    progress_bar: bool = False,
) -> Path:
    """Write the report to `path`, and its figures to the same name with `.json` and `.csv`.

    Those two files are replaced only if they are an earlier report's.

    Evaluations given the same name and scenario are training runs of one agent, and are averaged. `policies`
    maps a name to the policy of its first run; the worst episodes of those are animated, and together they
    are audited on about `audit_steps` steps of highway-env (0 for no audit). `curves` maps a name to its
    `SafetyEvalCallback.history`, or to a list with one for each run. `settings` and `command` record how the
    results were made.

    The results of `sweep`, and by name those of `stress` and `explain`, get a section each. With `paper`,
    "pdf" or "svg", a new folder beside the page gets every chart in that format and the tables as LaTeX.

    Names such as `ppo gamma=0.9` and `ppo gamma=0.99` are settings of one family. Where over eight policies
    drove a scenario, all are in its table and frontier, but only the best are shown in more detail.
    """
    path = Path(path)
    check_report_path(path)
    check_count("audit_steps", audit_steps, 0)
    if paper not in (None, *PAPER_FORMATS):
        raise unknown_name("format of figures", paper, PAPER_FORMATS)
    sections = sections_of([evaluations] if isinstance(evaluations, Evaluation) else list(evaluations))
    entries = {entry.name: entry for section in sections for entry in section.entries}
    histories = {name: runs for name, given in (curves or {}).items() if (runs := _histories(given))}
    drivers = _drivers(policies or {}, entries)

    audits = _audits(sections, drivers, audit_steps, progress_bar)
    first = sections[0]
    lead = best_of(first.entries) if first.crowded else first.entries[0]
    # A table of policies by scenarios is of no use where each scenario has its own policies.
    shared = 2 * sum(len(section.entries) for section in sections) > len(sections) * len(entries)
    views = [_view(section, drivers) for section in sections]
    html = _template().render(
        title=title or "Safety report",
        views=views,
        sweeps=[(sweep, _pictures(sweep)) for sweep in sweeps],
        stresses=stresses,
        explanations=explanations,
        entries=sorted(entries.values(), key=lambda entry: entry.number),
        overview=shared and len(sections) > 1,
        lead=lead,
        traffic=any(section.has("mean_speed") for section in sections),
        headline=shown(HEADLINE if "mean_speed" in lead.metrics else COLUMNS, [lead.metrics]),
        first=first.entries[0].runs[0],
        training=_training(sections, entries, histories),
        audits=audits,
        settings=settings,
        command=command,
    )
    agreement = [{"policy": e.name, "scenario": s.title, **found.counts} for s, e, found in audits]
    extras = {
        "audit": agreement,
        "curves": {name: runs[0] for name, runs in histories.items()},
        "curves_by_run": histories,
        "settings": settings,
        "command": command,
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path.with_suffix(".json")) as scratch:
            write_json(scratch, sections, extras)
        with replacing(path.with_suffix(".csv")) as scratch:
            write_csv(scratch, sections)
        with replacing(path) as scratch:
            scratch.write_text(html, encoding="utf-8")
        if paper:
            roads = [(view["section"], view["lanes"]) for view in views]
            write_paper(path, paper, roads, histories, sweeps, explanations or {})
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    return path


def _histories(given: Any) -> list[charts.History]:
    """One history, or one for each run, as a list of those that have a point."""
    runs = [given] if given and isinstance(given[0], Mapping) else given or []
    return [history for history in runs if history]


def _drivers(policies: Mapping[str, Policy], entries: Mapping[str, Entry]) -> Mapping[str, Policy]:
    """The policies to replay: those given, or the baselines in a report that has nothing else."""
    for name in policies:
        if name not in entries:
            raise unknown_name("evaluated policy", name, entries)
    if not policies and all(entry.is_baseline and entry.runs[0].scenario for entry in entries.values()):
        return {name: name for name in entries}
    return policies


def _replayed(section: Section, drivers: Mapping[str, Policy]) -> list[Entry]:
    """The entries to animate and audit. Both are slow, so in a crowd only the best one is."""
    able = [entry for entry in section.entries if entry.name in drivers and can_replay(entry.runs[0])]
    return [best_of(able)] if able and section.crowded else able


def _training(
    sections: list[Section], entries: Mapping[str, Entry], curves: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Rows of learning curves: one with all, or one per scenario with the best of each family."""
    groups: dict[str, list[Entry]] = {}
    if len(curves) <= CROWD:
        unevaluated = enumerate((name for name in curves if name not in entries), len(entries))
        known = {**entries, **{name: Entry(name, index + 1, index) for index, name in unevaluated}}
        groups[""] = [known[name] for name in curves]
    else:
        left = set(curves)
        for section in sections:  # a policy's first scenario is the one that it trained on
            families = ([entry for entry in f if entry.name in left] for f in section.families.values())
            groups[section.title] = [best_of(family) for family in families if family]
            left -= {entry.name for entry in section.entries}
    return [
        {
            "title": title,
            "entries": {entry.name: entry for entry in group},
            "charts": charts.learning_curves({entry.name: curves[entry.name] for entry in group}),
        }
        for title, group in groups.items()
        if group
    ]


def _audits(
    sections: list[Section], drivers: Mapping[str, Policy], steps: int, progress_bar: bool
) -> list[tuple[Section, Entry, Audit]]:
    due = [
        (section, entry)
        for section in sections
        for entry in _replayed(section, drivers)
        if steps
        and entry.runs[0].backend in ("compiled", "hybrid")
        and section.scenario
        and not entry.runs[0].altered
    ]
    console = Console(stderr=True)
    shown = track(due, "Auditing on highway-env", console=console, transient=True, disable=not progress_bar)
    return [(s, entry, audit(drivers[entry.name], entry.runs[0], steps // len(due))) for s, entry in shown]


def _view(section: Section, drivers: Mapping[str, Policy]) -> dict[str, Any]:
    """Everything that the page shows about one scenario."""
    lanes: scenes.Lanes = []
    if section.scenario is not None:
        backend = section.entries[0].runs[0].backend
        with closing(Batch(section.scenario, 1, backend=backend, n_threads=1)) as batch:
            lanes = batch.lanes()
    reels = [(e, clips(drivers[e.name], e.runs[0], CLIPS)) for e in _replayed(section, drivers)]
    road = {
        "straight": scenes.is_straight(lanes),
        "lanes": [e.round(2).tolist() for e in scenes.outlines(lanes)],
    }
    notes = [e.metrics[key].note for key in (*COLUMNS, *METRICS) for e in section.entries if key in e.metrics]
    return {
        "section": section,
        "columns": section.shown(COLUMNS),
        "overview": section.shown(("collision_rate", "offroad_rate", "mean_cost", section.progress)),
        "measured": [key for key in METRICS if any(key in entry.metrics for entry in section.entries)],
        "notes": list(dict.fromkeys(filter(None, notes))),
        "frontier": frontier(section) if section.has("collision_rate") else None,
        "returns": charts.return_strips(section.featured),
        "crashes": scenes.crash_maps(section.featured, lanes),
        "reels": reels,
        "disagreements": {
            e.name: disagreement(drivers[e.name], e.runs[0]) for e, _ in reels if is_ensemble(drivers[e.name])
        },
        "lost": [e.name for e in section.entries if e.name in drivers and not can_replay(e.runs[0])],
        "road": road,
        "lanes": lanes,
        "sources": _sources(section),
    }


def _pictures(sweep: Sweep) -> list[tuple[str, str]]:
    """Its charts as data URLs. A survey with one value a key has no curves to show."""
    if sweep.is_survey and len(sweep.points) <= 2 * len(sweep.axes):
        return []
    with figures.styled():
        drawn = [(name, figures.as_bytes(figure, "svg")) for name, figure in figures.sweep_figures(sweep)]
    return [(name, f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}") for name, svg in drawn]


def _sources(section: Section) -> dict[str, list[str]]:
    """The names of the policies, by the seeds and backend that they ran on."""
    sources: dict[str, list[str]] = {}
    for entry in section.entries:
        run = entry.runs[0]
        seeds = run.episodes["seed"]
        which = "Episodes not all seeded" if seeds.min() < 0 else f"Seeds {seeds.min()} to {seeds.max()}"
        wrappers = f", under {', '.join(run.origin.wrappers)}" if run.origin and run.origin.wrappers else ""
        sources.setdefault(f"{which}, {run.backend} backend{wrappers}", []).append(entry.name)
    return sources


@cache
def _template() -> Any:
    loader = PackageLoader("drive_risk.report")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["count"] = "{:,}".format
    environment.filters["pretty"] = lambda value: json.dumps(value, indent=2, default=str, ensure_ascii=False)
    environment.globals.update(
        METRICS=FIGURES,
        CAUSES=CAUSES,
        cause_table=cause_table,
        style=style,
        figures_text=figures_text,
        TAIL=charts.MARKED_TAIL,
        NEAR_MISS_TTC=NEAR_MISS_TTC,
        HARD_BRAKING=HARD_BRAKING,
    )
    return environment.get_template("report.html")

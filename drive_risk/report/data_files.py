"""The figures of a report as JSON and CSV, beside its page."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from drive_risk.errors import InputError
from drive_risk.evaluation.storage import plain
from drive_risk.files import spreadsheet_text
from drive_risk.report.entries import Section

FORMAT_VERSION = 1
JSON_KEYS = {"format_version", "results", "audit", "curves", "settings", "command"}
CSV_HEADER = b"policy,scenario,runs,metric,value,low,high,episodes,note"


def check_report_path(path: Path) -> None:
    """Refuse a page whose `.json` or `.csv` would replace anything but an earlier report's."""
    if path.suffix != ".html":
        raise InputError(f"a report's file name must end in .html, unlike {path}")
    for suffix, is_ours in ((".json", _is_our_json), (".csv", _is_our_csv)):
        beside = path.with_suffix(suffix)
        try:
            foreign = beside.is_symlink() or (beside.exists() and not (beside.is_file() and is_ours(beside)))
        except OSError as error:
            raise InputError(f"cannot read {beside}: {error.strerror}") from error
        if foreign:
            raise InputError(
                f"the figures of {path.name} go to {beside}, which exists and is no report's; "
                "move that file, or give the report another name"
            )


def _is_our_json(path: Path) -> bool:
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        return False
    known = isinstance(content, dict) and JSON_KEYS <= content.keys() <= JSON_KEYS | {"curves_by_run"}
    return known and content["format_version"] == FORMAT_VERSION


def _is_our_csv(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(2 * len(CSV_HEADER)).rstrip() == CSV_HEADER


def write_json(path: Path, sections: list[Section], extras: dict[str, Any]) -> None:
    """Write every figure of every policy and run, followed by `extras`."""
    results = [
        {
            "policy": entry.name,
            "scenario": section.title,
            "metrics": {key: plain(estimate) for key, estimate in entry.metrics.items()},
            "runs": [run.describe() for run in entry.runs],
        }
        for section in sections
        for entry in section.entries
    ]
    content = {"format_version": FORMAT_VERSION, "results": results} | extras
    path.write_text(json.dumps(content, indent=2, default=str) + "\n", encoding="utf-8")


def write_csv(path: Path, sections: list[Section]) -> None:
    """Write a row per policy, scenario and metric."""
    rows = [
        {
            "policy": spreadsheet_text(entry.name),
            "scenario": spreadsheet_text(section.title),
            "runs": len(entry.runs),
            "metric": key,
        }
        | plain(estimate)
        for section in sections
        for entry in section.entries
        for key, estimate in entry.metrics.items()
    ]
    pd.DataFrame(rows).to_csv(path, index=False, encoding="utf-8")

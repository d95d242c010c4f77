import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

from drive_risk import compare, evaluate, explain, sweep
from drive_risk.evaluation.latex import escaped, latex_table
from drive_risk.report import write_report
from drive_risk.report.figures import curve_figures, styled

NAME = r"[a]_b & 100% $x^2$ \input{no} <i>~#"


@pytest.fixture(scope="module")
def results():
    return [
        evaluate(policy, "intersection", episodes=30, name=name)
        for policy, name in (("reckless", NAME), ("cautious", None))
    ]


def test_names_stay_text_and_numbers_get_a_minus():
    assert escaped(NAME) == (
        r"{[}a{]}\_b \& 100\% \$x\textasciicircum{}2\$ \textbackslash{}input\{no\} "
        r"\textless{}i\textgreater{}\textasciitilde{}\#"
    )
    assert escaped("rule-based -0.5 [-1, 2]\n\n--x") == "rule-based $-$0.5 {[}$-$1, 2{]} -{}-x"
    table = latex_table(pd.DataFrame({"a&b": ["1%"]}, index=["c_d"]), "e#")
    assert all(part in table for part in (r"a\&b", r"c\_d & 1\%", r"\caption{e\#}", r"\toprule"))


@pytest.mark.parametrize("kind", ["pdf", "svg"])
def test_a_report_exports_every_chart_and_table_and_replaces_none(tmp_path, results, kind):
    point = {"timesteps": 1, "score": 0, "collision_rate": {"value": 0.1, "low": 0, "high": 0.2}}
    swept = [
        sweep("reckless", "intersection", vary, episodes=10, name="own")
        for vary in ({"traffic.speed": [1, 2]}, {"traffic.speed": [1, 2], "sensing.dropout": [0, 0.5]})
    ]
    options = {
        "curves": {NAME: [[point], [point]]},
        "sweeps": swept,
        "explanations": {NAME: explain("reckless", results[0], limit=3)},
    }
    page = write_report(tmp_path / "r.html", results, paper=kind, audit_steps=0, **options).read_text()
    assert "<i>" not in page and all(f'id="{section}"' in page for section in ("sweeps", "causes"))
    files = {path.name: path.read_bytes() for path in (tmp_path / "r-paper").iterdir()}
    charts = [name for name in files if name.endswith(kind)]
    for word in ("frontier", "returns", "collisions", "training", "own-traffic.speed", "own-map"):
        assert sum(word in name for name in charts) == 1, word
    for name in charts:
        assert (
            files[name].startswith(b"%PDF")
            if kind == "pdf"
            else ElementTree.fromstring(files[name]).tag.endswith("svg")
        )
    assert len(files) - len(charts) == 4 and escaped(NAME).encode() in files["intersection.tex"]
    write_report(tmp_path / "r.html", results[1:], paper=kind, audit_steps=0)
    assert files == {path.name: path.read_bytes() for path in (tmp_path / "r-paper").iterdir()}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_tables_compile(tmp_path, results):
    swept = sweep(
        "reckless", "intersection", {"traffic.speed": [1]}, episodes=100, name=NAME, max_collision_rate=0.1
    )
    body = "\n".join(each.to_latex() for each in (results[0], compare(*results), swept))
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "a.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0 and not re.search("Missing character", done.stdout), done.stdout


def test_a_long_legend_leaves_the_panel_its_room():
    def heights(count):
        curves = {f"policy {k}": [[point]] for k in range(count)}
        with styled():
            [(_, figure)] = curve_figures(curves)
            figure.draw_without_rendering()
        return figure.axes[0].get_position().height * figure.get_figheight()

    point = {"timesteps": 1, "collision_rate": {"value": 0.1, "low": 0, "high": 0.2}}
    assert heights(40) == pytest.approx(heights(4), rel=0.15)

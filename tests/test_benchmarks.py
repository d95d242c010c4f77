from importlib import import_module
from pathlib import Path

import pytest

from benchmarks.__main__ import ROOT, main, measure, read_figures

SCRIPTS = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in ROOT.glob("benchmarks/*/*.py")]


def test_every_script_imports():
    assert all(import_module(script).__doc__ for script in SCRIPTS)


def test_every_figure_names_a_page_and_commands_that_exist():
    for figure in read_figures().values():
        assert (ROOT / "docs" / figure["page"]).exists()
        for module, *words in map(str.split, figure["commands"]):
            if module == "drive_risk.cli":
                assert (ROOT / words[1]).exists()
            else:
                source = Path(import_module(module).__file__).read_text(encoding="utf-8")
                assert all(f'"{word}"' in source for word in words if word.startswith("--"))


def test_a_figure_is_measured_once(tmp_path, capsys):
    main(["methods.games", "--out", str(tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == ["methods.games.txt"]
    assert "cvar" in (tmp_path / "methods.games.txt").read_text()
    main(["methods.games", "--out", str(tmp_path)])
    assert capsys.readouterr().out.endswith("done\n")


def test_a_failure_leaves_no_figure(tmp_path):
    with pytest.raises(SystemExit, match="failed"):
        measure("broken", ["benchmarks.absent"], tmp_path)
    assert not (tmp_path / "broken.txt").exists()

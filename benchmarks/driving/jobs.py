"""Runs the examples of docs/jobs at full size, and puts their output and pictures into the pages.

    python -m benchmarks.driving.jobs [PAGE ...]

A `text` block gets the output of the block before it. The report's picture needs Chromium.
"""

import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import gymnasium
import numpy as np
from PIL import Image

from drive_risk import make_env
from drive_risk.cli import main

DOCS = Path(__file__).parents[2] / "docs"
FENCE = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def same_episode():
    frames = []
    for make in (gymnasium.make, make_env):
        env = make("roundabout-v0", render_mode="rgb_array")
        env.reset(seed=0)
        for _ in range(4):
            env.step(1)
        frames.append(np.pad(env.render()[150:500, 100:500], ((0, 0), (4, 4), (0, 0)), constant_values=255))
    Image.fromarray(np.hstack(frames)).save("picture.png")
    return "picture.png"


def report():
    options = "--headless --no-sandbox --hide-scrollbars --window-size=1100,900 --screenshot=picture.png"
    subprocess.run(["chromium", *options.split(), "runs/ring/report.html"], check=True, capture_output=True)
    return "picture.png"


# page -> its picture, and the file that the page leaves behind or a function that makes one
PICTURES = {
    "speed-up": ("same-episode.png", same_episode),
    "train": ("report.png", report),
    "measure": ("worst.gif", "worst.gif"),
    "make-safer": ("shielded.gif", "shielded.gif"),
    "find-breaks": ("sweep.svg", "runs/map/report-paper/*-map.svg"),
    "write-up": ("crowded.svg", "runs/crowded/report-paper/*-frontier.svg"),
}


def output_of(language, code, names):
    with redirect_stdout(io.StringIO()) as printed:
        if language == "python":
            exec(code, names)
        elif language == "sh":
            assert main(shlex.split(code.replace("\\\n", " "))[1:]) == 0
        else:
            Path(code.split()[1]).write_text(code, encoding="utf-8")
    return "".join(f"{line.rstrip()}\n" for line in printed.getvalue().strip("\n").splitlines())


def refresh(name):
    page, names, outputs = DOCS / "jobs" / f"{name}.md", {"__name__": "__main__"}, []

    def follow(block):
        if block[1] == "text":
            return f"```text\n{outputs[-1]}```"
        outputs.append(output_of(block[1], block[2], names))
        return block[0]

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        text = FENCE.sub(follow, page.read_text(encoding="utf-8"))
        picture, source = PICTURES[name]
        [made] = Path().glob(source() if callable(source) else source)
        shutil.copy(made, DOCS / "images" / picture)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:] or PICTURES:
        refresh(name)

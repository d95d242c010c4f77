"""What a replay shows around the road: a caption, and each action's return distribution."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont

BACKGROUND, INK, SOFT, RULE = "#14233a", "#f2f5fa", "#9fb0c8", "#2d4062"
CHOSEN, OTHER, SCORE, ALARM = "#5b9bff", "#5f7291", "#ffc857", "#ff6b75"
CAPTION_HEIGHT = 52
PANEL_WIDTH = 380
MARGIN = 16
MIN_ROW_HEIGHT = 54  # of one action
PANEL_FRAME = 92  # the panel's height less its rows
OVERSAMPLING = 2  # Pillow draws lines without smoothing


class Outlook(NamedTuple):
    """What a model expects of each action in one state."""

    atoms: np.ndarray  # [atoms]
    probs: np.ndarray  # [actions, members, atoms]
    scores: np.ndarray  # [actions]; the model takes the action with the highest

    @classmethod
    def of(cls, model: Any, observation: Any) -> Outlook:
        """Ask a model such as Sentinel about a batch of one observation."""
        atoms, probs = model.return_distribution(observation)
        return cls(atoms, probs[0], model.action_risks(observation).score[0])


@cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)


def caption(width: int, title: str, status: str, event: str, alarm: bool) -> Image.Image:
    """Two lines of text, with `event` at the right of the second."""
    image = Image.new("RGB", (width, CAPTION_HEIGHT), BACKGROUND)
    pen = ImageDraw.Draw(image)
    pen.text((MARGIN, 8), " ".join(title.split()), INK, _font(14, bold=True))
    pen.text((MARGIN, 29), status, SOFT, _font(13))
    pen.text((width - MARGIN, 29), event, ALARM if alarm else SCORE, _font(13, bold=True), anchor="ra")
    return image


def panel_height(n_actions: int) -> int:
    """The least height of a panel."""
    return PANEL_FRAME + n_actions * MIN_ROW_HEIGHT


def panel(size: tuple[int, int], outlook: Outlook, names: list[str], chosen: int) -> Image.Image:
    """A row per action: the members' mean distribution as bars, each member as a line, and the score.

    Heights are square roots of probabilities, so that a small chance of a crash shows.
    """
    k = OVERSAMPLING
    width, height = size[0] * k, size[1] * k
    image = Image.new("RGB", (width, height), BACKGROUND)
    pen = ImageDraw.Draw(image)
    left, right, top = MARGIN * k, width - MARGIN * k, 52 * k
    row = (height - PANEL_FRAME * k) / len(names)
    pen.text((left, 10 * k), "Predicted return of each action", INK, _font(13 * k, bold=True))
    pen.text((left, 29 * k), "bars: ensemble   lines: members   height: √probability", SOFT, _font(11 * k))

    half = (outlook.atoms[1] - outlook.atoms[0]) / 2
    limits = outlook.atoms[0] - half, outlook.atoms[-1] + half

    def x(values: Any) -> Any:
        return np.interp(values, limits, (left, right))

    for action, name in enumerate(names):
        start, floor = top + action * row, top + (action + 1) * row - 7 * k
        taken = action == chosen
        label = f"▶ {name}" if taken else name
        pen.text((left, start), label, CHOSEN if taken else SOFT, _font(12 * k, bold=taken))
        score = "risk-adjusted " + f"{outlook.scores[action]:.2f}".replace("-", "−")
        if outlook.probs.shape[1] > 1:
            score = f"members ±{(outlook.probs[action] @ outlook.atoms).std():.2g}   {score}"
        pen.text((right, start), score, SCORE if taken else SOFT, _font(11 * k), anchor="ra")
        reach = (row - 24 * k) / np.sqrt(outlook.probs.max())
        members = outlook.probs[action]
        for atom, level in zip(outlook.atoms, floor - reach * np.sqrt(members.mean(axis=0)), strict=True):
            edges = x(atom - 0.85 * half), x(atom + 0.85 * half)
            pen.rectangle((edges[0], level, edges[1], floor), CHOSEN if taken else OTHER)
        for levels in floor - reach * np.sqrt(members):
            pen.line(list(zip(x(outlook.atoms), levels, strict=True)), INK if taken else SOFT, 1)
        pen.line((left, floor, right, floor), RULE, k)
        mark = x(outlook.scores[action])
        pen.line((mark, start + 16 * k, mark, floor), SCORE, 2 * k if taken else k)

    base = top + len(names) * row
    for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*limits):
        if limits[0] <= tick <= limits[1]:
            pen.text((x(tick), base), f"{tick + 0:g}".replace("-", "−"), SOFT, _font(11 * k), anchor="ma")
    pen.text((width / 2, base + 16 * k), "discounted return", SOFT, _font(11 * k), anchor="ma")
    return image.reduce(k)

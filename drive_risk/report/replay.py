"""One seed as a real-time GIF or MP4, drawn without a screen."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError, import_extra
from drive_risk.evaluation import Evaluation, Policy
from drive_risk.evaluation.drivers import policy_name
from drive_risk.evaluation.rollout import evaluation_of, open_stage
from drive_risk.evaluation.stage import EnvLike, Request
from drive_risk.evaluation.trace import Moment, trace
from drive_risk.files import replacing
from drive_risk.report import dashboard

HOLD_SECONDS = 2  # on the last frame
MAX_GIF_FRAMES = 2000  # a GIF is built in memory
MAX_GIF_RATE = 50  # frames a second; viewers slow down anything faster


def write_replay(
    path: str | Path,
    policy: Policy,
    scenario: EnvLike,
    *,
    seed: int,
    disturbances: Sequence[int] | None = None,
    config: Mapping[str, Any] | None = None,
    backend: str = "auto",
    name: str | None = None,
) -> Evaluation:
    """Film the episode of `seed` into `path`, a `.gif` or `.mp4`, and return its evaluation.

    `disturbances` imposes one of the scenario's on each of the first steps, by index. A model with
    `return_distribution` and `action_risks`, such as Sentinel, has them drawn beside the road.
    """
    path = Path(path)
    writer = {".gif": _write_gif, ".mp4": _write_mp4}.get(path.suffix.lower())
    if writer is None:
        raise InputError(f"a replay's file name must end in .gif or .mp4, unlike {path}")
    name = policy_name(policy) if name is None else name
    with open_stage(policy, scenario, Request(1, None, config, backend, n_threads=1, record=True)) as stage:
        moments, record = trace(stage, seed, () if disturbances is None else disturbances)
        result = evaluation_of(record, stage, scenario, name=name)
    assert stage.scenario is not None
    with closing(Batch(stage.scenario, 1, backend=stage.backend, n_threads=1)) as batch:
        batch.reset()
        episodes, found = result.episodes, batch.scenario
        title = f"{name} on {found.name}, seed {seed}"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch:
                pictures = _pictures(policy, batch, moments, title, _ending(episodes.iloc[0]))
                writer(scratch, pictures, found.config["simulation_frequency"])
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    return result


def _ending(episode: pd.Series) -> str:
    if episode["outcome"] == "collision":
        return f"collision: {episode['collision_kind']}, {episode['impact_speed']:.1f} m/s"
    return episode["outcome"]


def _pictures(
    policy: Any, batch: Batch, moments: list[Moment], title: str, ending: str
) -> Iterator[Image.Image]:
    """A picture per simulation frame: the caption above the road, and the panel beside or below it."""
    rate, shown = batch.scenario.config["simulation_frequency"], 0
    explains = hasattr(policy, "return_distribution") and hasattr(policy, "action_risks")
    for moment in moments:
        backdrop = None
        for cars in moment.frames:
            road = _road(batch, cars)
            if backdrop is None:
                backdrop = _backdrop(road.size, policy if explains else None, moment, batch.action_names)
            shown += 1
            speed = cars["speed"][cars["is_ego"]][0]
            status = f"{shown / rate:4.1f} s    {speed:4.1f} m/s    {moment.action_name(batch.action_names)}"
            last = moment is moments[-1] and cars is moment.frames[-1]
            event = ending if last else moment.disturbance.replace("_", " ")
            picture = backdrop.copy()
            picture.paste(
                dashboard.caption(picture.width, title, status, event, event.startswith("collision"))
            )
            picture.paste(road, (0, dashboard.CAPTION_HEIGHT))
            yield picture


def _road(batch: Batch, cars: np.ndarray) -> Image.Image:
    pixels = batch.render(0, cars)
    if pixels is None or not pixels.any():
        raise InputError("highway-env drew a blank frame; unset SDL_VIDEODRIVER, or set it to offscreen")
    return Image.fromarray(np.ascontiguousarray(pixels))


def _backdrop(road: tuple[int, int], model: Any, moment: Moment, names: Sequence[str]) -> Image.Image:
    """A picture with room for the caption and the road, and with the model's panel, if there is a model."""
    (width, height), top = road, dashboard.CAPTION_HEIGHT
    if model is None:
        return _blank(width, top + height)
    outlook = dashboard.Outlook.of(model, moment.observation)
    least = dashboard.panel_height(len(outlook.scores))
    below = width > 2 * height
    corner = (0, top + height) if below else (width, top)
    size = (width, least) if below else (dashboard.PANEL_WIDTH, max(height, least))
    labels = list(names) or [f"action {action}" for action in range(len(outlook.scores))]
    backdrop = _blank(corner[0] + size[0], corner[1] + size[1])
    backdrop.paste(dashboard.panel(size, outlook, labels, int(moment.action)), corner)
    return backdrop


def _blank(width: int, height: int) -> Image.Image:
    """H.264 needs even sides."""
    return Image.new("RGB", (width + width % 2, height + height % 2), dashboard.BACKGROUND)


def _write_gif(path: Path, pictures: Iterator[Image.Image], rate: float) -> None:
    if rate > MAX_GIF_RATE:
        raise InputError(f"a GIF cannot play {rate:g} frames a second; write an .mp4")
    frames = []
    for picture in pictures:
        frames.append(picture.quantize(method=Image.Quantize.FASTOCTREE))
        if len(frames) > MAX_GIF_FRAMES:
            raise InputError(
                f"the episode has more than the {MAX_GIF_FRAMES:,} frames of a GIF; write an .mp4"
            )
    # A GIF counts in hundredths of a second. Rounding the times, not their gaps, keeps it in real time.
    durations = 10 * np.diff(np.rint(100 * np.arange(len(frames) + 1) / rate).astype(int))
    durations[-1] += 1000 * HOLD_SECONDS
    frames[0].save(path, "GIF", save_all=True, append_images=frames[1:], duration=durations.tolist(), loop=0)


def _write_mp4(path: Path, pictures: Iterator[Image.Image], rate: float) -> None:
    imageio = import_extra("imageio.v2", "video")
    import_extra("imageio_ffmpeg", "video")
    path.touch()  # fail here, with the system's reason, rather than inside ffmpeg
    with imageio.get_writer(
        path.resolve(), format="FFMPEG", fps=rate, macro_block_size=2, quality=7
    ) as video:
        for picture in pictures:
            video.append_data(np.asarray(picture))
        for _ in range(round(HOLD_SECONDS * rate)):
            video.append_data(np.asarray(picture))

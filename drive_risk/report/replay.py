"""One seed as a real-time GIF or MP4, drawn without a screen."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError, import_extra
from drive_risk.evaluation import Evaluation, Policy
from drive_risk.evaluation.drivers import bare, policy_name
from drive_risk.evaluation.stage import EnvLike
from drive_risk.evaluation.trace import Moment
from drive_risk.files import replacing
from drive_risk.report import dashboard
from drive_risk.report.footage import Footage, escaping, film

HOLD_SECONDS = 2  # on the last frame
MIN_WIDTH = 400  # pixels that the caption needs
MAX_GIF_FRAMES = 2000  # a GIF is built in memory
MAX_GIF_RATE = 50  # frames a second; viewers slow down anything faster
FRAMES_PER_PALETTE = 30
PALETTE_SAMPLE = (320, 240)  # pixels of each frame that choose the colours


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
    escape: tuple[int, Sequence[Any]] | None = None,
) -> Evaluation:
    """Film the episode of `seed` into `path`, a `.gif` or `.mp4`, and return its evaluation.

    `scenario` is anything that `evaluate` takes; an env that no scenario describes draws its own pictures.
    `disturbances` imposes one of the scenario's on each of the first steps, by index. A model with
    `return_distribution` and `action_risks`, such as Sentinel, has them drawn beside the road.
    `escape` is a row's `escape_from` and `escape` from `explain`, and is shown beside the crash instead.
    """
    path = Path(path)
    writer = {".gif": _write_gif, ".mp4": _write_mp4}.get(path.suffix.lower())
    if writer is None:
        raise InputError(f"a replay's file name must end in .gif or .mp4, unlike {path}")
    title = policy_name(policy) if name is None else name
    imposed, named = () if disturbances is None else disturbances, name is not None or isinstance(policy, str)
    with film(policy, scenario, seed, imposed, config, backend, name=title, named=named) as footage:
        if footage.is_blank:
            raise InputError(
                f'{footage.result.place} draws no pictures; it needs the render mode "rgb_array"'
            )
        pictures = _pictures(bare(policy), footage)
        if escape is not None:
            pictures = _side_by_side(_pictures(None, footage), _pictures(None, escaping(footage, *escape)))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch:
                writer(scratch, pictures, footage.rate)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    return footage.result


def _ending(result: Evaluation) -> str:
    episode = result.episodes.iloc[0]
    if episode["outcome"] == "collision" and result.has("impact_speed"):
        return f"collision: {episode['collision_kind']}, {episode['impact_speed']:.1f} m/s"
    return episode["outcome"] if result.has(f"{episode['outcome']}_rate") else f"return {episode['return']:g}"


def _views(footage: Footage) -> list[tuple[Moment, np.ndarray | None]]:
    """Each frame's moment, with its cars if there is traffic."""
    if footage.batch is None:
        return [(moment, moment.frames[-1] if moment.frames else None) for moment in footage.moments]
    return [(moment, cars) for moment in footage.moments for cars in moment.frames]


def _pictures(policy: Any, footage: Footage) -> Iterator[Image.Image]:
    """A picture per frame: the caption above the scene, and the panel beside or below it."""
    result, views, names = footage.result, _views(footage), footage.action_names
    title = footage.title or f"{result.name} on {result.place}, seed {result.episodes['seed'].item()}"
    model = policy if hasattr(policy, "return_distribution") and hasattr(policy, "action_risks") else None
    latest = None
    for shown, (moment, cars) in enumerate(views, 1):
        scene = _scene(footage.batch, moment, cars)
        if moment is not latest:
            backdrop, latest = _backdrop(scene.size, model, moment, names), moment
        speed = "" if cars is None else f"{cars['speed'][cars['is_ego']][0]:4.1f} m/s    "
        action = moment.action_name(names) if names else f"action {moment.action_name(names)}"
        status = f"{shown / footage.rate:4.1f} s    {speed}{action}"
        events = filter(
            None, [footage.intervention * moment.overridden, moment.disturbance.replace("_", " ")]
        )
        event = (footage.ending or _ending(result)) if shown == len(views) else ", ".join(events)
        picture = backdrop.copy()
        alarm = event.startswith(("collision", "offroad"))
        picture.paste(dashboard.caption(picture.width, title, status, event, alarm))
        picture.paste(scene, (0, dashboard.CAPTION_HEIGHT))
        yield picture


def _side_by_side(*films: Iterator[Image.Image]) -> Iterator[Image.Image]:
    """Wide pictures go above each other. A film that has ended holds its last picture."""
    latest: Any = [None] * len(films)
    for pictures in zip_longest(*films):
        latest = [new or old for new, old in zip(pictures, latest, strict=True)]
        yield Image.fromarray(np.concatenate(latest, axis=int(latest[0].width < 2 * latest[0].height)))


def _scene(batch: Batch | None, moment: Moment, cars: np.ndarray | None) -> Image.Image:
    if batch is None:
        return Image.fromarray(np.ascontiguousarray(moment.picture)).convert("RGB")
    pixels = batch.render(0, cars)
    if pixels is None or not pixels.any():
        raise InputError("highway-env drew a blank frame; SDL has no video driver here that can draw")
    return Image.fromarray(np.ascontiguousarray(pixels))


def _backdrop(road: tuple[int, int], model: Any, moment: Moment, names: Sequence[str]) -> Image.Image:
    """A picture with room for the caption and the road, and with the model's panel, if there is a model."""
    width, height, top = max(road[0], MIN_WIDTH), road[1], dashboard.CAPTION_HEIGHT
    if model is None:
        return _blank(width, top + height)
    outlook = dashboard.Outlook.of(model, moment.observation)
    least = dashboard.panel_height(len(outlook.scores))
    below = width > 2 * height
    corner = (0, top + height) if below else (width, top)
    size = (width, least) if below else (dashboard.PANEL_WIDTH, max(height, least))
    unmapped = moment.overridden or moment.action == moment.applied  # by any wrapper
    fitting = unmapped and len(names) == len(outlook.scores)
    labels = list(names) if fitting else [f"action {action}" for action in range(len(outlook.scores))]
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
    for stretch in batched(pictures, FRAMES_PER_PALETTE, strict=False):
        frames += _in_one_palette(stretch)
        if len(frames) > MAX_GIF_FRAMES:
            raise InputError(
                f"the episode has more than the {MAX_GIF_FRAMES:,} frames of a GIF; write an .mp4"
            )
    # A GIF counts in hundredths of a second. Rounding the times, not their gaps, keeps it in real time.
    durations = 10 * np.diff(np.rint(100 * np.arange(len(frames) + 1) / rate).astype(int))
    durations[-1] += 1000 * HOLD_SECONDS
    timing = {"duration": durations.tolist(), "loop": 0}
    # `optimize` would save a third of the bytes, in seven times the time.
    frames[0].save(path, "GIF", save_all=True, append_images=frames[1:], optimize=False, **timing)


def _in_one_palette(pictures: Sequence[Image.Image]) -> list[Image.Image]:
    """Frames that share a palette are quick to compare, and a GIF stores only the box that changes."""
    samples = [np.asarray(each.resize(PALETTE_SAMPLE, Image.Resampling.NEAREST)) for each in pictures]
    palette = Image.fromarray(np.concatenate(samples)).quantize(method=Image.Quantize.FASTOCTREE)
    return [each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures]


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

"""The worst episodes of an evaluation, for the page's player."""

import base64
import io
import math
from typing import Any

import numpy as np
from PIL import Image

from drive_risk.evaluation import Evaluation, Policy
from drive_risk.evaluation.trace import Moment
from drive_risk.report.disagreement import is_ensemble, of_actions
from drive_risk.report.footage import Footage, film, place_of

SIGHT = 75.0  # m; the player shows no car further than this from the ego
DRAWN = ("x", "y", "heading", "half_length", "half_width", "crashed")
MAX_CLIP_SECONDS = 60  # of a longer episode the player shows the end
MAX_PICTURES = 150  # in a clip that the env drew itself, ...
MAX_PICTURE_RATE = 15  # ... at no more than these a second, ...
PICTURE_SIZE = (400, 400)  # ... and no larger than this


def can_replay(result: Evaluation) -> bool:
    """Whether its env is at hand. A scenario does not stand in for an env that had wrappers."""
    return result.env is not None or bool(result.scenario and not (result.origin and result.origin.wrappers))


def clips(policy: Policy, result: Evaluation, count: int) -> list[dict[str, Any]]:
    """Play the worst episodes of `result` again on its env; none if that draws no pictures.

    `differs` marks a replay that did not end as the evaluated episode did.
    """
    env, backend = place_of(result)
    found = []
    for row in result.worst(count).to_dict("records"):
        with film(policy, env, row["seed"], backend=backend) as footage:
            if footage.is_blank:
                return []
            motion = _traffic(footage) if footage.batch else _pictures(footage)
            motion["overridden"] = [moment.overridden for moment in footage.moments]
            motion["steps"] = [_caption(policy, moment, footage) for moment in footage.moments]
        replayed = footage.result.episodes.iloc[0]
        differs = (replayed["outcome"], replayed["length"]) != (row["outcome"], row["length"])
        found.append({"episode": row, "differs": differs, "motion": motion})
    return found


def _caption(policy: Policy, moment: Moment, footage: Footage) -> str:
    parts = [
        moment.action_name(footage.action_names),
        "by the shield" * moment.overridden,
        moment.disturbance,
    ]
    if is_ensemble(policy):
        parts.append(f"members ±{of_actions(policy, moment.observation, [moment.action])[0]:.2g}")
    return " · ".join(filter(None, parts))


def _traffic(footage: Footage) -> dict[str, Any]:
    """A frame lists its cars, the ego first, as `DRAWN` in hundredths of a metre or radian, or as 0 or 1."""
    frames = [
        {"cars": _cars(cars), "speed": round(float(cars["speed"][cars["is_ego"]][0]), 1), "step": step}
        for step, moment in enumerate(footage.moments)
        for cars in moment.frames
    ]
    skipped = max(0, len(frames) - round(MAX_CLIP_SECONDS * footage.rate))
    return {"rate": footage.rate, "skipped": skipped, "frames": frames[skipped:]}


def _pictures(footage: Footage) -> dict[str, Any]:
    """A frame holds a picture as a data URL. The last step is always among them."""
    stride = math.ceil(footage.rate / MAX_PICTURE_RATE)
    steps = range(len(footage.moments) - 1, -1, -stride)[:MAX_PICTURES][::-1]
    frames = [{"picture": _data_url(footage.moments[step].picture), "step": step} for step in steps]
    return {"rate": footage.rate / stride, "skipped": (steps[0] + 1) / stride - 1, "frames": frames}


def _data_url(pixels: Any) -> str:
    image, file = Image.fromarray(np.ascontiguousarray(pixels)).convert("RGB"), io.BytesIO()
    image.thumbnail(PICTURE_SIZE)
    image.save(file, "JPEG", optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _cars(cars: np.ndarray) -> list[list[int]]:
    ego = cars[cars["is_ego"]][0]
    near = cars[np.hypot(cars["x"] - ego["x"], cars["y"] - ego["y"]) <= SIGHT]
    near = near[np.argsort(~near["is_ego"], kind="stable")]
    table = np.column_stack([*(100 * near[name] for name in DRAWN[:-1]), near["crashed"]])
    return np.rint(table).astype(int).tolist()

"""Show a result in a notebook, as HTML that needs no kernel and no network."""

import json
from base64 import b64encode
from html import escape
from importlib.resources import files
from io import BytesIO
from string import Template
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from rvos.errors import RvosError
from rvos.overlay import draw_video
from rvos.video import DEFAULT_FPS

if TYPE_CHECKING:
    from rvos.result import Result

# Every picture is stored in the notebook, so these two bound its size.
MAX_FRAMES = 80
MAX_SIDE = 480


def shown_frames(total: int) -> list[int]:
    """All the frames, or evenly spaced ones of a long video."""
    return np.linspace(0, total - 1, min(total, MAX_FRAMES)).round().astype(int).tolist()


def render(result: "Result") -> str:
    """A player of the overlay."""
    total = len(result.video)
    shown = shown_frames(total)
    try:
        pictures = [_data_url(frame) for frame in draw_video([result], shown, MAX_SIDE)]
    except RvosError as error:
        return f"<pre>{escape(f'{result!r} cannot be shown: {error}')}</pre>"

    gaps = np.diff([result.video.times[index] for index in shown]).tolist()
    gaps.append(gaps[-1] if gaps else 1 / DEFAULT_FPS)
    frames = [
        {"picture": picture, "label": _label(result, index), "milliseconds": round(1000 * gap)}
        for picture, index, gap in zip(pictures, shown, gaps, strict=True)
    ]
    template = files("rvos").joinpath("assets/player.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        text=escape(result.text),
        frames=escape(json.dumps(frames)),
        picture=pictures[0],
        label=frames[0]["label"],
        last=len(shown) - 1,
        note=f"{len(shown)} of {total} frames shown" if len(shown) < total else "",
    )


def _label(result: "Result", index: int) -> str:
    label = f"frame {index} · score {result.scores[index]:.2f}"
    return f"{label} · reference" if index in result.reference_frames else label


def _data_url(frame: np.ndarray) -> str:
    buffer = BytesIO()
    Image.fromarray(frame).save(buffer, "WEBP", quality=70)
    return f"data:image/webp;base64,{b64encode(buffer.getvalue()).decode()}"

"""A user's click, box, outline or mask on a frame, which tells the memory what the object is."""

from collections.abc import Mapping
from numbers import Integral

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional as F

from rvos.errors import RvosError
from rvos.model.carry import CERTAIN, Past
from rvos.model.clip import Clip, resize
from rvos.model.memory import References
from rvos.model.network import Network
from rvos.video import Video

Corrections = Mapping[int, ArrayLike]  # by frame: x and y of one or more points, or an H×W mask


def check_corrections(corrections: Corrections, video: Video) -> dict[int, np.ndarray]:
    """Masks and outlines as H×W booleans, and clicks and boxes as fractions of the frame."""
    height, width = video.size
    checked: dict[int, np.ndarray] = {}
    forms = (
        "give a click (x, y), a box (x0, y0, x1, y1), an outline of more such points, "
        f"or a mask of shape {video.size}"
    )
    if not isinstance(corrections, Mapping):
        raise RvosError("corrections must be a dictionary by frame, such as {0: (x, y)}")
    for frame, given in corrections.items():
        if not (isinstance(frame, Integral) and 0 <= frame < len(video)):
            raise RvosError(f"cannot correct frame {frame!r}; give 0 to {len(video) - 1}")
        try:
            values = np.asarray(given, dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise RvosError(f"the correction of frame {frame} is not numbers; {forms}") from error
        if values.shape == video.size:
            if len(np.unique(values[values != 0])) > 1 or not (values >= 0).all():
                raise RvosError(f"the mask of frame {frame} has several values; give booleans")
            checked[int(frame)] = values > 0
        elif values.ndim == 1 and values.size and values.size % 2 == 0:
            points = values.reshape(-1, 2) / np.float32([width, height])
            flat = len(points) > 1 and not np.ptp(points, axis=0).all()
            if not ((points >= 0) & (points <= 1)).all() or flat:
                raise RvosError(
                    f"the correction of frame {frame} is empty or outside the frame; give pixels, "
                    f"with x from 0 to {width} and y from 0 to {height}"
                )
            if len(points) > 2:
                canvas = Image.new("1", (width, height))
                ImageDraw.Draw(canvas).polygon(values.tolist(), fill=1)
                checked[int(frame)] = np.array(canvas)
            else:  # Any two opposite corners make a box.
                checked[int(frame)] = np.sort(points, axis=0).ravel()
        else:
            raise RvosError(f"the correction of frame {frame} has shape {values.shape}; {forms}")
    if checked and not any(x.ndim == 1 or x.any() for x in checked.values()):
        raise RvosError("every corrected mask is empty; show the object in at least one frame")
    return checked


def correction_mask(
    network: Network, clip: Clip, correction: np.ndarray, size: tuple[int, int]
) -> Tensor:
    """The H×W mask that a checked correction of a one-frame clip stands for."""
    given = torch.from_numpy(correction).to(clip.pixels.device)
    if given.ndim == 2:
        return given
    if network.config.referrer != "detector":
        raise RvosError("only htr-open can turn a click or a box into a mask; give an outline")
    referrer = network.referrer
    logits = referrer.draw(referrer.embed(clip.unpad(clip.pixels[:, 0])), given)
    return resize(logits, size)[0, 0] > 0


def add_reference(network: Network, clip: Clip, mask: Tensor, past: Past | None) -> Past:
    """The past with one more frame, whose score no match of the referrer can beat."""
    assert network.memory is not None
    width, height = clip.sizes[0].tolist()
    small = F.interpolate(mask[None, None].float(), (height, width), mode="area")
    padded = F.pad(small, (0, clip.pixels.shape[-1] - width, 0, clip.pixels.shape[-2] - height))
    new = References(network.memory.encode(clip, network.backbone(clip.pixels)), padded)
    references = past.references + new if past else new
    return Past(references, padded.new_full(references.probability.shape[1:2], CERTAIN))

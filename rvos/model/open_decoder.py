"""The trained part of ``htr-open``: a mask encoder and a decoder round its memory's reads.

DINOv2 finds the object to within a cell. These layers find its outline. They see only the reads
and the pixels, never DINOv2's features, so they cannot learn which kinds of thing to expect.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rvos.config import Config
from rvos.model.clip import Clip, resize
from rvos.model.learned_memory import Residual, conv3
from rvos.model.memory import MemoryFeatures
from rvos.model.open_memory import DETAIL, SHARPNESS, UntrainedMemory, belief

STRIDE, WIDTH = 4, 32  # of the fine map
LOOK = 8  # of its channels are compared between the object and its surroundings


def look_sums(look: Tensor, probability: Tensor, cell: int) -> Tensor:
    """Σp, Σp·look, Σ(1 − p) and Σ(1 − p)·look in each cell, from N×c×h×w and N×1×h×w."""
    counted = F.pad(look, (0, 0, 0, 0, 1, 0), value=1)
    return F.avg_pool2d(torch.cat([probability * counted, (1 - probability) * counted], 1), cell)


def contrast(look: Tensor, sums: Tensor) -> Tensor:
    """|look − μ_background| − |look − μ_foreground|, with means over the 3×3 nearest cells."""
    sides = F.avg_pool2d(sums, 3, stride=1, padding=1).unflatten(1, (2, -1))
    means = (sides[:, :, 1:] / (sides[:, :, :1] + 0.01)).flatten(1, 2)
    inside, outside = resize(means, look.shape[-2:]).chunk(2, dim=1)
    return (look - outside).abs() - (look - inside).abs()


class TrainedMemory(UntrainedMemory):
    """An entry also holds how its cell's object and background look, at a fine scale."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.fine = nn.Sequential(
            nn.Conv2d(3, WIDTH, 2 * STRIDE, STRIDE, STRIDE // 2), Residual(WIDTH, WIDTH)
        )
        self.merge = conv3(2 * LOOK + 2, WIDTH)
        self.down = nn.Sequential(
            nn.ReLU(), conv3(WIDTH, WIDTH), nn.AvgPool2d(2), Residual(WIDTH, WIDTH)
        )
        self.up = Residual(WIDTH, WIDTH)
        self.predict = conv3(WIDTH, STRIDE**2)

    def encode(self, clip: Clip, maps: Sequence[Tensor]) -> MemoryFeatures:
        """Training scrambles the colours, or a few videos would teach those of their objects."""
        if self.training:
            signs = 2 * torch.randint(2, (3, 1, 1), device=clip.pixels.device) - 1
            clip = replace(clip, pixels=signs * clip.pixels[:, :, torch.randperm(3)])
        return super().encode(clip, maps)

    def encode_masks(self, frames: MemoryFeatures, probability: Tensor) -> Tensor:
        look = frames.skips[0][:, :, :LOOK].flatten(0, 1)
        small = F.avg_pool2d(probability, STRIDE).flatten(0, 1)[:, None]
        sums = look_sums(look, small, self.cell // STRIDE).unflatten(0, probability.shape[:2])
        return torch.cat([super().encode_masks(frames, probability), sums], dim=2)

    def decode(self, frames: MemoryFeatures, local: Tensor, association: Tensor) -> Tensor:
        """Each pixel is held against the looks in the references, and those in its own frame."""
        patches, sums = local[:, :, : DETAIL**2], local[:, :, DETAIL**2 :].flatten(0, 1)
        fine = frames.skips[0].flatten(0, 1)
        look, size = fine[:, :LOOK], fine.shape[-2:]
        rough = belief(patches, association, size).flatten(0, 1)
        lean = resize(patches.mean(2, keepdim=True), size).flatten(0, 1)
        own = look_sums(look, rough.clamp(0, 1), self.cell // STRIDE)
        hints = [4 * rough - 2, 4 * lean, contrast(look, sums), contrast(look, own)]
        x = fine + self.merge(torch.cat(hints, dim=1))
        x = self.up(x + resize(self.down(x), size))
        change = F.pixel_shuffle(self.predict(x.relu()), STRIDE).float()
        logits = resize(SHARPNESS * (rough - 0.5), change.shape[-2:]) + 4 * change
        return logits.view(*local.shape[:2], *change.shape[-2:])

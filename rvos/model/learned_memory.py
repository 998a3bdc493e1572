"""HTR's convolutional layers around the hybrid memory: mask encoder, projections and decoder."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rvos.config import Config
from rvos.model.backbones import STRIDES
from rvos.model.clip import Clip, framewise, in_chunks, resize
from rvos.model.memory import HybridMemory, MemoryFeatures


def conv3(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Residual(nn.Module):
    """skip(x) + conv(ReLU(conv(ReLU(x)))), with no normalisation."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.skip = nn.Identity() if inputs == outputs else conv3(inputs, outputs)
        self.conv1, self.conv2 = conv3(inputs, outputs), conv3(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.conv2(self.conv1(x.relu()).relu())


class Fuse(nn.Module):
    """Two residual blocks around channel-spatial attention (CBAM)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        hidden = max(1, outputs // 16)
        self.block1 = Residual(inputs, outputs)
        self.channel_gate = nn.Sequential(
            nn.Linear(outputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs)
        )
        self.spatial_gate = nn.Conv2d(2, 1, 7, padding=3)
        self.block2 = Residual(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.block1(x)
        channels = self.channel_gate(x.mean((2, 3))) + self.channel_gate(x.amax((2, 3)))
        gated = x * channels.sigmoid()[..., None, None]
        places = self.spatial_gate(torch.stack([gated.amax(1), gated.mean(1)], dim=1))
        return self.block2(x + gated * places.sigmoid())


class LearnedMemory(HybridMemory):
    """It reads the backbone's own maps, so unlike earlier trackers it needs no second backbone."""

    def __init__(self, config: Config, channels: Sequence[int], second_read: int = 2) -> None:
        """``second_read`` counts the channels beside the local read: one for each global token."""
        super().__init__()
        self.level = STRIDES.index(config.memory_cell)
        width, finer = channels[self.level], list(reversed(channels[: self.level]))
        widths = [*finer, channels[0]]  # of the decoder, on its way up to stride 4
        self.merge_levels = Residual(sum(finer[:1]) + width, width)
        self.key, self.value = conv3(width, config.key_width), conv3(width, width)
        self.mask_embedding = nn.Conv2d(1, width, config.memory_cell, stride=config.memory_cell)
        self.mask_fuse = Fuse(2 * width, width)
        self.joint_projection = Residual(2 * width, config.key_width)
        self.decoder_fuse = Fuse(2 * width + second_read, widths[0])
        self.skips = nn.ModuleList(conv3(c, c) for c in finer)
        self.ups = nn.ModuleList(Residual(a, b) for a, b in pairwise(widths))
        self.predict = conv3(channels[0], STRIDES[0] ** 2)

    def encode(self, clip: Clip, maps: Sequence[Tensor]) -> MemoryFeatures:
        def apply(layer: nn.Module, x: Tensor) -> Tensor:
            return in_chunks("memory features", lambda part: framewise(layer, part), x)

        coarse, finer = maps[self.level], maps[: self.level][::-1]
        both = torch.cat([*(resize(x, coarse.shape[-2:]) for x in finer[:1]), coarse], dim=2)
        context = apply(self.merge_levels, both)
        skips = tuple(map(apply, self.skips, finer))
        return MemoryFeatures(apply(self.key, context), apply(self.value, context), context, skips)

    def encode_masks(self, frames: MemoryFeatures, probability: Tensor) -> Tensor:
        embedded = framewise(self.mask_embedding, probability[:, :, None])
        return framewise(self.mask_fuse, torch.cat([embedded, frames.context], dim=2))

    def joint(self, frames: MemoryFeatures, mask_features: Tensor) -> Tensor:
        return framewise(self.joint_projection, torch.cat([mask_features, frames.value], dim=2))

    def decode(self, frames: MemoryFeatures, local: Tensor, association: Tensor) -> Tensor:
        x = framewise(self.decoder_fuse, torch.cat([local, association, frames.value], dim=2))
        for up, skip in zip(self.ups, frames.skips, strict=True):
            x = framewise(up, skip + resize(x, skip.shape[-2:]))
        x = F.pixel_shuffle(framewise(self.predict, x.relu()), STRIDES[0]).squeeze(2).float()
        return 2 * x.clamp(-16, 16)  # The authors take softmax(−x, x), which is σ(2x).

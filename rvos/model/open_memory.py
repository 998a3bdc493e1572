"""The memory of ``htr-open``: HTR's two reads on DINOv2 features, which need no trained layer."""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModel

from rvos.config import Config
from rvos.model.clip import Clip, framewise, in_chunks, resize
from rvos.model.hub import pretrained
from rvos.model.memory import HybridMemory, MemoryFeatures, References

TEMPERATURE = 0.02  # of the local read's softmax over cosine similarities
GLOBAL_WEIGHT = 0.3  # of the global read, beside the local one
SHARPNESS = 16  # logits for each unit of probability
DETAIL = 4  # a memory entry holds its cell's mask as DETAIL×DETAIL values


class Dino(nn.Module):
    """DINOv2 as a backbone with one map, of one patch for each memory cell."""

    per_frame = True

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.cell = config.memory_cell
        self.body = pretrained(AutoModel, config.backbone)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        grid = [side // self.cell for side in pixels.shape[-2:]]
        images = resize(pixels, [cells * self.body.config.patch_size for cells in grid])
        patches = framewise(
            lambda x: self.body(x).last_hidden_state[:, -grid[0] * grid[1] :], images
        )
        return [patches.unflatten(2, grid).movedim(-1, 2)]


def belief(local: Tensor, association: Tensor, size: Sequence[int]) -> Tensor:
    """The two reads as one rough probability, B×T×1×h×w."""
    lead = association[:, :, :1] - association[:, :, 1:]
    return 0.5 + resize(F.pixel_shuffle(local, DETAIL), size) + GLOBAL_WEIGHT * resize(lead, size)


def snap_to_edges(probability: Tensor, colours: Tensor, rounds: int = 3) -> Tensor:
    """Average each of N×1×h×w probabilities with those nearby pixels that share its colour.

    Matching cells blurs an outline; this pulls it back to where the colour changes.
    """
    height, width = probability.shape[-2:]
    steps = [(d * y, d * x) for d in (1, 2, 4) for y, x in product((-1, 0, 1), repeat=2) if y or x]

    def neighbours(image: Tensor) -> Tensor:
        padded = F.pad(image, (4, 4, 4, 4), mode="replicate")
        return torch.stack(
            [padded.narrow(2, 4 + y, height).narrow(3, 4 + x, width) for y, x in steps]
        )

    distance = (neighbours(colours) - colours).square().sum(2, keepdim=True)
    weights = (-distance / (0.2 * distance.mean(0) + 1e-5)).softmax(0)
    for _ in range(rounds):
        probability = (weights * neighbours(probability)).sum(0)
    return probability


class UntrainedMemory(HybridMemory):
    """The mask itself stands in for learned mask features, and a sum for the decoder."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.cell = config.memory_cell
        self.fine: nn.Module = nn.AvgPool2d(2)  # from the pixels to a map that shows outlines

    def encode(self, clip: Clip, maps: Sequence[Tensor]) -> MemoryFeatures:
        """On unit vectors −‖q − k‖² is 2·cos − 2, so scaling the keys sets the temperature."""
        unit = F.normalize(maps[0].float(), dim=2)
        key = unit * (unit.shape[2] ** 0.5 / (2 * TEMPERATURE)) ** 0.5
        fine = in_chunks("memory features", lambda x: framewise(self.fine, x), clip.pixels)
        return MemoryFeatures(key, value=unit, context=unit, skips=(fine,))

    def encode_masks(self, frames: MemoryFeatures, probability: Tensor) -> Tensor:
        """Each cell's patch of p − ½, so that a read of zero takes neither side."""
        lean = F.avg_pool2d(probability, self.cell // DETAIL) - 0.5
        return F.pixel_unshuffle(lean[:, :, None], DETAIL)

    def joint(self, frames: MemoryFeatures, mask_features: Tensor) -> Tensor:
        """Scaled to undo the global read's division, which leaves a mean cosine similarity."""
        return frames.value * frames.value.shape[2] ** 0.25

    def summarise(self, given: References, mask_features: Tensor, config: Config) -> Tensor:
        """The background's token is a mean of unlike things, and so the shorter of the two.

        That only tilts a local read. Alone, the tokens must be of one length, and count in full.
        """
        tokens = super().summarise(given, mask_features, config)
        if config.memory != "global":
            return tokens
        return F.normalize(tokens, dim=-1) * tokens.shape[-1] ** 0.25 / GLOBAL_WEIGHT

    def decode(self, frames: MemoryFeatures, local: Tensor, association: Tensor) -> Tensor:
        (colours,) = frames.skips
        size = colours.shape[-2:]
        rough = belief(local, association, size)
        snapped = snap_to_edges(rough.flatten(0, 1), colours.flatten(0, 1)).view(rough.shape)
        return resize(SHARPNESS * (snapped.squeeze(2) - 0.5), [2 * side for side in size])

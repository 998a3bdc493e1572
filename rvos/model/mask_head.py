"""Conditional segmentation: each query writes the weights of its own small network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rvos.config import Config
from rvos.model.clip import as_images, full_precision
from rvos.model.decoder import Candidates
from rvos.model.deformable import cell_centres
from rvos.model.layers import MLP

HIDDEN = 8  # channels inside a query's network
MASK_STRIDE = 4


def kernel_sizes(channels: int) -> list[int]:
    """Three weight matrices, then three biases."""
    return [HIDDEN * (channels + 2), HIDDEN * HIDDEN, HIDDEN, HIDDEN, HIDDEN, 1]


def dynamic_masks(features: Tensor, kernels: Tensor, offsets: Tensor) -> Tensor:
    """Run each query's three 1×1 convolutions over its frame.

    ``features`` is …×C×N, ``kernels`` …×Q×P, ``offsets`` …×Q×2×N and the logits …×Q×N. The
    offsets, from each cell to the query's box, let one kernel tell look-alikes apart. All the
    queries share one matrix product, so the features are never copied.
    """
    w1, w2, w3, b1, b2, b3 = kernels.split(kernel_sizes(features.shape[-2]), dim=-1)
    w1 = w1.unflatten(-1, (HIDDEN, -1))
    appearance = (w1[..., :-2].flatten(-3, -2) @ features).unflatten(-2, (-1, HIDDEN))
    x = (appearance + w1[..., -2:] @ offsets + b1[..., None]).relu()
    x = (w2.unflatten(-1, (HIDDEN, HIDDEN)) @ x + b2[..., None]).relu()
    return (w3[..., None, :] @ x).squeeze(-2) + b3


def box_offsets(boxes: Tensor, sizes: Tensor, shape: Sequence[int], stride: int) -> Tensor:
    """B×T×Q×2×N: from each cell of a map to the centre of each box, in pixels."""
    centres = boxes[..., :2].detach() * sizes[:, None, None]
    return centres[..., None] - stride * cell_centres(shape[0], shape[1], boxes.device).T


def draw(features: Tensor, kernels: Tensor, boxes: Tensor, sizes: Tensor) -> Tensor:
    """B×T×Q×h×w logits, from B×T×C×h×w features and each clip's width and height."""
    h, w = features.shape[-2:]
    offsets = box_offsets(boxes, sizes, (h, w), MASK_STRIDE)
    with full_precision(features):  # bf16 cannot count 640 pixels.
        logits = dynamic_masks(features.flatten(-2).float(), kernels.float(), offsets)
    return logits.unflatten(-1, (h, w))


def fold(convolution: nn.Conv2d, x: Tensor, kernels: Tensor) -> tuple[Tensor, Tensor]:
    """Narrow features and kernels that draw what ``convolution(x)`` and B×T×1×P kernels would.

    Nothing nonlinear lies between the FPN's last convolution and a query's first layer. So for
    one query they make one convolution to 8 channels, not 256, and the first layer becomes I.
    """
    assert convolution.bias is not None
    cut = kernel_sizes(convolution.out_channels)[0]
    first = kernels[..., :cut].unflatten(-1, (HIDDEN, -1))
    mix = first[..., :-2].flatten(0, -2)
    weights = (mix @ convolution.weight.flatten(1)).view(-1, HIDDEN, *convolution.weight.shape[1:])
    biases = (mix @ convolution.bias).view(-1, HIDDEN)
    frames = zip(as_images(x).split(1), weights, biases, strict=True)
    features = torch.cat([F.conv2d(*frame, padding=1) for frame in frames])
    identity = torch.eye(HIDDEN, device=x.device).expand(*first.shape[:-1], HIDDEN)
    first = torch.cat([identity, first[..., -2:]], dim=-1).flatten(-2)
    return features.unflatten(0, x.shape[:2]), torch.cat([first, kernels[..., cut:]], dim=-1)


class MaskHead(nn.Module):
    """Predicts the conditional kernels θ_ck and applies them."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.controller = MLP(*[config.width] * 3, sum(kernel_sizes(config.mask_width)))

    def forward(self, features: Tensor, candidates: Candidates, sizes: Tensor) -> Tensor:
        return draw(features, self.controller(candidates.embeddings), candidates.boxes, sizes)

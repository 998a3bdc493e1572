"""Multi-scale deformable attention: a query reads a few points near its reference."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rvos.config import Config
from rvos.model.gather import Corners, corners, weighted_rows
from rvos.model.layers import xavier_linear

Shape = tuple[int, int]


@dataclass(frozen=True)
class Pyramid:
    """How L levels lie end to end, fine to coarse, in a sequence of N cells.

    Every frame of a clip shares this layout, hence the time axis of length 1.
    """

    shapes: list[Shape]  # each level's height and width
    sizes: Tensor  # L×2, the same as widths and heights, on the device
    padding: Tensor  # B×1×N
    unpadded: Tensor  # B×1×1×L×2, the unpadded fraction of each level's width and height
    centres: Tensor  # B×1×N×2, each cell's x and y as a fraction of the unpadded frame

    @staticmethod
    def from_padding(levels: Sequence[Tensor]) -> "Pyramid":
        """From each level's B×h×w padding mask."""
        shapes, fractions, centres = [(x.shape[1], x.shape[2]) for x in levels], [], []
        sizes = torch.tensor(shapes).flip(1).to(levels[0].device, non_blocking=True)
        for padding, (h, w), size in zip(levels, shapes, sizes, strict=True):
            extent = torch.stack([(~padding[:, 0]).sum(1), (~padding[:, :, 0]).sum(1)], dim=-1)
            fractions.append(extent / size)
            centres.append(cell_centres(h, w, padding.device) / extent[:, None])
        return Pyramid(
            shapes,
            sizes,
            padding=torch.cat([padding.flatten(1) for padding in levels], dim=1)[:, None],
            unpadded=torch.stack(fractions, dim=1)[:, None, None],
            centres=torch.cat(centres, dim=1)[:, None],
        )


def cell_centres(height: int, width: int, device: torch.device) -> Tensor:
    """(height·width)×2: the x and y of each cell's centre, in cells, row by row."""
    rows, columns = torch.arange(height, device=device), torch.arange(width, device=device)
    return torch.cartesian_prod(rows, columns).flip(-1) + 0.5


def split_levels(cells: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
    """…×N×d to a map of …×d×h×w for each level."""
    levels = cells.split([h * w for h, w in shapes], dim=-2)
    return [x.unflatten(-2, shape).movedim(-1, -3) for x, shape in zip(levels, shapes, strict=True)]


def sample_and_sum(
    values: Tensor, shapes: Sequence[Shape], locations: Tensor, weights: Tensor
) -> Tensor:
    """Σ over levels l and points p of weight[l, p] · values_l(location[l, p]), for one head.

    ``values`` is B×N×c, ``locations`` B×Q×L×P×2 (x and y from 0 to 1), ``weights`` B×Q×L×P,
    and the result B×c×Q. Sampling is bilinear, with zeros outside the map.
    """
    grids = 2 * locations.permute(2, 0, 3, 1, 4).contiguous() - 1  # The long axis Q goes inside.
    weights = weights.permute(2, 0, 3, 1).contiguous()
    total = torch.zeros((), device=values.device)
    for level, grid, weight in zip(split_levels(values, shapes), grids, weights, strict=True):
        samples = F.grid_sample(level, grid, align_corners=False)  # B×c×P×Q
        total = total + (samples * weight[:, None]).sum(2)
    return total


def sample_heads(
    values: Tensor, shapes: Sequence[Shape], locations: Tensor, weights: Tensor
) -> Tensor:
    """``sample_and_sum`` with an axis of heads after N and Q. The result is B×Q×heads×c."""
    each = [x.transpose(1, 2).flatten(0, 1) for x in (values, locations, weights)]
    return sample_and_sum(each[0], shapes, *each[1:]).unflatten(0, (len(values), -1)).movedim(3, 1)


@cache
def checked_kernel(device: torch.device) -> Callable[..., Tensor]:
    """The fused form of ``sample_heads``, if it builds here and gives the same gradients."""
    random = torch.Generator().manual_seed(0)
    values, *points = inputs = [
        torch.rand(size, generator=random).to(device).requires_grad_()
        for size in ((2, 26, 2, 16), (2, 9, 2, 2, 3, 2), (2, 9, 2, 2, 3))
    ]

    def gradients(sample: Callable[..., Tensor]) -> tuple[Tensor, ...]:
        return torch.autograd.grad(sample(values, [(4, 5), (2, 3)], *points).square().sum(), inputs)

    try:
        from rvos.model.deformable_kernel import FusedSampling

        expected = gradients(sample_heads)
        torch.testing.assert_close(gradients(FusedSampling.apply), expected, rtol=1e-3, atol=1e-3)
    except Exception as error:  # Triton needs Linux, a C compiler and a GPU that it supports.
        warnings.warn(f"training without the fused deformable kernel: {error}", stacklevel=1)
        return sample_heads
    return FusedSampling.apply


class DeformableAttention(nn.Module):
    """The query alone predicts where to look and how much each point counts; there are no keys."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.layout = heads, levels, points = config.heads, config.levels, config.points
        self.sampling_offsets = nn.Linear(config.width, heads * levels * points * 2)
        self.attention_weights = nn.Linear(config.width, heads * levels * points)
        self.value_proj = xavier_linear(config.width, config.width)
        self.output_proj = xavier_linear(config.width, config.width)

        # At first each head looks along its own ray, 1, 2, … cells out, with equal weights.
        angle = torch.arange(heads) * (2 * math.pi / heads)
        ray = F.normalize(torch.stack([angle.cos(), angle.sin()], dim=-1), p=math.inf, dim=-1)
        offsets = ray[:, None, None] * torch.arange(1, points + 1)[:, None]
        self.sampling_offsets.bias = nn.Parameter(offsets.repeat(1, levels, 1, 1).flatten())
        for parameter in (self.sampling_offsets.weight, *self.attention_weights.parameters()):
            nn.init.zeros_(parameter)

    def locate(self, query: Tensor, reference: Tensor, pyramid: Pyramid) -> tuple[Tensor, Tensor]:
        """Locations, B×T×Q×heads×L×P×2, and their weights, which sum to 1 for each head.

        Offsets count cells around a point reference (x, y), and scale with a box (x, y, w, h).
        """
        heads, _, points = self.layout
        offsets = self.sampling_offsets(query).unflatten(-1, (*self.layout, 2)).float()
        weights = self.attention_weights(query).unflatten(-1, (heads, -1)).float().softmax(-1)
        centre = reference[..., None, :2] * pyramid.unpadded  # B×T×Q×L×2
        if reference.shape[-1] == 4:
            step = reference[..., None, 2:] * pyramid.unpadded / (2 * points)
        else:
            step = 1 / pyramid.sizes
        # One copy for each head and point, as broadcasting over a last axis of 2 is slow.
        centre, step = (
            x[..., None, :, None, :].expand(*x.shape[:-2], *self.layout, 2).contiguous()
            for x in (centre, step)
        )
        locations = centre.addcmul(offsets, step)
        return locations, weights.view(offsets.shape[:-1])

    def forward(self, query: Tensor, reference: Tensor, cells: Tensor, pyramid: Pyramid) -> Tensor:
        """B×T×Q×d queries read the B×T×N×d cells of their own frame."""
        locations, weights = self.locate(query, reference, pyramid)
        if torch.is_grad_enabled():
            values, *points = (
                x.flatten(0, 1) for x in (self.values(cells, pyramid), locations, weights)
            )
            sample = checked_kernel(query.device) if query.is_cuda else sample_heads
            return self.output_proj(sample(values, pyramid.shapes, *points).reshape(query.shape))
        around = corners(pyramid.shapes, locations.flatten(0, 1), weights.flatten(0, 1))
        few = weights[0, 0].numel() < cells.shape[2]
        read = (self.read_cells if few else self.read_values)(around, cells, pyramid)
        return self.output_proj(read.reshape(query.shape))

    def values(self, cells: Tensor, pyramid: Pyramid) -> Tensor:
        """B×T×N×heads×c, in float32, as half precision would misplace the points."""
        values = self.value_proj(cells).float()
        return (values * ~pyramid.padding[..., None]).unflatten(-1, (self.layout[0], -1))

    def read_values(self, points: Corners, cells: Tensor, pyramid: Pyramid) -> Tensor:
        """Project every cell, then sample."""
        heads, table = self.layout[0], self.values(cells, pyramid).flatten(0, 3)
        head = torch.arange(heads, dtype=torch.int32, device=cells.device)[:, None]
        reads = (weighted_rows(table, head.add(i, alpha=heads), w) for i, w in points)
        return reduce(Tensor.add_, reads)

    def read_cells(self, points: Corners, cells: Tensor, pyramid: Pyramid) -> Tensor:
        """Sample, then project: the same, as both are linear, and less work for few queries."""
        index, weights = (torch.cat(x, dim=-1) for x in zip(*points, strict=True))
        weights = weights * ~pyramid.padding.expand(cells.shape[:3]).flatten()[index]
        read = weighted_rows(cells.flatten(0, 2).float(), index, weights)
        matrix, bias = (x.unflatten(0, (self.layout[0], -1)) for x in self.value_proj.parameters())
        return torch.einsum("fqhd,hcd->fqhc", read, matrix) + bias * weights.sum(-1, keepdim=True)

"""Reading a few rows of a large table, as deformable attention and the local memory do."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional as F

Corners = Iterator[tuple[Tensor, Tensor]]  # cells and weights


def weighted_rows(table: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """Σₖ weights[k] · table[index[k]]: …×c, from an R×c table and two of …×K."""
    index, flat = index.flatten(0, -2), weights.flatten(0, -2)
    sums = F.embedding_bag(index, table, per_sample_weights=flat, mode="sum")
    return sums.view(*weights.shape[:-1], -1)


def largest(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """A faster ``topk``: the k largest values lie in the k groups with the largest maxima."""
    size = math.gcd(x.shape[-1], 8)
    groups = x.shape[-1] // size
    if groups < 4 * k:
        return x.topk(k, sorted=False)
    group = x.unflatten(-1, (size, groups)).amax(-2).topk(k, sorted=False).indices
    members = (group[..., None] + groups * torch.arange(size, device=x.device)).flatten(-2)
    best, index = x.gather(-1, members).topk(k, sorted=False)
    return best, members.gather(-1, index)


def level_table(shapes: Sequence[tuple[int, int]]) -> Tensor:
    """L×3: each level's height, its width, and the index of its first cell."""
    starts = accumulate((h * w for h, w in shapes[:-1]), initial=0)
    return torch.tensor([(*shape, start) for shape, start in zip(shapes, starts, strict=True)])


def corners(shapes: Sequence[tuple[int, int]], locations: Tensor, weights: Tensor) -> Corners:
    """Bilinear sampling spelt out: a point is a weighted sum of the four cells round it.

    From F×Q×heads×L×P×2 locations in F frames, and their weights, each corner's index among
    all F·N cells and its weight, both F×Q×heads×(L·P). Outside a map there is no weight.
    """
    frames, queries, heads, _, points = weights.shape
    shape = frames, queries, heads, -1
    cells = sum(h * w for h, w in shapes)
    levels = level_table(shapes).to(weights, non_blocking=True)
    height, width, start = levels.T.repeat_interleave(points, 1).repeat(1, heads)

    def neighbours(place: Tensor, size: Tensor) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """Along one axis: the lower cell, and the step to each of the two with its share."""
        place = (place * size).sub_(0.5).nan_to_num_()
        low, step = place.floor().clamp_(max=size - 2).relu_(), (size > 1).float()
        near = place.sub_(low).abs().neg_().add_(1).relu_()
        far = place.sub_(1).abs_().neg_().add_(step).relu_()
        return low, [(0 * step, near), (step, far)]

    x, y = locations.flatten(2, 4).unbind(-1)
    (x, columns), (y, rows) = neighbours(x, width), neighbours(y, height)
    frame = torch.arange(frames, dtype=torch.int32, device=x.device)[:, None, None]
    first = x.addcmul_(y, width).add_(start).int().add_(frame * cells)
    for down, row_share in rows:
        row_share *= weights.flatten(2)
        for across, share in columns:
            index = first + (down * width + across).int()
            yield index.view(shape), (row_share * share).view(shape)

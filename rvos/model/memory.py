"""HTR's hybrid memory: choose references, then spread their masks to the other frames."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rvos.config import Config
from rvos.model.clip import Clip, Frames, full_precision
from rvos.model.gather import largest, weighted_rows
from rvos.progress import stage


def choose_references(scores: Tensor, ratio: float, rounding: str = "up") -> list[int]:
    """Selective referring: the best-scoring share of T frames, in time order."""
    share = round(ratio * len(scores), 9)  # 0.1 · 30 must not round up to 4.
    count = math.ceil(share) if rounding == "up" else round(share)
    return sorted(scores.argsort(descending=True, stable=True)[:count].tolist())


def similarity(queries: Tensor, keys: Tensor) -> Tensor:
    """Eq. 4, −‖q − k‖²/√c: B×N×c and B×M×c to B×N×M.

    The term ‖q‖² is left out, as it is the same for every key and the softmax ignores it.
    """
    scale = keys.shape[-1] ** -0.5
    return torch.baddbmm(
        -keys.square().sum(-1)[:, None], queries, keys.mT, beta=scale, alpha=2 * scale
    )


def local_read(queries: Tensor, keys: Tensor, values: Tensor, top_k: int = 0) -> Tensor:
    """Eq. 5: each of N cells averages the B×M×C values of its ``top_k`` nearest keys, or of all."""
    affinity = similarity(queries, keys)
    batch, _, entries = affinity.shape
    if not 0 < top_k < entries:
        return affinity.softmax(-1) @ values
    best, index = largest(affinity, top_k)
    index = index + entries * torch.arange(batch, device=index.device)[:, None, None]
    return weighted_rows(values.flatten(0, 1), index, best.softmax(-1))


def global_tokens(joint: Tensor, probability: Tensor) -> Tensor:
    """Eq. 6: the foreground and background tokens, B×2×c.

    Each is the mean of the B×R×N×c joint features of the R references, weighted by the B×R×N
    probability of its class where that exceeds τ = 0.5.
    """
    weights = torch.stack([probability, 1 - probability], dim=1).flatten(2)
    weights = weights * (weights > 0.5)
    return weights @ joint.flatten(1, 2) / (weights.sum(-1, keepdim=True) + 1e-5 * joint.shape[1])


def global_read(joint: Tensor, tokens: Tensor) -> Tensor:
    """Eq. 8: how much each of B×N×c cells resembles each token, B×N×2."""
    return joint @ tokens.mT / math.sqrt(joint.shape[-1])


def to_cells(maps: Tensor) -> Tensor:
    """B×T×C×h×w to B×(T·h·w)×C, in float32, as distances lose too much in half precision."""
    return maps.movedim(2, -1).flatten(1, 3).float()


def to_maps(cells: Tensor, like: Tensor) -> Tensor:
    """The inverse of ``to_cells``, on the grid of ``like``."""
    return cells.unflatten(1, (-1, *like.shape[-2:])).movedim(-1, 2)


@dataclass(frozen=True)
class MemoryFeatures:
    """What the memory needs of each frame. No text enters it, so all sentences share it."""

    key: Tensor  # B×T×c×h×w, for matching
    value: Tensor  # B×T×C×h×w, for the global tokens and the decoder
    context: Tensor  # B×T×C×h×w, for the mask encoder
    skips: tuple[Tensor, ...]  # finer maps for the decoder, coarse to fine

    @property
    def maps(self) -> tuple[Tensor, ...]:
        return self.key, self.value, self.context, *self.skips

    def __getitem__(self, index: Any) -> "MemoryFeatures":
        """Index the clips and frames of every field, as in ``features[:, [0, 4]]``."""
        key, value, context, *skips = (x[index] for x in self.maps)
        return MemoryFeatures(key, value, context, tuple(skips))


@dataclass(frozen=True)
class References:
    """R frames with their masks. They index and add like a list."""

    frames: MemoryFeatures
    probability: Tensor  # B×R×H×W

    def __getitem__(self, index: Frames) -> "References":
        return References(self.frames[:, index], self.probability[:, index])

    def __add__(self, other: "References") -> "References":
        pairs = zip(self.frames.maps, other.frames.maps, strict=True)
        key, value, context, *skips = (torch.cat(pair, dim=1) for pair in pairs)
        probability = torch.cat([self.probability, other.probability], dim=1)
        return References(MemoryFeatures(key, value, context, tuple(skips)), probability)


class HybridMemory(nn.Module, ABC):
    """The propagation of HTR §III-E. A subclass supplies the layers around the two reads."""

    @abstractmethod
    def encode(self, clip: Clip, maps: Sequence[Tensor]) -> MemoryFeatures:
        """Prepare every frame, once per clip."""

    @abstractmethod
    def encode_masks(self, frames: MemoryFeatures, probability: Tensor) -> Tensor:
        """Mask features Y, B×T×C×h×w, from B×T×H×W probabilities."""

    @abstractmethod
    def joint(self, frames: MemoryFeatures, mask_features: Tensor) -> Tensor:
        """The vision-mask joint features (Y ∥ F)Wᴶ, B×T×c×h×w."""

    @abstractmethod
    def decode(self, frames: MemoryFeatures, local: Tensor, association: Tensor) -> Tensor:
        """B×T×H×W logits, from the local read Ŷ and the global read X̂."""

    def summarise(self, given: References, mask_features: Tensor, config: Config) -> Tensor:
        """What is kept beside the local memory: the two global tokens, B×2×c."""
        probability, cell = given.probability, config.memory_cell
        joint = to_cells(self.joint(given.frames, mask_features))
        if config.token_weights == "area":
            weights = F.avg_pool2d(probability, cell)
        else:
            weights = probability[..., ::cell, ::cell]
        with full_precision(joint):
            return global_tokens(joint.unflatten(1, (weights.shape[1], -1)), weights.flatten(2))

    def associate(self, frame: MemoryFeatures, local: Tensor, summary: Tensor) -> Tensor:
        """The global read X̂ of one frame, B×1×2×h×w."""
        joint = to_cells(self.joint(frame, local))
        with full_precision(joint):
            return to_maps(global_read(joint, summary), frame.key)

    def revise(self, summary: Tensor, frame: MemoryFeatures, logits: Tensor) -> Tensor:
        """The summary after one more target. HTR's tokens never change."""
        return summary

    def propagate(
        self,
        features: MemoryFeatures,
        references: list[int],
        probability: Tensor,
        targets: list[int],
        config: Config,
        past: References | None = None,
    ) -> Tensor:
        """The targets' logits, B×targets×H×W, from the references' B×R×H×W probabilities."""
        given = References(features[:, references], probability)
        if past is not None:  # references from the earlier clips of a long video
            given = past + given
        mask_features = self.encode_masks(given.frames, given.probability)
        keys, values = to_cells(given.frames.key), to_cells(mask_features)
        summary = self.summarise(given, mask_features, config)

        outputs = []
        for step in stage("memory", range(len(targets))):
            frame = features[:, targets[step] : targets[step] + 1]
            with full_precision(keys):
                read = local_read(to_cells(frame.key), keys, values, config.top_k)
            local = to_maps(read, frame.key)
            if config.memory == "global":
                local = torch.zeros_like(local)
            association = self.associate(frame, local, summary)
            if config.memory == "local":
                association = torch.zeros_like(association)
            outputs.append(self.decode(frame, local, association))

            if step + 1 == len(targets):
                break
            summary = self.revise(summary, frame, outputs[-1])
            if config.memory_stride and step % config.memory_stride == 0:
                mask_features = self.encode_masks(frame, outputs[-1].sigmoid())
                keys = torch.cat([keys, to_cells(frame.key)], dim=1)
                values = torch.cat([values, to_cells(mask_features)], dim=1)
        return torch.cat(outputs, dim=1)

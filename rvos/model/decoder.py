"""Language as queries: the decoder, and TCE-RVOS's instance query transformer (IQT)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rvos.config import Config
from rvos.model.clip import Frames
from rvos.model.deformable import DeformableAttention, Pyramid
from rvos.model.layers import MLP, AddNorm, Attention, FeedForward, xavier_linear


@dataclass(frozen=True)
class Candidates:
    """What one decoder layer proposes: Q objects in each frame."""

    embeddings: Tensor  # B×T×Q×d
    score_logits: Tensor  # B×T×Q: is this the referred object, and is it visible?
    boxes: Tensor  # B×T×Q×4: centre, width and height, as fractions of the unpadded frame

    def select(self, query: Tensor, frames: Frames = slice(None)) -> "Candidates":
        """Keep one query of each of the B clips, so that Q is 1."""
        index = query.view(-1, 1, 1)
        return Candidates(
            self.embeddings[:, frames].take_along_dim(index[..., None], dim=2),
            self.score_logits[:, frames].take_along_dim(index, dim=2),
            self.boxes[:, frames].take_along_dim(index[..., None], dim=2),
        )


def refine_box(reference: Tensor, change: Tensor) -> Tensor:
    """σ(logit(reference) + change). A point reference leaves the size to ``change`` alone."""
    logit = (reference.clamp(min=1e-5) / (1 - reference).clamp(min=1e-5)).log()
    return (change + F.pad(logit, (0, 4 - reference.shape[-1]))).sigmoid()


class DecoderLayer(nn.Module):
    """Queries confer, read their frame (HTR's Eq. 2), then refine their box and score."""

    def __init__(self, config: Config, first: bool) -> None:
        super().__init__()
        width = config.width
        self.iqt, self.read_first = config.iqt, config.iqt and config.order == "paper"
        self.confer = Attention(width, config.heads, config.dropout)
        self.add_conferred = AddNorm(config)
        self.read, self.add_read = DeformableAttention(config), AddNorm(config)
        self.ffn = FeedForward(config)
        self.box_head = MLP(width, width, width, 4)
        self.score_head = nn.Linear(width, 1)

        # Training starts from small boxes that stay put, and from scores of 1 %.
        weight, bias = self.box_head.layers[-1].parameters()
        nn.init.zeros_(weight)
        nn.init.constant_(bias[2:], -2.0 if first else 0.0)
        nn.init.constant_(self.score_head.bias, math.log(0.01 / 0.99))

    def self_attention(self, queries: Tensor, positions: Tensor) -> Tensor:
        """Among the Q queries of a frame or, with IQT (§3.3), along the T frames of a query."""
        keys = queries + positions
        if not self.iqt:
            return self.confer(keys, keys, queries)
        keys, queries = keys.transpose(1, 2), queries.transpose(1, 2)  # B×Q×T×d
        return self.confer(keys, keys, queries).transpose(1, 2)

    def forward(
        self, queries: Tensor, positions: Tensor, reference: Tensor, cells: Tensor, pyramid: Pyramid
    ) -> Candidates:
        if not self.read_first:
            queries = self.add_conferred(queries, self.self_attention(queries, positions))
        queries = self.add_read(queries, self.read(queries + positions, reference, cells, pyramid))
        if self.read_first:  # Only in an ablation: IQT as its paper describes it.
            queries = self.add_conferred(queries, self.self_attention(queries, positions))
        queries = self.ffn(queries)
        boxes = refine_box(reference, self.box_head(queries).float())
        return Candidates(queries, self.score_head(queries).squeeze(-1).float(), boxes)


class Decoder(nn.Module):
    """Every query starts as the sentence; only its learned position sets it apart."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.query_positions = nn.Parameter(torch.randn(config.queries, config.width))
        self.first_reference = xavier_linear(config.width, 2)
        self.layers = nn.ModuleList(
            DecoderLayer(config, first=index == 0) for index in range(config.decoder_layers)
        )

    def forward(self, sentence: Tensor, cells: Tensor, pyramid: Pyramid) -> list[Candidates]:
        """Each layer's candidates, from B×d sentences and B×T×N×d encoded cells."""
        positions = self.query_positions
        queries = sentence[:, None, None].repeat(1, cells.shape[1], len(positions), 1)
        reference = self.first_reference(positions).float().sigmoid()
        outputs = []
        for layer in self.layers:
            outputs.append(layer(queries, positions, reference, cells, pyramid))
            queries, reference = outputs[-1].embeddings, outputs[-1].boxes.detach()
        return outputs

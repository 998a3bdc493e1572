"""The deformable encoder, and TCE-RVOS's frame token fusion (FTF)."""

from itertools import zip_longest

import torch
from torch import Tensor, nn

from rvos.config import Config
from rvos.model.clip import in_chunks
from rvos.model.deformable import DeformableAttention, Pyramid
from rvos.model.layers import AddNorm, Attention, FeedForward, xavier_linear


class EncoderLayer(nn.Module):
    """Every cell reads points around itself, in its own frame only."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention, self.add = DeformableAttention(config), AddNorm(config)
        self.ffn = FeedForward(config)

    def forward(self, cells: Tensor, positions: Tensor, pyramid: Pyramid) -> Tensor:
        def encode(x: Tensor) -> Tensor:
            return self.ffn(self.add(x, self.attention(x + positions, pyramid.centres, x, pyramid)))

        return in_chunks("encoder", encode, cells)


class FrameTokenFusion(nn.Module):
    """TCE-RVOS §3.2: frames talk through K tokens each, at a cost of (TK)² and not (TN)²."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        attention = config.width, config.heads, config.dropout
        self.reference = xavier_linear(config.width, 2)
        self.gather, self.add_gathered = DeformableAttention(config), AddNorm(config)
        self.exchange, self.add_exchanged = Attention(*attention), AddNorm(config)
        self.scatter, self.add_scattered = Attention(*attention), AddNorm(config)
        self.ffn = FeedForward(config)
        for weight in (self.scatter.output.weight, self.ffn.reduce.weight):
            nn.init.zeros_(weight)  # Added to a pre-trained encoder, it starts by adding nothing.

    def forward(
        self,
        cells: Tensor,
        positions: Tensor,
        tokens: Tensor,
        token_positions: Tensor,
        pyramid: Pyramid,
    ) -> tuple[Tensor, Tensor]:
        """Update the cells, B×T×N×d, and the tokens, B×T×K×d."""
        # 1. Each frame's tokens sum up that frame.
        reference = self.reference(tokens).float().sigmoid()
        summary = self.gather(tokens + token_positions, reference, cells, pyramid)
        tokens = self.add_gathered(tokens, summary)

        # 2. All T·K tokens of a clip attend to each other. Only here do frames meet.
        keys = (tokens + token_positions).flatten(1, 2)
        news = self.exchange(keys, keys, tokens.flatten(1, 2))
        tokens = self.add_exchanged(tokens, news.view(tokens.shape))

        # 3. Each frame's cells read that frame's tokens.
        def inform(x: Tensor, z: Tensor) -> Tensor:
            context = self.scatter(x + positions, z + token_positions, z)
            return self.ffn(self.add_scattered(x, context))

        return in_chunks("frame tokens", inform, cells, tokens), tokens


class Encoder(nn.Module):
    """B×T×N×d cells in and out. FTF precedes each ordinary layer, or in the paper follows it."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.fusions, self.order = nn.ModuleList(), config.order
        if config.frame_tokens:
            self.fusions.extend(FrameTokenFusion(config) for _ in self.layers)
            self.tokens = nn.Parameter(torch.randn(config.frame_tokens, config.width))
            self.token_positions = nn.Parameter(torch.randn(config.frame_tokens, config.width))

    def forward(self, cells: Tensor, positions: Tensor, pyramid: Pyramid) -> Tensor:
        if self.fusions:
            tokens = self.tokens.repeat(*cells.shape[:2], 1, 1)
        for layer, fusion in zip_longest(self.layers, self.fusions):
            if self.order == "paper":
                cells = layer(cells, positions, pyramid)
            if fusion:
                cells, tokens = fusion(cells, positions, tokens, self.token_positions, pyramid)
            if self.order == "released":
                cells = layer(cells, positions, pyramid)
        return cells

"""The query referrer: ReferFormer or, with FTF and IQT, TCE-RVOS."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rvos.config import Config
from rvos.model.clip import Clip, Frames, framewise, in_chunks, shrink_padding
from rvos.model.decoder import Candidates, Decoder
from rvos.model.deformable import Pyramid, split_levels
from rvos.model.encoder import Encoder
from rvos.model.fpn import FPN
from rvos.model.mask_head import MaskHead, draw, fold
from rvos.model.position import pixel_positions
from rvos.model.text import Text, TextEncoder, WordAttention, early_fusion


@dataclass(frozen=True)
class Visual:
    """All that the referrer can compute before it reads a sentence."""

    padding: Tensor  # B×H×W
    sizes: Tensor  # B×2, the unpadded width and height
    cells: Tensor  # B×T×N×d, the projected levels end to end
    positions: Tensor  # B×1×N×d, position code plus level embedding
    pyramid: Pyramid
    fine: Sequence[Tensor]  # B×T×C×h×w maps for outlines: the FPN's lateral at stride 4

    def select(self, clips: Tensor) -> "Visual":
        """Choose or repeat clips, as when several sentences of a batch share one."""
        pyramid = self.pyramid
        return Visual(
            self.padding[clips],
            self.sizes[clips],
            self.cells[clips],
            self.positions[clips],
            Pyramid(
                pyramid.shapes,
                pyramid.sizes,
                pyramid.padding[clips],
                pyramid.unpadded[clips],
                pyramid.centres[clips],
            ),
            [x[clips] for x in self.fine],
        )


@dataclass(frozen=True)
class Referral:
    """What the referrer makes of a sentence, short of drawing masks."""

    text: Text
    cells: Tensor  # B×T×N×d, after the encoder
    layers: list[Candidates]

    @property
    def query(self) -> Tensor:
        """Each clip's answer, B: the query with the highest mean score over its frames."""
        return self.layers[-1].score_logits.sigmoid().mean(1).argmax(-1)

    @property
    def score_logits(self) -> Tensor:
        """That query's score in each frame, B×T."""
        return self.layers[-1].select(self.query).score_logits.squeeze(2)

    @property
    def scored_frames(self) -> list[int]:
        return list(range(self.cells.shape[1]))


class QueryReferrer(nn.Module):
    """``encode`` once per clip, ``score`` once per sentence, ``masks`` for the frames wanted."""

    def __init__(self, config: Config, channels: Sequence[int]) -> None:
        super().__init__()
        width = config.width
        convolutions = [nn.Conv2d(c, width, 1) for c in channels[1:]]
        if config.levels == 4:
            convolutions.append(nn.Conv2d(channels[-1], width, 3, stride=2, padding=1))
        self.projections = nn.ModuleList(
            nn.Sequential(convolution, nn.GroupNorm(32, width)) for convolution in convolutions
        )
        self.level_embedding = nn.Parameter(torch.randn(config.levels, width))
        self.text_encoder = TextEncoder(config)
        self.fusion = WordAttention(width, config.heads)
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.add_mask_layers(config, channels)

    def add_mask_layers(self, config: Config, channels: Sequence[int]) -> None:
        self.fpn = FPN(config, channels[0])
        self.mask_head: Any = MaskHead(config)

    def fine_maps(self, maps: Sequence[Tensor]) -> Sequence[Tensor]:
        return [self.fpn.lateral(0, maps[0])]

    def encode(self, clip: Clip, maps: Sequence[Tensor]) -> Visual:
        """Project the backbone's maps and lay them end to end. Stride 64 is made from 32."""
        cells, paddings, positions = [], [], []
        for level, (projection, embedding) in enumerate(
            zip(self.projections, self.level_embedding, strict=True)
        ):
            x = framewise(projection, maps[min(level + 1, 3)])
            cells.append(x.flatten(-2).mT)
            paddings.append(shrink_padding(clip.padding, x.shape[-2:]))
            positions.append(
                pixel_positions(paddings[-1], len(embedding)).flatten(1, 2) + embedding
            )
        return Visual(
            clip.padding,
            clip.sizes,
            cells=torch.cat(cells, dim=2),
            positions=torch.cat(positions, dim=1)[:, None],
            pyramid=Pyramid.from_padding(paddings),
            fine=self.fine_maps(maps),
        )

    def fuse(self, visual: Visual, text: Text) -> Tensor:
        gate = partial(early_fusion, text=text, attention=self.fusion)
        return in_chunks("early fusion", gate, visual.cells)

    def score(self, visual: Visual, sentences: Sequence[str]) -> Referral:
        """Find and score each clip's candidates for that clip's sentence."""
        text = self.text_encoder(sentences)
        cells = self.encoder(self.fuse(visual, text), visual.positions, visual.pyramid)
        return Referral(text, cells, self.decoder(text.sentence, cells, visual.pyramid))

    def run_fpn(
        self, visual: Visual, referral: Referral, frames: Frames
    ) -> Iterator[tuple[slice, Tensor]]:
        encoded = split_levels(referral.cells, visual.pyramid.shapes)[:3]
        return self.fpn(visual.fine[0], encoded, visual.padding, referral.text, frames)

    def mask_features(self, visual: Visual, referral: Referral, frames: Frames) -> Tensor:
        """The FPN's output for some frames, B×frames×C×h×w at stride 4."""
        maps = [x for _, x in self.run_fpn(visual, referral, frames)]
        return framewise(self.fpn.mask_features, maps[0] if len(maps) == 1 else torch.cat(maps, 1))

    def masks(self, visual: Visual, referral: Referral, frames: Frames) -> Tensor:
        """Stride-4 logits, B×frames×h×w, of the last layer's chosen query alone."""
        chosen = referral.layers[-1].select(referral.query, frames)
        kernels, logits = self.mask_head.controller(chosen.embeddings), []
        for chunk, x in self.run_fpn(visual, referral, frames):
            features, folded = fold(self.fpn.mask_features, x, kernels[:, chunk])
            logits.append(draw(features, folded, chosen.boxes[:, chunk], visual.sizes))
        return torch.cat(logits, dim=1).squeeze(2)

    def candidates(self, visual: Visual, sentence: str) -> tuple[Tensor, Tensor]:
        """Every query's answer in a clip of one frame: Q×h×w mask logits and Q score logits."""
        referral = self.score(visual, [sentence])
        features, last = self.mask_features(visual, referral, [0]), referral.layers[-1]
        return self.mask_head(features, last, visual.sizes)[0, 0], last.score_logits[0, 0]

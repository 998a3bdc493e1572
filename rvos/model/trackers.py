"""What HTR's Table V sets against the hybrid memory: XMem's memories, and a separate tracker."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rvos.config import Config
from rvos.model.backbones import STRIDES, build_backbone, run_backbone
from rvos.model.clip import Clip, framewise
from rvos.model.learned_memory import LearnedMemory, conv3
from rvos.model.memory import MemoryFeatures, References


class SeparateTracker(LearnedMemory):
    """The second of two stages. Like STCN, it sees the frames through an encoder of its own."""

    def __init__(self, config: Config, channels: Sequence[int]) -> None:
        super().__init__(config, channels)
        self.backbone = build_backbone(config.backbone)

    def encode(self, clip: Clip, maps: Sequence[Tensor]) -> MemoryFeatures:
        return super().encode(clip, run_backbone(self.backbone, clip.pixels))


class SensoryMemory(nn.Module):
    """XMem's convolutional GRU: h ← f ⊙ h + (1 − f) ⊙ u ⊙ tanh(n), all gates read from [x, h]."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gates = conv3(inputs + width, 3 * width)

    def forward(self, state: Tensor, x: Tensor) -> Tensor:
        """The next B×1×c×h×w state, given what one frame showed."""
        keep, update, new = framewise(self.gates, torch.cat([x, state], dim=2)).chunk(3, dim=2)
        return keep.sigmoid() * state + (1 - keep.sigmoid()) * update.sigmoid() * new.tanh()


class XMemory(LearnedMemory):
    """X-HTR's memory. The local read serves as XMem's working memory.

    In place of the global tokens, which say what the object looks like, the decoder gets a
    sensory state, which says where the object was in the last few targets.
    """

    def __init__(self, config: Config, channels: Sequence[int]) -> None:
        super().__init__(config, channels, second_read=config.key_width)
        del self.joint_projection
        self.sensory = SensoryMemory(channels[self.level] + 1, config.key_width)

    def summarise(self, given: References, mask_features: Tensor, config: Config) -> Tensor:
        return torch.zeros_like(given.frames.key[:, :1])

    def associate(self, frame: MemoryFeatures, local: Tensor, summary: Tensor) -> Tensor:
        return summary

    def revise(self, summary: Tensor, frame: MemoryFeatures, logits: Tensor) -> Tensor:
        coverage = F.avg_pool2d(logits.sigmoid(), STRIDES[self.level])[:, :, None]
        return self.sensory(summary, torch.cat([frame.value, coverage], dim=2))

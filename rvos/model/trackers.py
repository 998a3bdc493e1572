"""What HTR's Table V sets against the hybrid memory: XMem's memories, and a separate tracker."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rvos.config import Config
from rvos.model.backbones import build_backbone, run_backbone
from rvos.model.clip import Clip, framewise
from rvos.model.learned_memory import LearnedMemory, conv3
from rvos.model.memory import MemoryFeatures, References, local_read, to_cells, to_maps
from rvos.progress import stage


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

    def propagate(
        self,
        features: MemoryFeatures,
        references: list[int],
        probability: Tensor,
        targets: list[int],
        config: Config,
        past: References | None = None,
    ) -> Tensor:
        working = References(features[:, references], probability)
        working = working if past is None else past + working
        keys = to_cells(working.frames.key)
        values = to_cells(self.encode_masks(working.frames, working.probability))
        state, outputs = torch.zeros_like(features.key[:, :1]), []
        for step in stage("memory", range(len(targets))):
            frame = features[:, targets[step] : targets[step] + 1]
            with torch.autocast(probability.device.type, enabled=False):
                read = local_read(to_cells(frame.key), keys, values, config.top_k)
            outputs.append(self.decode(frame, to_maps(read, frame.key), state))
            if step + 1 == len(targets):
                break
            mask = outputs[-1].sigmoid()
            coverage = F.avg_pool2d(mask, config.memory_cell)[:, :, None]
            state = self.sensory(state, torch.cat([frame.value, coverage], dim=2))
            if config.memory_stride and step % config.memory_stride == 0:
                keys = torch.cat([keys, to_cells(frame.key)], dim=1)
                values = torch.cat([values, to_cells(self.encode_masks(frame, mask))], dim=1)
        return torch.cat(outputs, dim=1)

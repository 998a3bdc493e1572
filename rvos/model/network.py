"""A whole model: a backbone, a referrer and, for HTR, a memory."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rvos.config import Config
from rvos.model.agreement import agreeing
from rvos.model.backbones import build_backbone, run_backbone
from rvos.model.carry import Past, remember, vet
from rvos.model.clip import Clip, resize
from rvos.model.learned_memory import LearnedMemory
from rvos.model.memory import HybridMemory, MemoryFeatures, choose_references
from rvos.model.open_decoder import TrainedMemory
from rvos.model.open_memory import Dino, UntrainedMemory
from rvos.model.open_referrer import DetectorReferrer
from rvos.model.referrer import QueryReferrer
from rvos.model.spectral import SpectralReferrer
from rvos.model.trackers import SeparateTracker, XMemory


@dataclass(frozen=True)
class Features:
    """The visual work on a clip, which all its sentences share."""

    clip: Clip
    visual: Any  # whatever the referrer's ``encode`` returns
    memory: MemoryFeatures | None


@dataclass(frozen=True)
class Track:
    """One sentence's object through one clip."""

    logits: Tensor  # T×h×w, to be resized to the video's size
    scores: Tensor  # T
    references: list[int]
    past: Past | None = None  # what the next clip of the video needs


class Network(nn.Module):
    """ReferFormer, SgMg, TCE-RVOS, HTR or any mixture, as the config says."""

    backbone: nn.Module
    referrer: Any  # QueryReferrer or DetectorReferrer: encode, score, masks and candidates
    memory: HybridMemory | None

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        if config.referrer == "detector":
            self.backbone, self.referrer = Dino(config), DetectorReferrer(config)
            self.memory = (TrainedMemory if config.trained_memory else UntrainedMemory)(config)
        else:
            self.backbone = build_backbone(config.backbone)
            channels = self.backbone.channels
            kind = SpectralReferrer if config.referrer == "spectral" else QueryReferrer
            self.referrer = kind(config, channels)
            tracker = SeparateTracker if config.two_stage else LearnedMemory
            memory = {"none": None, "xmem": XMemory}.get(config.memory, tracker)
            self.memory = memory(config, channels) if memory else None

    @property
    def ours(self) -> nn.Module:
        """What is trained and stored. The rest of ``htr-open`` comes from the hub as it is."""
        return self.memory if self.memory and self.config.referrer == "detector" else self

    def encode(self, clip: Clip, frames: slice = slice(None), memory: bool = True) -> Features:
        """The backbone sees the whole clip, and everything after it sees only ``frames``."""
        needed = memory or self.config.follow or self.config.referrer != "detector"
        maps = [x[:, frames] for x in run_backbone(self.backbone, clip.pixels)] if needed else []
        clip = Clip(clip.pixels[:, frames], clip.padding, clip.sizes)
        stored = self.memory.encode(clip, maps) if memory and self.memory else None
        return Features(clip, self.referrer.encode(clip, maps), stored)

    def track(
        self, features: Features, sentence: str, config: Config, past: Past | None = None
    ) -> Track:
        """Score the frames of one clip, draw the references, and propagate them to the rest."""
        clip, visual, stored = features.clip, features.visual, features.memory
        referral = self.referrer.score(visual, [sentence])
        scores, scored = referral.score_logits[0], referral.scored_frames
        best = choose_references(scores[scored], config.ratio, config.rounding)
        references, frames = [scored[index] for index in best], list(range(len(scores)))
        scores = scores.sigmoid()
        if config.memory == "none" or not (references or past):
            logits = self.referrer.masks(visual, referral, frames)
            references = [] if config.memory == "none" or not scored else frames
            return Track(unpad(logits[0], clip, config), scores, references)

        assert self.memory is not None and stored is not None
        logits = torch.empty_like(clip.pixels[:, :, 0])
        if references:
            masks = self.referrer.masks(visual, referral, references)
            logits[:, references] = resize(masks, logits.shape[-2:])
        if references and config.agreement:  # Only in htr-open; see rvos.model.agreement.
            references = agreeing(stored, references, masks[0], scores, config.agreement)
        if references and past:  # Only in a long video; see rvos.model.carry.
            references, past = vet(self.memory, stored, references, logits, scores, past, config)
        if targets := sorted(set(frames) - set(references)):
            given, earlier = logits[:, references].sigmoid(), past.references if past else None
            logits[:, targets] = self.memory.propagate(
                stored, references, given, targets, config, earlier
            )
        past = remember(stored, references, logits, scores, past, config.carry)
        return Track(unpad(logits[0], clip, config), scores, references, past)


def unpad(logits: Tensor, clip: Clip, config: Config) -> Tensor:
    """Crop the padding off N×h×w logits of any stride, at the resolution of the clip."""
    if config.pad_to == 1:  # ReferFormer goes from stride 4 straight to the video's size.
        return logits
    return clip.unpad(resize(logits, clip.pixels.shape[-2:]))

"""The referrer of ``htr-open``: a text-grounded detector scores, and a mask model draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import box_convert
from torchvision.transforms.v2.functional import normalize
from transformers import AutoModelForZeroShotObjectDetection, AutoTokenizer, Sam2Model
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from rvos.config import Config
from rvos.errors import RvosError
from rvos.model.clip import Clip, full_precision, resize
from rvos.model.hub import pretrained
from rvos.model.open_language import describe
from rvos.model.open_motion import Cells
from rvos.model.open_tracks import follow
from rvos.progress import stage

FEWEST_SCORED = 5  # frames of a clip that the detector sees, if it has so many
NO_MATCH = -4.0  # a sentence whose best box in a clip has a lower logit matches nothing
OUT_OF_SIGHT = 2.0  # a frame this many logits under the best one cannot be a reference
EMPTY = -20.0  # the logit of a mask, and of a score, where there is nothing to draw


@dataclass(frozen=True)
class Detections:
    """The detector's view of a clip, before any sentence. It sees K of the frames."""

    clip: Clip
    frames: list[int]
    embeddings: Tensor  # K×N×d, one for each proposed box
    boxes: Tensor  # K×N×4 corners, as fractions of the frame
    cells: Cells
    drawable: dict[int, list[Tensor]] = field(default_factory=dict)  # the mask model's features


@dataclass(frozen=True)
class BoxReferral:
    """A sentence's box and score in every frame, interpolated between the scored frames."""

    score_logits: Tensor  # 1×T
    boxes: Tensor  # T×4
    scored_frames: list[int]  # those where the object was seen; none if nothing matches


class DetectorReferrer(nn.Module):
    """Both models are heavy, so each sees few frames, and sees each of them once."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.stride = config.detector_stride
        self.tokenizer = pretrained(AutoTokenizer, config.detector)
        self.detector = pretrained(AutoModelForZeroShotObjectDetection, config.detector)
        if self.detector.config.model_type not in ("owlvit", "owlv2"):
            raise RvosError(f"{config.detector} is not OWL-ViT or OWLv2; set another detector")
        self.mask_model = pretrained(Sam2Model, config.mask_model)
        self.mask_side = self.mask_model.config.prompt_encoder_config.image_size

    def encode(self, clip: Clip, maps: Sequence[Tensor]) -> Detections:
        length = clip.pixels.shape[1]
        count = min(length, max(FEWEST_SCORED, math.ceil(length / self.stride)))
        frames = np.linspace(0, length - 1, count).round().astype(int).tolist()
        found = [self.detect(clip.unpad(clip.colours([t])[0])) for t in stage("detector", frames)]
        embeddings, boxes = map(torch.cat, zip(*found, strict=True))
        width, height = clip.sizes[0].tolist()
        extent = clip.pixels.shape[-1] / width, clip.pixels.shape[-2] / height
        with full_precision(boxes):
            cells = Cells.from_maps(maps[-1][0, frames], extent)
        return Detections(clip, frames, embeddings, boxes, cells)

    def detect(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """1×N×d embeddings and 1×N×4 corners, from 1×3×H×W colours.

        OWL-ViT stretches a frame to a square, and OWLv2 pads it to one.
        """
        side, (height, width) = self.detector.config.vision_config.image_size, image.shape[-2:]
        if self.detector.config.model_type == "owlv2":
            image = F.pad(image, (0, max(0, height - width), 0, max(0, width - height)))
        scale = image.new_tensor([image.shape[-1] / width, image.shape[-2] / height]).repeat(2)
        square = resize(image, (side, side), "bicubic")
        grid = self.detector.image_embedder(normalize(square, OPENAI_CLIP_MEAN, OPENAI_CLIP_STD))[0]
        embeddings = grid.flatten(1, 2)
        boxes = self.detector.box_predictor(embeddings, grid).float()
        return embeddings, (scale * box_convert(boxes, "cxcywh", "xyxy")).clamp(0, 1)

    def match(self, detections: Detections, phrase: str) -> Tensor:
        """K×N logits. The detector reads only 16 tokens, so a long phrase goes in pieces."""
        pieces = self.tokenizer(
            phrase,
            max_length=self.detector.config.text_config.max_position_embeddings,
            truncation=True,
            padding=True,
            return_overflowing_tokens=True,
            return_tensors="pt",
        ).to(detections.boxes.device)
        text = self.detector.base_model.get_text_features(pieces.input_ids, pieces.attention_mask)
        logits = self.detector.class_predictor(detections.embeddings, text.pooler_output[None])[0]
        words = pieces.attention_mask.sum(1) - 2
        return (logits.float() * words).sum(-1) / words.sum().clamp(min=1)

    def score(self, detections: Detections, sentences: Sequence[str]) -> BoxReferral:
        """Follow one box through the scored frames, and keep those that show the object."""
        (sentence,) = sentences
        parts = describe(sentence)
        phrases = {parts.text, parts.subject, *parts.touching, *parts.lacking}
        matches = {phrase: self.match(detections, phrase) for phrase in phrases}
        with full_precision(detections.boxes):
            logits, boxes = follow(parts, matches, detections.boxes, detections.cells)
        seen = np.array(detections.frames)[(logits > logits.max() - OUT_OF_SIGHT).cpu().numpy()]
        if (matches[parts.text] + matches[parts.subject]).max() / 2 < NO_MATCH:
            logits, seen = torch.full_like(logits, EMPTY), seen[:0]

        chosen = torch.cat([logits[:, None], boxes], dim=1).T.cpu()
        times = np.arange(detections.clip.pixels.shape[1])
        filled = logits.new_tensor(
            np.array([np.interp(times, detections.frames, x) for x in chosen])
        )
        return BoxReferral(filled[:1], filled[1:].T, seen.tolist())

    def embed(self, image: Tensor) -> list[Tensor]:
        """The mask model's features of 1×3×H×W normalised pixels."""
        return self.mask_model.get_image_embeddings(resize(image, (self.mask_side, self.mask_side)))

    def draw(self, features: list[Tensor], prompt: Tensor) -> Tensor:
        """1×1×h×w logits for a box's 4 corners or a click's x and y, as fractions of the frame."""
        prompt = self.mask_side * prompt.view(1, 1, -1)
        click = prompt.shape[-1] == 2
        given = {"input_points": prompt[None]} if click else {"input_boxes": prompt}
        output = self.mask_model(image_embeddings=features, multimask_output=click, **given)
        logits = output.pred_masks[
            0
        ].float()  # A click may mean a part or the whole: take the whole.
        return logits[:, (logits > 0).sum((0, 2, 3)).argmax(keepdim=True)]

    def masks(self, detections: Detections, referral: BoxReferral, frames: list[int]) -> Tensor:
        """Logits, 1×frames×H×W on the padded clip, of the object in each frame's box."""
        clip = detections.clip
        if not referral.scored_frames:
            return clip.pixels.new_full((1, len(frames), *clip.pixels.shape[-2:]), EMPTY)
        drawn = []
        for t in stage("mask model", frames):
            image = clip.unpad(clip.pixels[:, t])
            if t not in detections.drawable:
                detections.drawable[t] = self.embed(image)
            drawn.append(
                resize(self.draw(detections.drawable[t], referral.boxes[t]), image.shape[-2:])
            )
        logits = torch.cat(drawn, dim=1)
        below, right = (clip.pixels.shape[axis] - logits.shape[axis] for axis in (-2, -1))
        return F.pad(logits, (0, right, 0, below), mode="replicate")

    def candidates(self, detections: Detections, sentence: str) -> tuple[Tensor, Tensor]:
        """The one answer in a clip of one frame: 1×H×W mask logits and its score logit."""
        referral = self.score(detections, [sentence])
        return self.masks(detections, referral, [0])[0], referral.score_logits[0]

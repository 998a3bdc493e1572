"""The referrer of ``htr-open``: a text-grounded detector scores, and a mask model draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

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
from rvos.model.open_language import contradict, describe
from rvos.model.open_motion import Cells
from rvos.model.open_rivals import keep_apart
from rvos.model.open_tracks import BoxTrack, follow
from rvos.progress import stage

FEWEST_SCORED = 5  # frames of a clip that the detector sees, if it has so many
NO_MATCH = -4.0  # a sentence whose best box in a clip has a lower logit matches nothing
OUT_OF_SIGHT = 2.0  # a frame this many logits under the best one cannot be a reference
SAME_KIND = 0.2  # two subjects whose embeddings have a lower cosine are different things
EMPTY = -20.0  # the logit of a mask, and of a score, where there is nothing to draw


@dataclass(frozen=True)
class Detections:
    """The detector's view of a clip, before any sentence. It sees K of the frames."""

    clip: Clip
    frames: list[int]
    embeddings: Tensor  # K×N×d, one for each proposed box
    boxes: Tensor  # K×N×4 corners, as fractions of the frame
    cells: Cells | None  # if the boxes are to be followed
    drawable: dict[int, list[Tensor]] = field(default_factory=dict)  # the mask model's features
    followed: dict[str, BoxTrack] = field(default_factory=dict)  # by sentence

    def fill(self, logits: Tensor, boxes: Tensor, seen: list[int]) -> "BoxReferral":
        """From the K logits and K×4 corners of the scored frames to those of all T."""
        chosen = torch.cat([logits[:, None], boxes], dim=1).T.cpu()
        times = np.arange(self.clip.pixels.shape[1])
        filled = logits.new_tensor(np.array([np.interp(times, self.frames, x) for x in chosen]))
        return BoxReferral(filled[:1], filled[1:].T, seen)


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
        self.stride, self.follows = config.detector_stride, config.follow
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
            cells = Cells.from_maps(maps[-1][0, frames], extent) if self.follows else None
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

    def read(self, phrase: str) -> tuple[Tensor, Tensor]:
        """The detector reads only 16 tokens: P×d embeddings of a phrase's pieces, and P shares."""
        pieces = self.tokenizer(
            phrase,
            max_length=self.detector.config.text_config.max_position_embeddings,
            truncation=True,
            padding=True,
            return_overflowing_tokens=True,
            return_tensors="pt",
        ).to(self.detector.device)
        text = self.detector.base_model.get_text_features(pieces.input_ids, pieces.attention_mask)
        words = pieces.attention_mask.sum(1) - 2
        return text.pooler_output, words / words.sum().clamp(min=1)

    def match(self, detections: Detections, pieces: Tensor, shares: Tensor) -> Tensor:
        """K×N logits for a phrase that was read."""
        logits = self.detector.class_predictor(detections.embeddings, pieces[None])[0]
        return (logits.float() * shares).sum(-1)

    def score(self, detections: Detections, sentences: Sequence[str]) -> BoxReferral:
        """One sentence's box in every frame, and the scored frames that show its object."""
        (sentence,) = sentences
        if detections.cells is None:  # Each frame's best box for the whole sentence.
            logits, index = self.match(detections, *self.read(sentence)).max(1)
            boxes = detections.boxes[range(len(index)), index]
            return detections.fill(logits, boxes, detections.frames)
        if sentence not in detections.followed:
            self.follow_together(detections, [sentence])
        track = detections.followed[sentence]
        seen = (track.logits > max(EMPTY, track.logits.max().item() - OUT_OF_SIGHT)).tolist()
        return detections.fill(track.logits, track.boxes, [*compress(detections.frames, seen)])

    def follow_together(self, detections: Detections, sentences: Sequence[str]) -> None:
        """Give each sentence a track, and those that describe different objects different ones."""
        if detections.cells is None:
            return
        parts = {sentence: describe(sentence) for sentence in sorted(sentences)}
        phrases = {x for p in parts.values() for x in (p.text, p.subject, *p.touching, *p.lacking)}
        texts = {phrase: self.read(phrase) for phrase in phrases}
        logits = {phrase: self.match(detections, *text) for phrase, text in texts.items()}
        for sentence, p in [*parts.items()]:
            if (logits[p.text] + logits[p.subject]).max() / 2 < NO_MATCH:
                nowhere = torch.full_like(logits[p.text][:, 0], EMPTY)
                detections.followed[sentence] = BoxTrack(nowhere, detections.boxes[:, 0], EMPTY)
                del parts[sentence]
        found = list(parts.values())

        def differ(first: int, second: int) -> bool:
            a, b = (texts[found[index].subject][0][0].float() for index in (first, second))
            unlike = F.cosine_similarity(a, b, dim=0).item() < SAME_KIND
            return unlike or contradict(found[first], found[second])

        followers = [partial(follow, p, logits, detections.boxes, detections.cells) for p in found]
        with full_precision(detections.boxes):
            detections.followed.update(zip(parts, keep_apart(followers, differ), strict=True))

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
        return F.pad(logits, (0, right, 0, below), value=EMPTY)

    def candidates(self, detections: Detections, sentence: str) -> tuple[Tensor, Tensor]:
        """The one answer in a clip of one frame: 1×H×W mask logits and its score logit."""
        referral = self.score(detections, [sentence])
        return self.masks(detections, referral, [0])[0], referral.score_logits[0]

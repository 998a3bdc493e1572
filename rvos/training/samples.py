"""Drawing training clips, and padding them into batches."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from rvos.data import AnnotatedVideo, Expression, open_dataset
from rvos.errors import RvosError
from rvos.model.parts.batch import ClipBatch
from rvos.runtime.sentences import clean_sentence
from rvos.training.augment import Sample, augment
from rvos.training.recipe import Recipe

NEAR = 3  # frames
Anchor = tuple[AnnotatedVideo, Expression, int]  # the frame that a clip is built round


def choose_frames(
    anchor: int, allowed: Sequence[int], count: int, random: np.random.Generator, near: bool = True
) -> list[int]:
    """ReferFormer's clip: an anchor, a near frame on each side, and the rest from anywhere."""
    place = list(allowed).index(anchor)
    steps = random.permutation([-random.integers(1, NEAR + 1), random.integers(1, NEAR + 1)])
    beside = [place + step for step in steps if near and 0 <= place + step < len(allowed)]
    places = list(dict.fromkeys([place, *beside, *random.permutation(len(allowed))]))
    return sorted(allowed[i] for i in np.resize(places, count))  # A short video repeats frames.


def open_videos(recipe: Recipe) -> Sequence[AnnotatedVideo]:
    """The videos of the recipe's data sets, end to end."""
    try:
        parts = [open_dataset(name, recipe.root or None, recipe.split) for name in recipe.datasets]
    except RvosError as error:  # Its remedy names options that are settings here.
        raise RvosError(re.sub(r"--(root|split)\b", r"\1=", str(error))) from error
    return parts[0] if len(parts) == 1 else [video for part in parts for video in part]


def list_anchors(videos: Sequence[AnnotatedVideo], recipe: Recipe) -> list[Anchor]:
    """The authors' epoch: for each expression, one anchor in every clip's length of frames.

    So a video weighs as its expressions times its length. In A2D-Sentences every labelled
    frame is an anchor.
    """
    stride = 1 if recipe.one_labelled_frame else recipe.frames
    return [
        (video, expression, frame)
        for video in videos
        for expression in video.expressions
        for frame in video.annotated(expression)[::stride]
    ]


@lru_cache(maxsize=1)
def epoch_order(seed: int, epoch: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, length]).permutation(length)


class Samples(Dataset[Sample]):
    """An endless list of samples. Sample i depends on the seed and on i alone.

    So a resumed run, or one on more processes, sees just what an unbroken one would see.
    Sampling by videos draws each with equal chance; by anchors, each comes once in an epoch.
    """

    def __init__(self, videos: Sequence[AnnotatedVideo], recipe: Recipe) -> None:
        self.videos, self.recipe = videos, recipe
        self.anchors = list_anchors(videos, recipe) if recipe.sampling == "anchors" else []
        self.epoch_length = len(self.anchors or videos)
        self.first_count = 0
        if recipe.first_split:
            count = recipe.steps * recipe.batch or recipe.epochs * self.epoch_length
            self.first_count = round(recipe.first_share * count)
            easier = recipe.replace(split=recipe.first_split, first_split="")
            self.first = Samples(open_videos(easier), easier)

    def __getitem__(self, index: int) -> Sample:
        if index < self.first_count:
            return self.first[index]
        random = np.random.default_rng([self.recipe.seed, index])
        for attempt in range(1000):
            if self.anchors and attempt == 0:
                epoch, place = divmod(index, self.epoch_length)
                choice = epoch_order(self.recipe.seed, epoch, self.epoch_length)[place]
            else:
                choice = random.integers(self.epoch_length)
            if sample := self.draw(int(choice), random):
                return augment(sample, self.recipe, random)
        raise RvosError(f"1,000 clips of {self.recipe.dataset} show no object; check its masks")

    def __getitems__(self, indices: Sequence[int]) -> list[Sample] | list[RvosError]:
        """What a DataLoader calls. It would bury an error that a worker raised in a traceback."""
        try:
            return [self[index] for index in indices]
        except RvosError as error:
            return [error]

    def draw(self, choice: int, random: np.random.Generator) -> Sample | None:
        """A clip at one anchor or in one video, as the recipe samples."""
        if self.anchors:
            video, lead, anchor = self.anchors[choice]
            others = [e for e in shuffled(video.expressions, random) if e is not lead]
        else:
            video = self.videos[choice]
            lead, *others = shuffled(video.expressions, random)
            holds = video.holds(lead)
            allowed = video.annotated(lead) if holds is None else np.flatnonzero(holds)
            if len(allowed) == 0:
                return None
            anchor = int(random.choice(allowed))
        return self.clip(video, [lead, *others], anchor, random)

    def clip(
        self,
        video: AnnotatedVideo,
        expressions: list[Expression],
        anchor: int,
        random: np.random.Generator,
    ) -> Sample | None:
        """Frames round an anchor, with the sentences that hold in them, or None if none."""
        sparse = self.recipe.one_labelled_frame
        allowed = range(len(video.frame_names)) if sparse else video.annotated(expressions[0])
        frames = choose_frames(anchor, allowed, self.recipe.frames, random, self.recipe.near_frames)
        labelled = [anchor] if sparse else frames

        def applies(expression: Expression) -> bool:
            holds = video.holds(expression)
            annotated = set(labelled) <= set(video.annotated(expression))
            return annotated and (holds is None or bool(holds[labelled].any()))

        expressions = list(filter(applies, expressions))[: self.recipe.sentences]
        if not expressions:
            return None
        masks = np.stack([video.masks(expression, labelled) for expression in expressions])
        shown = masks.any((1, 2, 3))
        if not shown.any():
            return None
        return Sample(
            name=f"{video.name} (frames {frames})",
            frames=torch.from_numpy(video.frames(frames)),
            sentences=[clean_sentence(expressions[i].text) for i in np.flatnonzero(shown)],
            masks=torch.from_numpy(masks[shown]),
            labelled=frames.index(anchor) if sparse else None,
        )


def shuffled(expressions: Sequence[Expression], random: np.random.Generator) -> list[Expression]:
    return [expressions[i] for i in random.permutation(len(expressions))]


@dataclass(frozen=True)
class Targets:
    """The truth for B sentences."""

    masks: Tensor  # B×T×H×W bool, padded like the clips
    boxes: Tensor  # B×T×4: centre, width and height in fractions of the unpadded frame, or zeros
    visible: Tensor  # B×T bool


@dataclass(frozen=True)
class Batch:
    """Some clips, and B sentences about them."""

    clips: ClipBatch
    clip_of: Tensor  # B, the clip of each sentence
    sentences: list[str]
    targets: Targets
    names: list[str]  # B, for messages
    labelled: list[int]  # each clip's one labelled frame; empty if all frames are labelled


def mask_boxes(masks: Tensor) -> Tensor:
    """The tight box of each of …×H×W masks, as centre and size in fractions of the frame."""
    edges = []
    for hits in (masks.any(-2).byte(), masks.any(-1).byte()):
        length = hits.shape[-1]
        edges.append(torch.stack([hits.argmax(-1), length - hits.flip(-1).argmax(-1)]) / length)
    start, end = torch.stack(edges, dim=-1)
    return torch.cat([(start + end) / 2, end - start], dim=-1) * masks.any((-2, -1))[..., None]


def collate(samples: Sequence[Sample], device: torch.device) -> Batch:
    clips = ClipBatch.from_frames([sample.frames.to(device) for sample in samples], pad_to=32)
    height, width = clips.pixels.shape[-2:]
    masks = [sample.masks.to(device) for sample in samples]
    padded = torch.cat([F.pad(m, (0, width - m.shape[-1], 0, height - m.shape[-2])) for m in masks])
    pairs = [(i, sentence) for i, sample in enumerate(samples) for sentence in sample.sentences]
    return Batch(
        clips,
        clip_of=torch.tensor([i for i, _ in pairs], device=device),
        sentences=[sentence for _, sentence in pairs],
        targets=Targets(padded, torch.cat([*map(mask_boxes, masks)]), padded.any((-2, -1))),
        names=[f"{samples[i].name}, {sentence!r}" for i, sentence in pairs],
        labelled=[sample.labelled for sample in samples if sample.labelled is not None],
    )

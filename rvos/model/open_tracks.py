"""Which of the detector's boxes a description means, judged over all the frames that it saw.

Each kind of evidence adds to a box's logit, and the track with the greatest sum wins.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rvos.model.open_language import Description
from rvos.model.open_motion import Cells

BOXES = 10  # kept in each frame, for each phrase
NOISE = -5.0  # a logit that is no evidence of an object
SAME_BOX = 0.7  # two boxes with a greater IoU hold the same object

# What each kind of evidence is worth, in logits.
OTHER_NOUN = 0.5  # against a box, for each logit by which another noun fits it better
CONTACT = 0.3  # for each logit above noise of a thing that the box should touch, or should not
SIZE = 0.3  # for each unit of log area: people describe what is prominent
MOTION = {"action": 3.0, "unsaid": 1.0, "rest": -1.0}  # for a box that moves all over
PLACE = 4.0  # against a box, if all its rivals fit a word of position better
TAKEN = 10.0  # against a box that mostly overlaps the object of another sentence
OVERLAP, LIKENESS = 0.5, 2.0  # for the IoU and the cosine of consecutive boxes
AGREEMENT = 5.0  # for a frame's cosine with the track's usual look


@dataclass(frozen=True)
class BoxTrack:
    """One box in each of the K scored frames."""

    logits: Tensor  # K
    boxes: Tensor  # K×4 corners
    worth: float  # of a box, on average


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1).clamp(min=1e-5)


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """K×A×4 and K×B×4 corners to two K×A×B intersections: over the union, and over the smaller."""
    a, b = first[:, :, None], second[:, None]
    sides = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    shared = sides.clamp(min=0).prod(-1)
    return shared / (area(a) + area(b) - shared), shared / torch.minimum(area(a), area(b))


def best_boxes(logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The best of K×N logits in each frame, with their corners and their indices."""
    logits, index = logits.topk(min(BOXES, logits.shape[1]))
    return logits, boxes.take_along_dim(index[..., None], dim=1), index


def contact(candidates: Tensor, logits: Tensor, boxes: Tensor) -> Tensor:
    """K×B: how surely each candidate touches another box, of the thing that has these logits."""
    logits, boxes, _ = best_boxes(logits, boxes)
    iou, covered = overlaps(candidates, boxes)
    return (covered * (iou < SAME_BOX) * (logits - NOISE).relu()[:, None]).amax(-1)


def outranked(place: str, worth: Tensor, boxes: Tensor, drift: Tensor) -> Tensor:
    """K×B: the share of a frame's belief that lies on boxes which fit the place better.

    "On the left" thus means left of the other likely boxes, wherever they all are.
    """
    x, y = ((boxes[..., :2] + boxes[..., 2:]) / 2).unbind(-1)
    foot, size = boxes[..., 3], area(boxes)
    fit = {
        **{"left": -x, "right": x, "top": -y, "bottom": y, "middle": -(x - 0.5).abs()},
        **{"front": foot, "back": -foot, "large": size, "small": -size},
        **{"leftwards": -drift, "rightwards": drift},
    }[place]
    return (worth.softmax(-1)[:, None] * (fit[:, None] > fit[..., None])).sum(-1)


def best_path(worth: Tensor, links: Tensor) -> Tensor:
    """One of B boxes in each of K frames, by the Viterbi algorithm.

    The path has the greatest sum of K×B worths and of (K − 1)×B×B links between its choices.
    """
    total, sources = worth[0], []
    for here, link in zip(worth[1:], links, strict=True):
        total, source = (total[:, None] + link).max(0)
        total = total + here
        sources.append(source)
    path = [total.argmax()]
    for source in reversed(sources):
        path.append(source[path[-1]])
    return torch.stack(path[::-1])


def follow(
    description: Description,
    logits: Mapping[str, Tensor],
    boxes: Tensor,
    cells: Cells,
    taken: Sequence[Tensor] = (),
) -> BoxTrack:
    """The described object, from each phrase's logits for K×N boxes. It is on no ``taken`` track.

    A box must fit both the subject and the whole text, whose attributes may decide. A frame's
    logit is the detector's, lowered where the box looks unlike the rest of the track.
    """
    subject = logits[description.subject]
    fit = (logits[description.text] + subject) / 2
    worth = fit
    if description.touching:
        others = torch.stack([logits[phrase] for phrase in description.touching])
        worth = fit - OTHER_NOUN * (others.amax(0) - subject).relu()
    worth, candidates, index = best_boxes(worth, boxes)

    looks, moving, drift = cells.pool(candidates)
    worth = worth + SIZE * area(candidates).log() + MOTION[description.motion] * moving
    for sign, phrases in (1, description.touching), (-1, description.lacking):
        for phrase in phrases:
            worth += sign * CONTACT / len(phrases) * contact(candidates, logits[phrase], boxes)
    worth -= PLACE * sum(outranked(p, worth, candidates, drift) for p in description.places)
    for track in taken:
        worth -= TAKEN * (overlaps(candidates, track[:, None])[0][..., 0] > 0.5)

    iou, _ = overlaps(candidates[:-1], candidates[1:])
    links = OVERLAP * iou + LIKENESS * looks[:-1] @ looks[1:].mT
    path = range(len(boxes)), best_path(worth, links)
    fit, looks = fit.gather(1, index)[path], looks[path]
    usual = F.normalize(fit.softmax(0) @ looks, dim=0)
    agreement = looks @ usual
    fit = fit + AGREEMENT * (agreement - agreement[fit.argmax()]).clamp(max=0)
    return BoxTrack(fit, candidates[path], float(worth[path].mean()))

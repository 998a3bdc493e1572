"""Matching, the referring losses (HTR's Eq. 11) and the propagation loss.

Every loss is given for each of the B clips with its sentence, so that a fault can be traced.
"""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from rvos.fast.training.losses import fused_focal_and_dice
from rvos.model.parts.batch import resize
from rvos.model.referformer import Candidates
from rvos.training.recipe import Recipe
from rvos.training.samples import Targets


def focal(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy scaled by α(1 − p)², so that the many easy cases count for little."""
    return sigmoid_focal_loss(logits, truth.to(logits.dtype).expand_as(logits), 0.25, 2)


def dice(probability: Tensor, truth: Tensor, axes: tuple[int, ...]) -> Tensor:
    """(2Σpy + 1) / (Σp + Σy + 1), a soft overlap from 0 to 1."""
    return (2 * (probability * truth).sum(axes) + 1) / (probability.sum(axes) + truth.sum(axes) + 1)


def giou(a: Tensor, b: Tensor, epsilon: float = 1e-6) -> Tensor:
    """Generalised IoU of …×4 boxes: IoU, less the share of their hull that neither covers."""
    a_start, b_start = (box[..., :2] - box[..., 2:] / 2 for box in (a, b))
    a_end, b_end = (box[..., :2] + box[..., 2:] / 2 for box in (a, b))
    overlap = (a_end.minimum(b_end) - a_start.maximum(b_start)).clamp(min=0).prod(-1)
    union = a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - overlap
    hull = (a_end.maximum(b_end) - a_start.minimum(b_start)).prod(-1)
    return (overlap + epsilon) / (union + epsilon) - (hull - union + epsilon) / (hull + epsilon)


def box_terms(boxes: Tensor, targets: Targets, recipe: Recipe) -> tuple[Tensor, Tensor, Tensor]:
    """L1 and GIoU of B×T×Q×4 boxes, summed over the frames that count, and how many count."""
    truth = targets.boxes[:, :, None]
    counted = (targets.visible | recipe.absent_boxes)[..., None]
    l1, overlap = (boxes - truth).abs().sum(-1), giou(boxes, truth)
    return (l1 * counted).sum(1), (overlap * counted).sum(1), counted.sum(1)


def focal_and_dice(logits: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Against B×T×1×H×W truth. On a CPU, ``fused_focal_and_dice`` does this in fewer passes."""
    if logits.shape[-2:] != truth.shape[-2:]:
        logits = resize(logits, truth.shape[-2:])
    return focal(logits, truth).mean((1, 3, 4)), dice(logits.sigmoid(), truth, (1, 3, 4))


def mask_terms(logits: Tensor, targets: Targets, stride: int) -> tuple[Tensor, Tensor]:
    """Mean focal loss and Dice over the whole clip, B×Q, of B×T×Q×h×w logits at a stride."""
    truth = targets.masks[:, :, None, stride // 2 :: stride, stride // 2 :: stride].bool()
    return (fused_focal_and_dice if logits.device.type == "cpu" else focal_and_dice)(logits, truth)


def matching_cost(
    candidates: Candidates, mask_logits: Tensor, targets: Targets, recipe: Recipe
) -> Tensor:
    """B×Q. With one target a clip, Hungarian matching is just the argmin of this."""
    visible = targets.visible[..., None]
    scores, yes = candidates.score_logits, torch.ones_like(visible)
    score = ((focal(scores, yes) - focal(scores, ~yes)) * visible).sum(1) / visible.sum(1).clamp(1)
    l1, overlap, frames = box_terms(candidates.boxes, targets, recipe)
    stride = targets.masks.shape[-1] // mask_logits.shape[-1]
    mask_focal, mask_dice = mask_terms(mask_logits, targets, stride)
    return (
        recipe.score_weight * score
        + (recipe.l1_weight * l1 - recipe.giou_weight * overlap) / frames.clamp(1)
        + recipe.focal_weight * mask_focal
        - recipe.dice_weight * mask_dice
    )


def on_the_object(mask_logits: Tensor, targets: Targets) -> Tensor:
    """B×T: whether each of B×T×1×h×w masks has an IoU above ½ with its frame's truth."""
    masks = resize(mask_logits.detach(), targets.masks.shape[-2:]).squeeze(2) > 0
    return 2 * (masks & targets.masks).sum((2, 3)) > (masks | targets.masks).sum((2, 3))


def referring_losses(
    candidates: Candidates, matched: Tensor, mask_logits: Tensor, targets: Targets, recipe: Recipe
) -> dict[str, Tensor]:
    """One layer's weighted terms, given the B matched queries and their B×T×1×h×w masks.

    Only the matched query should score high, and only where its object shows (Eq. 3). The
    caller divides by the number of frames that show their object.
    """
    is_match = F.one_hot(matched, candidates.score_logits.shape[-1])[:, None]
    found = on_the_object(mask_logits, targets) if recipe.iou_aware_scores else targets.visible
    score = focal(candidates.score_logits, is_match * found[..., None]).sum((1, 2))
    l1, overlap, frames = box_terms(candidates.select(matched).boxes, targets, recipe)
    mask_focal, mask_dice = mask_terms(mask_logits, targets, recipe.mask_loss_stride)
    return {
        "score": recipe.score_weight * score,
        "l1": recipe.l1_weight * l1[:, 0],
        "giou": recipe.giou_weight * (frames - overlap)[:, 0],
        "focal": recipe.focal_weight * mask_focal[:, 0],
        "dice": recipe.dice_weight * (1 - mask_dice[:, 0]),
    }


def hard_share(progress: float) -> float:
    """The share of pixels in the bootstrapped loss: all until 20 % of training, 15 % from 60 %."""
    return 1 - 0.85 * min(max((progress - 0.2) / 0.4, 0), 1)


def propagation_loss(logits: Tensor, truth: Tensor, share: float) -> Tensor:
    """Cross-entropy of each frame's hardest pixels, plus Dice, summed over B×T×H×W frames."""
    truth = truth.float()
    entropy = F.binary_cross_entropy_with_logits(logits, truth, reduction="none").flatten(2)
    if share < 1:
        entropy = entropy.topk(max(1, int(share * entropy.shape[-1])), sorted=False).values
    return (entropy.mean(-1) + 1 - dice(logits.sigmoid(), truth, (2, 3))).sum(1)

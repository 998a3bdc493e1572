"""One training pass through a network: HTR's Eq. 10, L = L_refer + L_prop."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rvos.model.htr import HybridFeatures, HybridMemory
from rvos.model.interfaces import MemoryFeatures
from rvos.model.network import Network, reference_count
from rvos.model.parts.batch import ClipBatch, resize
from rvos.model.referformer import ReferFormer, VisualFeatures
from rvos.model.variants.sgmg import SgMg
from rvos.model.variants.two_stage import TwoStageNetwork
from rvos.training import losses
from rvos.training.read_loss import propagate_with_read_loss
from rvos.training.recipe import Recipe
from rvos.training.samples import Batch

Referred = tuple[dict[str, Tensor], Tensor, Tensor]  # the terms, B×T×h×w masks and B×T scores


def for_each_sentence(visual: VisualFeatures, clips: Tensor) -> VisualFeatures:
    """Repeat the clips that several sentences of a batch share."""
    pyramid = visual.pyramid
    rows = {name: getattr(pyramid, name)[clips] for name in ("padding", "unpadded", "centres")}
    own = {n: getattr(visual, n)[clips] for n in ("padding", "sizes", "cells", "positions")}
    fine = [x[clips] for x in visual.fine]
    return replace(visual, **own, pyramid=replace(pyramid, **rows), fine=fine)


class Objective(nn.Module):
    """A network with its losses, as one module that several processes can share."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Each weighted term, for each sentence."""
        network, clips, targets = self.network, batch.clips, batch.targets
        maps = [] if isinstance(network, TwoStageNetwork) else network.backbone(clips.pixels)
        if batch.labelled:  # Only the backbone sees the frames round the labelled one.
            pixels, *maps = (
                x[range(len(x)), batch.labelled][:, None] for x in (clips.pixels, *maps)
            )
            batch = replace(batch, clips=replace(clips, pixels=pixels))
        terms: dict[str, Tensor] = {}
        if not network.trains_referrer:  # Only the memory learns, from true masks.
            masks, scores = targets.masks.float(), targets.visible.float()
        else:
            queries = isinstance(network.referrer, ReferFormer)
            terms, logits, scores = (self.match if queries else self.supervise)(batch, maps)
            masks = resize(logits.detach(), targets.masks.shape[-2:]).sigmoid()
        if features := network.encode_memory(batch.clips, maps):
            terms |= self.propagate(features, batch, masks, scores.detach(), progress)
        return terms

    def match(self, batch: Batch, maps: Sequence[Tensor]) -> Referred:
        """ReferFormer's losses: in each decoder layer, only the best-matching query is taught."""
        referrer, recipe, targets = self.network.referrer, self.recipe, batch.targets
        assert isinstance(referrer, ReferFormer)
        visual = for_each_sentence(referrer.encode(batch.clips, maps), batch.clip_of)
        output = referrer.score(visual, batch.sentences)
        features = referrer.mask_features(visual, output, slice(None))

        terms: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=features.device))
        for layer in output.layers:
            with torch.no_grad():
                every_mask = referrer.mask_head(features, layer, visual.sizes)
                matched = losses.matching_cost(layer, every_mask, targets, recipe).argmin(-1)
            match = layer.select(matched)
            logits = referrer.mask_head(features, match, visual.sizes)
            if isinstance(referrer, SgMg):  # Patches count before and after refining.
                focal, dice = losses.mask_terms(logits, targets, stride=2)
                patches = recipe.focal_weight * focal + recipe.dice_weight * (1 - dice)
                terms["patches"] = terms["patches"] + patches[:, 0]
                logits = referrer.mask_head.refine(logits, *visual.fine)
            each = losses.referring_losses(layer, matched, logits, targets, recipe)
            terms |= {name: terms[name] + loss for name, loss in each.items()}
        return dict(terms), logits.squeeze(2), match.score_logits.squeeze(2)

    def supervise(self, batch: Batch, maps: Sequence[Tensor]) -> Referred:
        """Any other referrer gives one answer, which gets the same score and mask losses."""
        referrer, recipe, clips, index = (
            self.network.referrer,
            self.recipe,
            batch.clips,
            batch.clip_of,
        )
        clips = ClipBatch(clips.pixels[index], clips.padding[index], clips.sizes[index])
        visual = referrer.encode(clips, [x[index] for x in maps])
        scores = referrer.score(visual, batch.sentences)
        logits = referrer.masks(visual, scores, list(range(clips.pixels.shape[1]))).float()
        focal, dice = losses.mask_terms(logits[:, :, None], batch.targets, recipe.mask_loss_stride)
        found = batch.targets.visible
        if recipe.iou_aware_scores:
            found = losses.on_the_object(logits[:, :, None], batch.targets)
        terms = {
            "score": recipe.score_weight * losses.focal(scores.score_logits.float(), found).sum(1),
            "focal": recipe.focal_weight * focal[:, 0],
            "dice": recipe.dice_weight * (1 - dice[:, 0]),
        }
        return terms, logits, scores.score_logits

    def propagate(
        self, features: MemoryFeatures, batch: Batch, masks: Tensor, scores: Tensor, progress: float
    ) -> dict[str, Tensor]:
        """As at inference, the references are the referrer's own masks on the selector's frames.

        Where none of them is on the object there is nothing to learn but to distrust the memory,
        so the truth stands in for the first; or, with ``correct_references``, for each wrong one.
        """
        network, memory, recipe = self.network, self.network.memory, self.recipe
        assert memory is not None
        length, ratio = scores.shape[1], recipe.reference_ratio or network.config.ratio
        count = min(reference_count(length, ratio), length - 1)
        chosen = [network.select(each, count) for each in scores]
        rows = [[*frames, *sorted({*range(length)} - {*frames})] for frames in chosen]
        order = torch.tensor(rows, device=scores.device)
        sentence = torch.arange(len(order), device=order.device)[:, None]
        masks, truth = masks[sentence, order[:, :count]], batch.targets.masks[sentence, order]

        wrong = losses.dice(masks, truth[:, :count], (2, 3)) < 0.5
        if not recipe.correct_references:
            wrong = F.pad(wrong.all(1, keepdim=True), (0, count - 1))
        masks = torch.where(wrong[..., None, None], truth[:, :count], masks)
        features, truth, terms = features[batch.clip_of[:, None], order], truth[:, count:], {}
        if recipe.read_weight and recipe.has_reads:
            assert isinstance(memory, HybridMemory) and isinstance(features, HybridFeatures)
            used = network.config.used
            logits, loss = propagate_with_read_loss(memory, used, features, masks, truth)
            terms["reads"] = recipe.read_weight * loss
        else:
            targets = network.each_frame(features, range(count, length))
            logits = memory(features[:, :count], masks, targets)
        loss = losses.propagation_loss(logits, truth, losses.hard_share(progress))
        return {"propagation": recipe.propagation_weight * loss} | terms

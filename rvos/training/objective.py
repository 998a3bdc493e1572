"""One training pass through a network: HTR's Eq. 10, L = L_refer + L_prop."""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn

from rvos.model.clip import resize
from rvos.model.memory import MemoryFeatures
from rvos.model.network import Network
from rvos.model.spectral import SpectralReferrer
from rvos.training import losses
from rvos.training.recipe import Recipe
from rvos.training.samples import Batch


class Objective(nn.Module):
    """A network with its losses, as one module that several processes can share."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Each weighted term for each sentence, summed over the decoder's layers."""
        referrer, memory, recipe = self.network.referrer, self.network.memory, self.recipe
        clips, index, targets = batch.clips, batch.clip_of, batch.targets
        maps = [] if recipe.model.two_stage else self.network.backbone(clips.pixels)
        if memory is not None and (recipe.model.two_stage or recipe.model.referrer == "detector"):
            truth, shown = targets.masks.float(), targets.visible.float()  # Only the memory learns.
            loss = self.propagate(memory.encode(clips, maps), batch, truth, shown, progress)
            return {"propagation": loss}
        if batch.labelled:  # Only the backbone sees the frames round the labelled one.
            maps = [x[range(len(x)), batch.labelled][:, None] for x in maps]
        visual = referrer.encode(clips, maps).select(index)
        referral = referrer.score(visual, batch.sentences)
        features = referrer.mask_features(visual, referral, slice(None))

        terms: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=index.device))
        for layer in referral.layers:
            with torch.no_grad():
                every_mask = referrer.mask_head(features, layer, visual.sizes)
                matched = losses.matching_cost(layer, every_mask, targets, recipe).argmin(-1)
            match = layer.select(matched)
            logits = referrer.mask_head(features, match, visual.sizes)
            if isinstance(referrer, SpectralReferrer):  # Patches count before and after refining.
                focal, dice = losses.mask_terms(logits, targets, stride=2)
                patches = recipe.focal_weight * focal + recipe.dice_weight * (1 - dice)
                terms["patches"] = terms["patches"] + patches[:, 0]
                logits = referrer.mask_head.refine(logits, *visual.fine)
            for name, loss in losses.referring_losses(
                layer, matched, logits, targets, recipe
            ).items():
                terms[name] = terms[name] + loss

        if memory is not None:
            drawn = resize(logits.detach().squeeze(2), targets.masks.shape[-2:]).sigmoid()
            terms["propagation"] = self.propagate(
                memory.encode(clips, maps), batch, drawn, match.score_logits.squeeze(2), progress
            )
        return dict(terms)

    def propagate(
        self, features: MemoryFeatures, batch: Batch, drawn: Tensor, scores: Tensor, progress: float
    ) -> Tensor:
        """As at inference, the references are the referrer's own masks on its best frames.

        Where none of them is on the object there is nothing to learn but to distrust the memory,
        so the truth stands in for the first.
        """
        assert self.network.memory is not None
        config, length = self.network.config, scores.shape[1]
        # A detector's ratio is a share of the few frames that it scores, and it sees none here.
        ratio = 0.33 if config.referrer == "detector" else config.ratio
        count = min(math.ceil(ratio * length), length - 1)
        best = scores.argsort(dim=1, descending=True, stable=True)
        order = torch.cat([best[:, :count], best[:, count:].sort().values], dim=1)
        sentence = torch.arange(len(order), device=order.device)[:, None]
        references = drawn[sentence, order[:, :count]]
        truth = batch.targets.masks[sentence, order]

        lost = losses.dice(references, truth[:, :count], (2, 3)).amax(1) < 0.5
        references[:, 0] = torch.where(lost[:, None, None], truth[:, 0], references[:, 0])
        logits = self.network.memory.propagate(
            features[batch.clip_of[:, None], order],
            list(range(count)),
            references,
            list(range(count, length)),
            config.replace(top_k=0),  # Every key gets a gradient.
        )
        loss = losses.propagation_loss(logits, truth[:, count:], losses.hard_share(progress))
        return self.recipe.propagation_weight * loss

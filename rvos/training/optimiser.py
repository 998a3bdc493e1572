"""Parameter groups and optimisers."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from rvos.model.network import Network
from rvos.training.recipe import Recipe

RESNET_STEM = ("backbone.body.conv1.", "backbone.body.bn1.", "backbone.body.layer1.")


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1 with five Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Muon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalised, then scaled to the size of AdamW's.

    PyTorch's own Muon takes no convolutions and works in bf16, which most CPUs lack.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.05)
                update = orthogonalise(weight.grad.lerp(momentum, 0.95).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(
                    update.view(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5
                )


def build_optimisers(network: Network, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """AdamW, or Muon for the hidden matrices and AdamW for the rest. A rate of 0 freezes a part."""
    rates = {  # The first part that matches decides.
        **dict.fromkeys(RESNET_STEM if recipe.freeze_stem else (), 0.0),
        "backbone.": recipe.backbone_rate,
        "memory.backbone.": recipe.backbone_rate,
        "referrer.text_encoder.roberta.": recipe.text_rate,
        "memory.": recipe.rate * recipe.memory_factor,
    }
    if network.ours is not network:
        rates |= {"backbone.": 0.0, "referrer.": 0.0}
    groups: dict[bool, dict[float, list[Tensor]]] = {False: {}, True: {}}
    for prefix, module in network.named_modules():
        rate = next((r for part, r in rates.items() if f"{prefix}.".startswith(part)), recipe.rate)
        for weight in module.parameters(recurse=False):
            weight.requires_grad_(rate > 0)
            hidden = (
                isinstance(module, nn.Linear | nn.Conv2d) and weight.ndim > 1 and len(weight) > 4
            )
            if rate > 0:
                groups[hidden and recipe.optimiser == "muon"].setdefault(rate, []).append(weight)
    adamw, muon = (
        [{"params": weights, "lr": rate, "full_rate": rate} for rate, weights in group.items()]
        for group in groups.values()
    )
    optimisers = [torch.optim.AdamW(adamw, weight_decay=recipe.weight_decay, fused=True)]
    return [*optimisers, Muon(muon, recipe.weight_decay)] if muon else [*optimisers]


def set_training_mode(network: Network, recipe: Recipe) -> None:
    """Switch dropout on, but not in a frozen part, whose output should stay fixed."""
    network.eval().ours.train()
    if recipe.text_rate == 0 and network.ours is network:
        network.referrer.text_encoder.roberta.eval()
    if recipe.backbone_rate == 0:
        network.backbone.eval()
    for module in network.modules():
        if recipe.freeze_norm and isinstance(module, nn.BatchNorm2d):
            module.eval()

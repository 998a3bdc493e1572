"""The weights that a run starts from."""

import torch

from rvos.catalog import RELEASED
from rvos.errors import RvosError
from rvos.model.network import Network
from rvos.training.pretrained import pretrained_weights
from rvos.training.recipe import Recipe
from rvos.zoo import load, locate

# Parts that one method has and another lacks. They start fresh, or are left behind.
OPTIONAL = (
    "memory.",
    "referrer.encoder.fusions.",
    "referrer.encoder.token",
    "referrer.fpn.blocks.",
)
SGMG = (
    *("referrer.fpn.", "referrer.mask_head.", "referrer.text_encoder.project_sentence."),
    *("referrer.before_fusion.", "referrer.after_fusion."),
)


def check_init(init: str) -> None:
    """Refuse a wrong name or path, without downloading or reading anything."""
    if init and init not in RELEASED:
        locate(init)


def initial_network(recipe: Recipe) -> Network:
    """A fresh network, with the weights of ``recipe.init`` or else, if asked, pretrained parts."""
    source = load(recipe.init, device="cpu").network if recipe.init else None
    torch.manual_seed(recipe.seed)
    network = Network(recipe.model if source is None else recipe.following(source.config).model)
    if source is not None:
        copy_shared_parts(source, network, recipe)
    elif recipe.pretrained:
        load_pretrained_parts(network)
    return network


def copy_shared_parts(source: Network, network: Network, recipe: Recipe) -> None:
    ours, theirs = network.state_dict(), source.state_dict()
    if network.config.two_stage:  # Its own backbone starts as a copy of the referrer's.
        theirs = source.backbone.state_dict(prefix="memory.backbone.") | theirs
    shared = {k: x for k, x in theirs.items() if k in ours and x.shape == ours[k].shape}
    optional = OPTIONAL + (SGMG if source.config.referrer != network.config.referrer else ())
    for key in [*ours, *theirs]:
        if key not in shared and not key.startswith(optional):
            raise RvosError(f"{recipe.init} differs from this model at {key}; change init")
    if recipe.fresh_scores:
        shared = {key: x for key, x in shared.items() if ".score_head." not in key}
    network.load_state_dict(shared, strict=False)


def load_pretrained_parts(network: Network) -> None:
    ours, theirs = network.state_dict(), pretrained_weights(network.config)
    for key, x in ours.items():
        public = key.startswith(("backbone.", "referrer.text_encoder.roberta."))
        fits = key in theirs and theirs[key].shape == x.shape
        if public and not fits and not key.startswith("backbone.norms."):
            raise RvosError(f"the pretrained weights do not fit {key}; set pretrained=false")
    network.load_state_dict(theirs, strict=False)

"""The recipes that ``rvos train`` knows by name."""

import os
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from rvos.config import Config
from rvos.data.shapes import VOCABULARY
from rvos.errors import RvosError, unknown
from rvos.loading.presets import HTR_OPEN
from rvos.training.paper_recipes import FINE_TUNE, PAPER_RECIPES
from rvos.training.recipe import Recipe

BOOK = Config(
    backbone="small",
    vocabulary=VOCABULARY,
    text_width=64,
    text_layers=1,
    width=64,
    heads=4,
    ffn_width=128,
    levels=3,
    points=2,
    encoder_layers=2,
    decoder_layers=2,
    dropout=0.0,
    fpn="plain",
    mask_width=16,
    rounding="up",
    memory_cell=8,
    token_weights="area",
    key_width=32,
    short_side=128,
    pad_to=32,
    clip_length=96,
    clean_text=True,
)
PRETRAINING = Recipe(
    model=BOOK,
    dataset="ref-shapes",
    split="stills",
    frames=1,
    sentences=3,
    crop=0.0,
    colour_jitter=0.0,
    short_sides=(128,),
    # The queries share out the look-alikes, so only the score learns which one the sentence means.
    # At the papers' weight of 2, texture words stayed near chance.
    score_weight=8.0,
    mask_loss_stride=1,
    steps=3000,
    batch=12,
    optimiser="muon",
    rate=4e-3,
    backbone_rate=4e-3,
    text_rate=3e-4,
    weight_decay=0.01,
    clip_norm=1.0,
    warmup=0.02,
    schedule="linear",
    freeze_norm=False,
    save_every=200,
)
VIDEO = PRETRAINING.replace(
    init="pretrained-book",
    split="train",
    frames=5,
    steps=2000,
    batch=4,
    rate=2e-3,
    backbone_rate=1e-3,
    freeze_norm=True,
)
# On Ref-Shapes 2 every row has these settings too, and uses those that bear on its model.
SHAPES_2: dict[str, Any] = {
    "dataset": "ref-shapes-2",
    "steps": 1200,
    "first_split": "still-train",
    "near_frames": False,
    "token_grid": True,
    "iou_aware_scores": True,
    "correct_references": True,
    "propagation_weight": 3.0,
    "read_weight": 3.0,
    "memory_factor": 2.0,
}
HTR_BOOK, TCE_BOOK = VIDEO.replace(memory="hybrid"), VIDEO.replace(frame_tokens=8, iqt=True)
OPEN = Recipe(
    model=HTR_OPEN,
    dataset="davis16",
    reference_ratio=0.33,  # Its ratio is a share of the few frames that its detector scores.
    crop=0.0,
    colour_jitter=0.0,
    short_sides=(216,),  # Objects are then smaller than at inference, and small ones are hardest.
    steps=2000,
    batch=2,
    optimiser="muon",
    rate=3e-3,
    weight_decay=0.05,
    clip_norm=1.0,
    warmup=0.02,
    schedule="linear",
    save_every=250,
)
VIDEO_RECIPES = {
    "referformer-book": VIDEO,
    "ftf-book": VIDEO.replace(frame_tokens=8),
    "iqt-book": VIDEO.replace(iqt=True),
    "tce-book": TCE_BOOK,
    "htr-local-book": VIDEO.replace(memory="local"),
    "htr-global-book": VIDEO.replace(memory="global"),
    "htr-book": HTR_BOOK,
    "tce-htr-book": TCE_BOOK.replace(memory="hybrid"),
    "sgmg-book": VIDEO.replace(referrer="spectral"),
    "shtr-book": HTR_BOOK.replace(referrer="spectral"),
    "xhtr-book": VIDEO.replace(memory="xmem"),
    "two-stage-book": VIDEO.replace(init="referformer-book", memory="local", two_stage=True),
    **{f"htr-cell{n}-book": HTR_BOOK.replace(memory_cell=n) for n in (4, 16)},
    **{f"htr-frames{n}-book": HTR_BOOK.replace(frames=n) for n in (3, 10)},
    **{f"tce-frames{n}-book": TCE_BOOK.replace(frames=n) for n in (3, 4)},
    "htr-paper-book": HTR_BOOK.replace(top_k=0, memory_stride=0),
    "tce-paper-book": TCE_BOOK.replace(order="paper"),
}
RECIPES = {
    "scratch-book": PRETRAINING.replace(steps=600, save_every=100),  # short enough to watch
    "pretrained-book": PRETRAINING,
    **VIDEO_RECIPES,
    **{  # The same training a second time, with the next seed so that the clips are new.
        f"{name}-long-book": recipe.replace(init=f"{name}-book", seed=1)
        for name, recipe in {"referformer": VIDEO, "tce": TCE_BOOK, "htr": HTR_BOOK}.items()
    },
    "pretrained-book-2": PRETRAINING.replace(dataset="ref-shapes-2", steps=6000),
    **{f"{k}-2": replace(x, init=f"{x.init}-2", **SHAPES_2) for k, x in VIDEO_RECIPES.items()},
    **PAPER_RECIPES,
    "htr-open": OPEN,
    "fine-tune": FINE_TUNE,
}


def find_recipe(recipe: Recipe | str | os.PathLike[str]) -> Recipe:
    """A named recipe, or a TOML file of settings whose ``base`` names the recipe to change."""
    if isinstance(recipe, Recipe):
        return recipe
    path, name, settings = Path(recipe).expanduser(), str(recipe), {}
    if path.suffix.lower() == ".toml":
        try:
            settings = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise RvosError(f"cannot read the recipe {path} ({error}); give a TOML file") from error
        if "base" not in settings:
            raise RvosError(f'{path} names no recipe to change; add base = "htr-book" or another')
        name = str(settings.pop("base"))
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    return RECIPES[name].replace(**settings)

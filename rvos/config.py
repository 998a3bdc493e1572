"""One frozen config describes every model and every ablation."""

import os
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, get_args, get_origin

import numpy as np

from rvos.errors import RvosError, unknown


def plain(value: Any) -> Any:
    """A path, a list or a NumPy number as the text, tuple or number that a setting holds."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value


@dataclass(frozen=True)
class Settings:
    """A frozen group of settings that refuses a misspelt name or an impossible value."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = plain(getattr(self, field.name))
            object.__setattr__(self, field.name, value)
            kind = get_origin(field.type) or field.type
            if kind is Literal:
                if value not in get_args(field.type):
                    raise unknown(field.name, value, map(str, get_args(field.type)))
            elif type(value) is not kind and (kind, type(value)) != (float, int):
                raise RvosError(
                    f"{field.name} cannot be {value!r}; its default is {field.default!r}"
                )
            elif isinstance(value, int | float) and not value >= 0:
                raise RvosError(f"{field.name} cannot be {value}; give zero or more")

    def require_positive(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) == 0:
                raise RvosError(f"{name} cannot be 0; give a positive number")

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        names = [field.name for field in fields(self)]
        for name in changes:
            if name not in names:
                raise unknown("setting", name, names)
        return replace(self, **changes)


@dataclass(frozen=True)
class Config(Settings):
    """The defaults are ReferFormer with ResNet-50, as its authors run it."""

    # Seeing and reading
    backbone: str = "resnet50"  # a name in rvos.model.backbones, or timm/<model>
    text_encoder: str = "FacebookAI/roberta-base"  # the hub model whose tokenizer is used
    vocabulary: tuple[str, ...] = ()  # or else a closed list of words, one token each
    text_width: int = 768
    text_layers: int = 12

    # The referrer: a transformer with language as queries, SgMg's form of it, or a detector
    referrer: Literal["queries", "spectral", "detector"] = "queries"
    width: int = 256
    heads: int = 8
    ffn_width: int = 2048
    levels: int = 4  # strides 8, 16, 32 and, if 4, 64
    points: int = 4  # sampled by each head on each level
    encoder_layers: int = 4
    decoder_layers: int = 4
    queries: int = 5
    dropout: float = 0.1
    fpn: Literal["cross-modal", "plain"] = "cross-modal"
    mask_width: int = 256
    frame_tokens: int = 0  # TCE-RVOS's frame token fusion (FTF) has 8; 0 turns it off
    iqt: bool = False  # TCE-RVOS's instance query transformer
    order: Literal["released", "paper"] = "released"  # the paper has FTF and IQT come second
    detector: str = "google/owlvit-base-patch32"  # any OWL-ViT or OWLv2
    detector_stride: int = 6  # the detector scores about one frame in this many
    follow: bool = True  # judge boxes by a sentence's parts, across frames; or take each best
    mask_model: str = "facebook/sam2.1-hiera-tiny"

    # HTR's memory
    memory: Literal["none", "local", "global", "hybrid", "xmem", "sam2"] = "none"
    two_stage: bool = False  # the memory has a backbone of its own, and trains alone on true masks
    ratio: float = 0.25  # the share of scored frames that become references
    rounding: Literal["nearest", "up"] = "nearest"  # of that share: the code's way, the paper's
    agreement: float = 0.0  # a reference needs this share of the best one's support from the rest
    memory_stride: int = 3  # every n-th target joins the local memory; 0 for none
    top_k: int = 20  # memory entries that a pixel reads; 0 for all
    memory_cell: Literal[4, 8, 16, 32] = 16  # pixels along the side of one memory entry
    token_weights: Literal["corner", "area"] = "corner"  # a cell's probability: one pixel, or all
    key_width: int = 64
    trained_memory: bool = True  # htr-open's; without it, fixed rules stand in for the decoder

    # Input and output
    short_side: int = 360
    max_side: int = 0  # the short side shrinks to keep the long one within this; 0 for no limit
    pad_to: int = 1  # frames are padded to a multiple of this
    enlarge: Literal["bilinear", "nearest"] = "bilinear"  # how masks reach the video's size
    clip_length: int = 36  # a longer video is cut into clips
    carry: int = 4  # references that the memory takes from each clip to the next; 0 for none
    clean_text: bool = False  # lower the case, and drop stray spaces and outer punctuation
    merge: Literal["threshold", "soft"] = "threshold"  # how objects share a Ref-DAVIS17 frame

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("ratio", "pad_to", "clip_length", "detector_stride")
        self.require_positive("heads", "points", "decoder_layers", "queries", "key_width")
        for name, share in ("ratio", self.ratio), ("agreement", self.agreement):
            if share > 1:
                raise RvosError(f"{name} cannot be {share}; give a share of at most 1")
        if not 32 <= self.short_side <= 2160:
            raise RvosError(f"short_side cannot be {self.short_side}; give from 32 to 2160 pixels")
        if 0 < self.max_side < 32:
            raise RvosError(f"max_side cannot be {self.max_side}; give 32 or more, or 0 for none")
        if self.levels not in (3, 4):
            raise RvosError(f"levels cannot be {self.levels}; give 3 or 4")
        if self.width % 32 or self.width % self.heads or self.mask_width % 8:
            raise RvosError("width must be a multiple of 32 and of heads, and mask_width of 8")
        if self.dropout >= 1:
            raise RvosError(f"dropout cannot be {self.dropout}; give a chance below 1")
        if not self.text_width or self.text_width % (64 if self.text_width > 128 else 2):
            raise RvosError(f"text_width cannot be {self.text_width}; give a multiple of 64")
        if self.memory != "none" and self.pad_to % self.memory_cell:
            raise RvosError(f"a memory needs whole cells; set pad_to={self.memory_cell}")
        if self.referrer == "detector" and (self.two_stage or self.memory == "xmem"):
            raise RvosError("htr-open has only the hybrid memory; set hybrid, local or global")
        if self.referrer != "detector" and self.memory == "sam2":
            raise RvosError("SAM 2 tracks a detector's boxes; set memory=sam2 on htr-open")
        if self.two_stage and self.memory == "xmem":
            raise RvosError("a second stage has HTR's memory or a part of it; set memory=local")
        if self.referrer == "spectral" and self.pad_to % 8:
            raise RvosError("SgMg's patches need whole cells; set pad_to=16")


REFERFORMER = Config()
TCE_RVOS = REFERFORMER.replace(frame_tokens=8, iqt=True, fpn="plain")
HTR = REFERFORMER.replace(memory="hybrid", pad_to=16, merge="soft")
SGMG = REFERFORMER.replace(referrer="spectral", pad_to=16)
S_HTR = HTR.replace(referrer="spectral")
HTR_OPEN = Config(
    referrer="detector",
    backbone="facebook/dinov2-small",
    memory="hybrid",
    ratio=1.0,
    agreement=0.8,
    rounding="up",
    memory_stride=0,
    token_weights="area",
    pad_to=16,
    clip_length=120,
    clean_text=True,
)

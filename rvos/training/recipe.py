"""What a training run is told: the model, the data, the losses and the optimiser."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from rvos.config import Config
from rvos.data import DATASETS
from rvos.errors import RvosError, unknown
from rvos.model.htr import HybridMemory
from rvos.settings import Settings

MEMORY_TRAINING = ("propagation_weight", "memory_factor", "reference_ratio", "correct_references")
REFERRER_TRAINING = (
    *("score_weight", "l1_weight", "giou_weight", "focal_weight", "dice_weight"),
    *("mask_loss_stride", "absent_boxes", "iou_aware_scores", "text_rate"),
)


@dataclass(frozen=True)
class Recipe(Settings):
    """The default losses, rates and augmentation are ReferFormer's for Ref-YouTube-VOS."""

    model: Config = Config()  # noqa: RUF009 (it is frozen)
    init: str = ""  # weights to start from: a model's name, a run folder or a file
    inherit: tuple[str, ...] = ()  # settings of the model that follow init, unless they are given
    fresh_scores: bool = False  # init's score heads are left behind
    pretrained: bool = False  # with no init, the backbone and RoBERTa start from public weights
    token_grid: bool = False  # FTF's fresh tokens start spread over the frame, and move slowly
    seed: int = 0

    # Data
    dataset: str = "ref-youtube-vos"  # or several, with commas between
    split: str = "train"
    first_split: str = ""  # a curriculum: the split to draw from instead, at first
    first_share: float = 0.4  # of the steps
    root: str = ""  # by default data/<dataset>
    sampling: Literal["videos", "anchors"] = "videos"  # what an epoch is made of; see Samples
    frames: int = 5  # in a clip
    near_frames: bool = True  # two of them lie near the anchor, as ReferFormer draws them
    sentences: int = 1  # at most, for one clip; they share the backbone's work
    reference_ratio: float = 0.0  # the share of a clip that a memory is given; 0 for the model's
    correct_references: bool = False  # the truth replaces each reference that is off the object
    workers: int = 0  # processes that prepare samples

    # Augmentation. Each change is drawn once for a whole clip.
    flip: float = 0.5  # chance of a mirror image, with "left" and "right" swapped
    reverse: float = 0.0  # chance of running backwards
    crop: float = 0.5  # chance of a crop
    colour_jitter: float = 0.2  # largest change of brightness, contrast and saturation
    short_sides: tuple[int, ...] = (288, 320, 352, 392, 416, 448, 480, 512)
    long_side: int = 640  # at most

    # Losses. The matcher uses the same weights.
    score_weight: float = 2.0
    l1_weight: float = 5.0
    giou_weight: float = 2.0
    focal_weight: float = 2.0
    dice_weight: float = 5.0
    propagation_weight: float = 1.0
    read_weight: float = 0.0  # of a loss on each of HTR's two reads, which the paper lacks
    mask_loss_stride: Literal[1, 4] = 4
    absent_boxes: bool = False  # the authors' code pulls an absent object's box to zero
    iou_aware_scores: bool = False  # a score should be high only where its mask is right

    # Optimiser
    steps: int = 100_000  # 0 leaves the length to epochs
    epochs: float = 0.0
    batch: int = 8  # clips in a step, over all processes
    accumulation: int = 0  # passes in a step, to save memory; 0 for as few as fit the device
    optimiser: Literal["adamw", "muon"] = "adamw"
    rate: float = 1e-4
    backbone_rate: float = 5e-5  # 0 freezes it
    text_rate: float = 0.0  # likewise
    memory_factor: float = 1.0  # the memory's rate, as a multiple of rate
    freeze_stem: bool = False  # a ResNet's stem and first stage
    weight_decay: float = 5e-4
    clip_norm: float = 0.1
    warmup: float = 0.0  # share of the steps
    schedule: Literal["drops", "linear"] = "drops"
    drops: tuple[float, ...] = (3 / 6, 5 / 6)  # shares of the steps at which rates fall tenfold
    freeze_norm: bool = True  # batch norm keeps its stored statistics
    save_every: int = 500  # steps

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive(
            "frames", "sentences", "batch", "long_side", "clip_norm", "save_every"
        )
        if not self.steps and not self.epochs:
            raise RvosError("steps cannot be 0; give a positive number of steps or of epochs")
        if not all(type(drop) in (int, float) and 0 < drop <= 1 for drop in self.drops):
            raise RvosError(
                f"drops cannot be {self.drops}; give shares of the steps, as [0.5, 0.8]"
            )
        if not self.short_sides or not all(type(s) is int and s >= 32 for s in self.short_sides):
            raise RvosError(f"short_sides cannot be {self.short_sides}; list sizes of 32 or more")
        self.require_share("reference_ratio")
        self.require_share("first_share")
        for name in {*self.inherit} - {*Config.flat_names()}:
            raise unknown("setting to inherit", name, Config.flat_names())
        for name in {*dict(self.model.options)} & {*self.names()}:
            raise RvosError(f"the setting {name} exists already; rename the plug-in's option")
        memory = self.model.components.get("memory")
        learns = memory and not memory.pretrained and self.model.trained_memory
        if self.model.components["referrer"].pretrained and not learns:
            raise RvosError("only htr-open's memory can be trained; set memory, trained_memory")
        if self.model.two_stage and not (self.init and self.model.memory != "none"):
            raise RvosError(
                "a second stage needs a trained referrer and a memory; set init, memory"
            )
        if self.model.memory != "none" and self.frames < 2:
            raise RvosError("a memory learns from two or more frames; raise frames")
        if self.model.memory != "none" and self.one_labelled_frame:
            raise RvosError(f"{self.dataset} has too few masks to train a memory; set memory=none")

    @property
    def datasets(self) -> list[str]:
        return [name.strip() for name in self.dataset.split(",")]

    @property
    def has_reads(self) -> bool:
        """Whether the memory has HTR's local or global read, for ``read_weight`` to teach."""
        return issubclass(self.model.components.get("memory") or object, HybridMemory)

    @property
    def one_labelled_frame(self) -> bool:
        """Whether a clip has a mask on its anchor alone, as in A2D-Sentences."""
        return any(DATASETS[name].protocol == "actor" for name in DATASETS.keys() & self.datasets)

    def flat(self) -> dict[str, Any]:
        """Every setting by name, the model's too, as files store them."""
        return self.model.flat() | {n: getattr(self, n) for n in self.names() if n != "model"}

    def restored(self, values: Mapping[str, Any]) -> Self:
        """The recipe that ``flat`` described."""
        own = {name: x for name, x in values.items() if name in self.names()}
        model = self.model.restored({name: values[name] for name in values.keys() - own})
        return replace(self, model=model, **own)

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed, which may be the model's, such as ``iqt=True``."""
        own = {name: changes.pop(name) for name in self.names() if name in changes}
        inherit = () if "model" in own else [name for name in self.inherit if name not in changes]
        model = own.get("model", self.model)
        defaults: dict[str, Any] = {"inherit": inherit, **({"steps": 0} if "epochs" in own else {})}
        if any(own.get(x, getattr(self, x)) != getattr(self, x) for x in ("dataset", "split")):
            defaults["first_split"] = ""  # A curriculum leads up to its own data.
        model = model.updated(changes) if isinstance(model, Config) else model
        own["model"] = model
        recipe = replace(self, **defaults | own)

        decided = not {"referrer", "memory"} & {*recipe.inherit}  # Or else ``following`` checks.
        unchecked = changes if decided else changes.keys() - Config.flat_names()
        model.require_used(unchecked, [*recipe.names(), *model.used])
        idle = [] if model.memory != "none" else [*MEMORY_TRAINING]
        idle += () if "frame_tokens" in model.used and model.frame_tokens else ("token_grid",)
        idle += () if recipe.has_reads else ("read_weight",)
        idle += () if recipe.first_split else ("first_share",)
        idle += REFERRER_TRAINING if model.components["referrer"].pretrained else ()
        for name in {*own} & {*idle} if decided else ():
            raise RvosError(f"{name} has no effect on the training of this model; leave it out")
        return recipe

    def following(self, source: Config) -> Self:
        """A copy whose inherited settings are those of ``source``."""
        inherited = {name: getattr(source, name) for name in self.inherit}
        model = self.model.updated(dict(source.options) | dict(self.model.options) | inherited)
        if {"referrer", "memory"} & {*self.inherit}:
            given = [n for n in Config.flat_names() if n not in self.inherit]
            model.require_used(given, model.used)
        return replace(self, model=model, inherit=())

    def rate_factor(self, step: int) -> float:
        """What multiplies every learning rate at a step, counted from 0."""
        warmup = min(1.0, (step + 1) / max(1.0, self.warmup * self.steps))
        if self.schedule == "linear":
            return min(warmup, 2 * (1 - step / self.steps))  # level, then down to 0 from halfway
        return warmup * 0.1 ** sum(step >= drop * self.steps for drop in self.drops)

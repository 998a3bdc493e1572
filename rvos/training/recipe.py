"""What a training run is told: the model, the data, the losses and the optimiser."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from rvos.config import Config, Settings
from rvos.data import DATASETS
from rvos.errors import RvosError, unknown

MODEL_SETTINGS = tuple(field.name for field in fields(Config))


@dataclass(frozen=True)
class Recipe(Settings):
    """The default losses, rates and augmentation are ReferFormer's for Ref-YouTube-VOS."""

    model: Config = Config()  # noqa: RUF009 (it is frozen)
    init: str = ""  # weights to start from: a model's name, a run folder or a file
    inherit: tuple[str, ...] = ()  # settings of the model that follow init, unless they are given
    fresh_scores: bool = False  # init's score heads are left behind
    pretrained: bool = False  # with no init, the backbone and RoBERTa start from public weights
    seed: int = 0

    # Data
    dataset: str = "ref-youtube-vos"  # or several, with commas between
    split: str = "train"
    root: str = ""  # by default data/<dataset>
    sampling: Literal["videos", "anchors"] = "videos"  # what an epoch is made of; see Samples
    frames: int = 5  # in a clip
    sentences: int = 1  # at most, for one clip; they share the backbone's work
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
    mask_loss_stride: Literal[1, 4] = 4
    absent_boxes: bool = False  # the authors' code pulls an absent object's box to zero

    # Optimiser
    steps: int = 100_000  # 0 leaves the length to epochs
    epochs: float = 0.0
    batch: int = 8  # clips in a step, over all processes
    accumulation: int = 1  # passes in a step, to save memory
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
        self.require_positive("frames", "sentences", "batch", "accumulation")
        self.require_positive("long_side", "clip_norm", "save_every")
        if not self.steps and not self.epochs:
            raise RvosError("steps cannot be 0; give a positive number of steps or of epochs")
        if not all(type(drop) in (int, float) and 0 < drop <= 1 for drop in self.drops):
            raise RvosError(
                f"drops cannot be {self.drops}; give shares of the steps, as [0.5, 0.8]"
            )
        if not self.short_sides or not all(type(s) is int and s >= 32 for s in self.short_sides):
            raise RvosError(f"short_sides cannot be {self.short_sides}; list sizes of 32 or more")
        for name in set(self.inherit) - set(MODEL_SETTINGS):
            raise unknown("setting to inherit", name, MODEL_SETTINGS)
        learns = self.model.trained_memory and self.model.memory != "none"
        if self.model.referrer == "detector" and not learns:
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
    def one_labelled_frame(self) -> bool:
        """Whether a clip has a mask on its anchor alone, as in A2D-Sentences."""
        return any(DATASETS[name].protocol == "actor" for name in DATASETS.keys() & self.datasets)

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed, which may be the model's, such as ``iqt=True``."""
        names = [*(field.name for field in fields(self)), *MODEL_SETTINGS]
        for name in changes:
            if name not in names:
                raise unknown("setting", name, names)
        given = MODEL_SETTINGS if "model" in changes else changes
        changes.setdefault("inherit", [name for name in self.inherit if name not in given])
        if "epochs" in changes:
            changes.setdefault("steps", 0)
        model = changes.pop("model", self.model)
        if isinstance(model, Config):
            model = model.replace(**{k: changes.pop(k) for k in MODEL_SETTINGS if k in changes})
        return super().replace(model=model, **changes)

    def following(self, model: Config) -> Self:
        """A copy whose inherited settings are those of ``model``."""
        return self.replace(**{name: getattr(model, name) for name in self.inherit})

    def rate_factor(self, step: int) -> float:
        """What multiplies every learning rate at a step, counted from 0."""
        warmup = min(1.0, (step + 1) / max(1.0, self.warmup * self.steps))
        if self.schedule == "linear":
            return min(warmup, 2 * (1 - step / self.steps))  # level, then down to 0 from halfway
        return warmup * 0.1 ** sum(step >= drop * self.steps for drop in self.drops)

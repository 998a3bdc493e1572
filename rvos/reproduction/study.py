"""Where a reproduction keeps its runs and records, and which of them can be trusted."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file

import rvos
from rvos.data import AnnotatedVideo, Folder, open_dataset
from rvos.data.shapes import VERSIONS
from rvos.errors import RvosError, unknown
from rvos.loading.zoo import locate
from rvos.reproduction.records import RunRecord, read_record
from rvos.reproduction.tables import ROWS, TABLES, TASK_TABLES, TASKS, Entry, Table, choose
from rvos.segmenter import Segmenter
from rvos.training.recipe import Recipe
from rvos.training.recipes import RECIPES, find_recipe
from rvos.training.run_folder import MAY_CHANGE

ASSETS = Path(__file__).parents[1] / "assets"
PRETRAINED = "pretrained-book"
SEEDS = (0, 1, 2)
FOLDERS = {"ref-shapes": "", "ref-shapes-2": "ref-shapes-2"}  # of each one's runs and shipped files
SUFFIXES = {"ref-shapes": "", "ref-shapes-2": "-2"}  # turn a row into a recipe's or a model's name
Scored = tuple[str, Sequence[AnnotatedVideo], int]  # a video's group, its split, and its index


@dataclass(frozen=True)
class Scale:
    """How much is trained, and on what it is evaluated."""

    caption: str
    changes: dict[str, Any]  # to every recipe
    split: str
    videos: int | None
    seeds: tuple[int, ...]  # that are trained unless others are asked for


SCALES = {
    "book": Scale("Measured on {} ({})", {}, "test", None, SEEDS),
    "smoke": Scale("MEANINGLESS: a smoke run of 2 steps", {"steps": 2, "batch": 2}, "val", 2, (0,)),
}


def digest(weights: Path) -> str:
    """A hash of a weight file's tensors."""
    try:
        tensors = load_file(weights)
    except SafetensorError as error:
        raise RvosError(f"{weights} is damaged; restore it, or train it again") from error
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()


def settings(recipe: Recipe) -> dict[str, Any]:
    """A recipe's settings by their flat names, as JSON holds them."""
    return json.loads(json.dumps(recipe.flat()))


# Every setting, at the value that it has in the papers' models if they use it.
DEFAULTS = {
    name: value
    for recipe in (RECIPES["htr-open"], RECIPES["tce-r50"], RECIPES["htr-swin-l"], Recipe())
    for name, value in settings(recipe).items()
}


def load_entry(entry: Entry, weights: Path, device: str | None) -> Segmenter:
    """The model as it is run for a record."""
    model = rvos.load(weights, device=device, precision="fp32")
    changes = {"ratio": entry.ratio, "selector": entry.selector}
    return model.with_settings(**{name: value for name, value in changes.items() if value})


@dataclass(frozen=True)
class Study:
    """One scale's runs and records under ``out``, backed by those that the package ships."""

    scale: str = "book"
    out: Folder = "runs/reproduce"
    fresh: bool = False  # ignore the shipped records
    pretrain: bool = False  # ignore the shipped pre-training too
    recipes: Mapping[str, Recipe | Folder] = field(default_factory=dict, hash=False)  # more rows
    dataset: str = "ref-shapes"

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise unknown("scale", self.scale, SCALES)
        if self.dataset not in FOLDERS:
            raise unknown("generated data set", self.dataset, FOLDERS)
        taken = {*RECIPES, *(name for table in TABLES.values() for name in table.entries.values())}
        for row in self.recipes:
            if {row, row.lower()} & taken or not re.fullmatch(r"\w[\w .-]*", row):
                raise RvosError(f"a row cannot be named {row!r}; give it a plain name of its own")
        object.__setattr__(self, "recipes", {k: find_recipe(x) for k, x in self.recipes.items()})
        for row in self.recipes:
            other = self.recipe(row, 0).dataset
            if other in FOLDERS and other != self.dataset:
                raise RvosError(
                    f"{row} trains on {other}, and the other rows on {self.dataset}; give "
                    f"--dataset {other}, or a base such as htr-book{SUFFIXES[self.dataset]}"
                )

    @property
    def folder(self) -> Path:
        """Each scale has its own, so that the two never meet."""
        return Path(self.out).expanduser().resolve() / FOLDERS[self.dataset] / self.scale

    @property
    def caption(self) -> str:
        return self.task_caption("")

    def task_caption(self, task: str) -> str:
        """It names the videos that the task scores, or without one the test set."""
        dataset, split = next(iter(TASKS[task].values())) if task else (self.dataset, "test")
        name = "Ref-Shapes 2" if dataset == "ref-shapes-2" else "Ref-Shapes"
        return SCALES[self.scale].caption.format(name, "dials turned" if "+" in split else split)

    @property
    def pretrains(self) -> bool:
        return self.pretrain or self.scale == "smoke"

    def tables(self, *names: str) -> dict[str, Table]:
        """The named tables, or all, with the study's own rows."""
        tables = TABLES
        if self.dataset == "ref-shapes-2":
            tables = TASK_TABLES | {name: x for name, x in TABLES.items() if name != "longer"}
        return {x: tables[x].with_rows(self.recipes) for x in choose("table", names, tables)}

    def videos(self, entry: Entry) -> list[Scored]:
        """Those that an entry is scored on, in order."""
        scale = SCALES[self.scale]
        splits = [("all", self.dataset, scale.split)]
        if entry.task:
            splits = [(group, *split) for group, split in TASKS[entry.task].items()]
        elif self.dataset == "ref-shapes-2":
            coin_flips = "coin-flips" if scale.split == "test" else "coin-flips-val"
            splits += [("all", self.dataset, coin_flips)]
        opened = [(group, open_dataset(name, split=split)) for group, name, split in splits]
        return [(group, x, i) for group, x in opened for i in range(len(x))[: scale.videos]]

    def recipe(self, row: str, seed: int) -> Recipe:
        recipe = find_recipe(self.recipes.get(row, row + SUFFIXES[self.dataset]))
        return recipe.replace(seed=recipe.seed + seed, **SCALES[self.scale].changes)

    def weights(self, row: str, seed: int) -> Path:
        """The fp16 weights, which exist once the training beside them has ended."""
        return self.folder / f"{row}-seed{seed}" / "fp16.safetensors"

    def find_weights(self, row: str, seed: int) -> Path | None:
        """The weights that were trained here, or else the shipped ones: the first seed's."""
        paths = [self.weights(row, seed)]
        if seed == SEEDS[0] and not (self.fresh or self.pretrains):
            paths.append(shipped_weights(row, self.dataset))
        return next(filter(Path.exists, paths), None)

    def start_row(self, row: str) -> str | None:
        """The row of this study that a row starts from, if any."""
        rows = {name + SUFFIXES[self.dataset]: name for name in (PRETRAINED, *ROWS)}
        return rows.get(self.recipe(row, 0).init)

    def start(self, row: str, seed: int) -> Path | None:
        """The weights that a row starts from. They may still have to be trained here."""
        first, init = self.start_row(row), self.recipe(row, seed).init
        if first is None:
            return locate(init) if init else None
        if first != PRETRAINED:
            return self.find_weights(first, seed) or self.weights(first, seed)
        return self.weights(first, 0) if self.pretrains else shipped_weights(first, self.dataset)

    def setup(self, row: str, seed: int) -> dict[str, Any]:
        """All the settings that decide a run's scores."""
        scale, start = SCALES[self.scale], self.start(row, seed)
        hashed = start and start.suffix == ".safetensors" and start.exists()
        setup: dict[str, Any] = {f"{self.dataset} version": VERSIONS[self.dataset]}
        setup["evaluation"] = [scale.split, scale.videos]
        setup["pre-training"] = digest(start) if start and hashed else None
        setup |= settings(self.recipe(row, seed))
        return setup | {"init": self.start_row(row) or setup["init"]}

    def check(self, found: dict[str, Any], row: str, seed: int, path: Path) -> None:
        """Refuse the run or record at ``path`` unless its setup is the present one.

        A setting that it lacks had its default. One that the present model lacks has no effect.
        """
        setup, found = self.setup(row, seed), DEFAULTS | found
        for name in setup | {x: None for x in found if x not in DEFAULTS and x != "fingerprint"}:
            if found.get(name) != setup.get(name) and (name == "steps" or name not in MAY_CHANGE):
                own = path.is_relative_to(self.folder)
                remedy = "delete it, or choose another --out" if own else "add --fresh"
                raise RvosError(f"{path} was made with a different {name}; {remedy}")

    def fingerprint(self, entry: Entry, seed: int) -> dict[str, str]:
        """What the setup of a reader's row gains, since its code may lie outside the package."""
        if entry.row not in self.recipes:
            return {}
        return {"fingerprint": load_entry(entry, self.weights(entry.row, seed), "cpu").fingerprint}

    def own_record(self, entry: Entry, seed: int) -> Path:
        return self.folder / "records" / shipped_record(entry, seed).name

    def record(self, entry: Entry, seed: int) -> RunRecord | None:
        """An entry's record, if any. A run or a start that is trained here hides shipped ones."""
        path, weights = self.own_record(entry, seed), self.weights(entry.row, seed)
        start, trained = self.start(entry.row, seed), weights.exists()
        if not (self.fresh or trained or path.exists()) and start and start.is_relative_to(ASSETS):
            path = shipped_record(entry, seed, self.dataset)
        if not path.exists() or (entry.row in self.recipes and not trained):
            return None
        record = read_record(path)
        self.check(record.setup, entry.row, seed, path)
        if trained and digest(weights) != record.weights:
            return None
        if not self.fingerprint(entry, seed).items() <= record.setup.items():
            raise RvosError(
                f"a component's source, or rvos, has changed since {path} was made; delete "
                f"{weights.parent} and that file to train again, or only the file to score again"
            )
        return record

    def records(self, entry: Entry) -> dict[int, RunRecord]:
        """The records that an entry has so far, by seed."""
        return {seed: record for seed in SEEDS if (record := self.record(entry, seed))}


def shipped_weights(row: str, dataset: str = "ref-shapes") -> Path:
    return ASSETS / FOLDERS[dataset] / "weights" / f"{row}.safetensors"


def shipped_record(entry: Entry, seed: int, dataset: str = "ref-shapes") -> Path:
    return ASSETS / FOLDERS[dataset] / "records" / f"{entry.name}-seed{seed}.json.gz"

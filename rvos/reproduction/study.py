"""Where a reproduction keeps its runs and records, and which of them can be trusted."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file

from rvos.data.shapes import VERSION
from rvos.errors import RvosError, unknown
from rvos.reproduction.records import Record, read_record
from rvos.reproduction.tables import Entry
from rvos.training.recipe import Recipe
from rvos.training.recipes import RECIPES
from rvos.training.run_folder import MAY_CHANGE, flat_settings

ASSETS = Path(__file__).parents[1] / "assets"
PRETRAINED = "pretrained-book"
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Scale:
    """How much is trained, and on what it is evaluated."""

    caption: str
    changes: dict[str, Any]  # to every recipe
    split: str
    videos: int | None
    seeds: tuple[int, ...]  # that are trained unless others are asked for


SCALES = {
    "book": Scale("Measured on Ref-Shapes (test)", {}, "test", None, SEEDS),
    "smoke": Scale("MEANINGLESS: a smoke run of 2 steps", {"steps": 2, "batch": 2}, "val", 2, (0,)),
}


def digest(weights: Path) -> str:
    """A hash of a weight file's tensors."""
    try:
        tensors = load_file(weights)
    except SafetensorError as error:
        raise RvosError(f"{weights} is damaged; restore it, or train it again") from error
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()


@dataclass(frozen=True)
class Study:
    """One scale's runs and records under ``out``, backed by those that the package ships."""

    scale: str = "book"
    out: str | os.PathLike[str] = "runs/reproduce"
    fresh: bool = False  # ignore the shipped records
    pretrain: bool = False  # ignore the shipped pre-training too

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise unknown("scale", self.scale, SCALES)

    @property
    def folder(self) -> Path:
        """Each scale has its own, so that the two never meet."""
        return Path(self.out).expanduser().resolve() / self.scale

    @property
    def pretrains(self) -> bool:
        return self.pretrain or self.scale == "smoke"

    @property
    def pretrained(self) -> Path:
        return self.weights(PRETRAINED, 0) if self.pretrains else shipped_weights(PRETRAINED)

    def weights(self, row: str, seed: int) -> Path:
        """The fp16 weights, which exist once the training beside them has ended."""
        return self.folder / f"{row}-seed{seed}" / "fp16.safetensors"

    def find_weights(self, row: str, seed: int) -> Path | None:
        """The weights that were trained here, or else the shipped ones: the first seed's."""
        paths = [self.weights(row, seed)]
        if seed == SEEDS[0] and not (self.fresh or self.pretrains):
            paths.append(shipped_weights(row))
        return next(filter(Path.exists, paths), None)

    def own_start(self, row: str, seed: int) -> Path | None:
        """The pre-training or first stage that a row starts from, unless it is a shipped one."""
        init = RECIPES[row].init
        if init == PRETRAINED:
            return self.pretrained if self.pretrains else None
        if not init or self.find_weights(init, seed) == shipped_weights(init):
            return None
        return self.weights(init, seed)

    def own_record(self, entry: Entry, seed: int) -> Path:
        return self.folder / "records" / _record_name(entry, seed)

    def recipe(self, row: str, seed: int) -> Recipe:
        return RECIPES[row].replace(seed=RECIPES[row].seed + seed, **SCALES[self.scale].changes)

    def setup(self, row: str, seed: int) -> dict[str, Any]:
        """All the settings that decide a run's scores, as JSON holds them."""
        recipe, scale = self.recipe(row, seed), SCALES[self.scale]
        path = self.own_start(row, seed) or shipped_weights(recipe.init)
        start = digest(path) if path.exists() else None
        setup = {"ref-shapes version": VERSION, "evaluation": [scale.split, scale.videos]}
        return _as_json(setup | {"pre-training": start} | flat_settings(recipe))

    def check(self, found: dict[str, Any], row: str, seed: int, path: Path) -> None:
        """Refuse the run or record at ``path`` unless its setup is the present one."""
        found = _as_json(flat_settings(Recipe())) | found  # A newer setting had its default.
        for name, value in self.setup(row, seed).items():
            if found.get(name) != value and (name == "steps" or name not in MAY_CHANGE):
                own = path.is_relative_to(self.folder)
                remedy = "delete it, or choose another --out" if own else "add --fresh"
                raise RvosError(f"{path} was made with a different {name}; {remedy}")

    def record(self, entry: Entry, seed: int) -> Record | None:
        """An entry's record, if any. A run or a start that is trained here hides shipped ones."""
        path, start = self.own_record(entry, seed), self.own_start(entry.row, seed)
        if not (self.fresh or start or self.weights(entry.row, seed).exists()):
            path = path if path.exists() else shipped_record(entry, seed)
        if not path.exists():
            return None
        record = read_record(path)
        self.check(record.setup, entry.row, seed, path)
        return record

    def records(self, entry: Entry) -> dict[int, Record]:
        """The records that an entry has so far, by seed."""
        return {seed: record for seed in SEEDS if (record := self.record(entry, seed))}


def shipped_weights(row: str) -> Path:
    return ASSETS / "weights" / f"{row}.safetensors"


def shipped_record(entry: Entry, seed: int) -> Path:
    return ASSETS / "records" / _record_name(entry, seed)


def _record_name(entry: Entry, seed: int) -> str:
    return f"{entry.name}-seed{seed}.json.gz"


def _as_json(settings: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(settings))

"""What each table holds: which models, which measures, and over which samples."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rvos.data.shapes import KINDS, SCENARIOS
from rvos.errors import unknown
from rvos.reproduction.records import Record


@dataclass(frozen=True)
class Entry:
    """A row, which is a recipe's name, and the way in which its trained model is run."""

    row: str
    ratio: float | None = None  # of frames that become references, if not the recipe's
    rotated: bool = False  # every target is given another object's sentence

    @property
    def name(self) -> str:
        ratio = f"+ratio{self.ratio:g}" if self.ratio else ""
        return self.row + ratio + ("+rotated" if self.rotated else "")

    @property
    def indicative(self) -> bool:
        """Whether one seed is all that it gets by default."""
        return self.rotated or Entry(self.row) not in MAIN


REFERFORMER, FTF, IQT = Entry("referformer-book"), Entry("ftf-book"), Entry("iqt-book")
LOCAL, GLOBAL, HTR = Entry("htr-local-book"), Entry("htr-global-book"), Entry("htr-book")
TCE, TCE_HTR = Entry("tce-book"), Entry("tce-htr-book")
RATIOS = tuple(Entry(HTR.row, ratio) for ratio in (0.01, 0.5, 0.75))  # HTR itself has 0.25.
METHODS = (REFERFORMER, TCE, HTR, TCE_HTR)
MAIN = (*METHODS, FTF, IQT, LOCAL, GLOBAL)  # These have three seeds; one will do for the rest.

SGMG, S_HTR, X_HTR, TWO_STAGE = (Entry(f"{x}-book") for x in ("sgmg", "shtr", "xhtr", "two-stage"))
CELL_4, CELL_16 = Entry("htr-cell4-book"), Entry("htr-cell16-book")
HTR_3, HTR_10 = Entry("htr-frames3-book"), Entry("htr-frames10-book")
TCE_3, TCE_4 = Entry("tce-frames3-book"), Entry("tce-frames4-book")
HTR_PAPER, TCE_PAPER = Entry("htr-paper-book"), Entry("tce-paper-book")
LONGER = {x: Entry(x.row.replace("-book", "-long-book")) for x in (REFERFORMER, TCE, HTR)}

Group = Callable[[Record], np.ndarray]  # For each sample, whether it belongs.


def _everything(record: Record) -> np.ndarray:
    return np.ones(len(record.samples["video"]), bool)


def _labelled(label: str, value: str) -> Group:
    return lambda record: record.column(label) == value


def _lasting(above: float, at_most: float) -> Group:
    def belongs(record: Record) -> np.ndarray:
        frames = record.column("frames")
        return (above < frames) & (frames <= at_most) & (record.column("kind") != "direction")

    return belongs


BY_SCENARIO = {f"{k}: {v}": _labelled(k, v) for k, values in SCENARIOS.items() for v in values}
BY_KIND = {f"kind: {kind}": _labelled("kind", kind) for kind in KINDS}
BY_LENGTH = {
    "up to 50 frames": _lasting(0, 50),
    "51 to 80 frames": _lasting(50, 80),
    "over 80 frames": _lasting(80, np.inf),
}
GROUPS = {"all": _everything} | BY_SCENARIO | BY_KIND | BY_LENGTH


class Pair(NamedTuple):
    """A difference to take: the first entry's score minus the second's."""

    entry: Entry
    baseline: Entry

    @property
    def name(self) -> str:
        return f"{self.entry.name} - {self.baseline.name}"


@dataclass(frozen=True)
class Table:
    """Every entry of the pairs is shown under every measure, for every group of samples."""

    title: str
    pairs: tuple[Pair, ...]
    measures: tuple[str, ...] = ("J&F", "wrong_object")
    groups: tuple[str, ...] = ("all",)
    note: str = ""

    @property
    def entries(self) -> list[Entry]:
        return list(dict.fromkeys(x for pair in self.pairs for x in (pair.baseline, pair.entry)))


def _against(baseline: Entry, *entries: Entry) -> tuple[Pair, ...]:
    return tuple(Pair(entry, baseline) for entry in entries)


ACCURACY = ("J&F", "wrong_object", "J", "F")
MCS = ("MCS@0.1", "MCS@0.5", "MCS@0.9")
CONSISTENCY = ("J&F", "wrong_object", *MCS)
MEMORIES = _against(REFERFORMER, LOCAL, GLOBAL, HTR)
TCE_PARTS = _against(REFERFORMER, FTF, IQT, TCE)
TABLES = {
    "htr-1": Table("HTR Table I: the main result", _against(REFERFORMER, HTR), ACCURACY + MCS),
    "htr-sgmg": Table("HTR Table I: the memory on SgMg", _against(SGMG, S_HTR), ACCURACY + MCS),
    "htr-5": Table(
        "HTR Table V: other trackers",
        (*_against(REFERFORMER, TWO_STAGE, X_HTR, HTR), Pair(LOCAL, TWO_STAGE)),
        CONSISTENCY,
        note="The published CFBI, STCN and XMem weights were not run. two-stage-book is "
        "referformer-book with a tracker in STCN's style, and htr-local-book is that memory "
        "trained end to end. `rvos bench memory` gives the speeds.",
    ),
    "htr-6": Table("HTR Table VI: parts of the memory", MEMORIES, CONSISTENCY),
    "htr-7": Table(
        "HTR Table VII: the share of frames that are memorised",
        _against(HTR, *RATIOS),
        ACCURACY,
        note="All four share the weights of htr-book, whose own ratio is 0.25.",
    ),
    "htr-8": Table(
        "HTR Table VIII: the stride of the memory",
        _against(HTR, CELL_4, CELL_16),
        ACCURACY,
        note="Our frames are smaller, so the paper's 8, 16 and 32 become 4, 8 (htr-book) and 16.",
    ),
    "htr-9": Table(
        "HTR Table IX: frames in a training clip",
        _against(HTR, HTR_3, HTR_10),
        (*ACCURACY, "MCS@0.5"),
        note="htr-book has 5. The steps are the same, so longer clips also mean more frames seen.",
    ),
    "htr-10": Table(
        "HTR Table X: video length",
        _against(REFERFORMER, HTR),
        groups=tuple(BY_LENGTH),
        note="Direction sentences are left out: no row can learn them, and most are in short "
        "videos, which they would make look hard.",
    ),
    "tce-1": Table("TCE-RVOS Table 1: the main result", _against(REFERFORMER, TCE), ACCURACY),
    "tce-4": Table("TCE-RVOS Table 4: FTF and IQT", TCE_PARTS, ACCURACY),
    "tce-5": Table("TCE-RVOS Table 5: scenarios", TCE_PARTS, groups=tuple(BY_SCENARIO)),
    "tce-6": Table(
        "TCE-RVOS Table 6: the temporal window",
        _against(TCE, TCE_3, TCE_4),
        ACCURACY,
        note="The window is the training clip, which is 5 frames in tce-book.",
    ),
    "htr-code": Table(
        "HTR's memory as written and as released",
        _against(HTR, HTR_PAPER),
        CONSISTENCY,
        note="As written, it reads every entry and holds only the references.",
    ),
    "tce-code": Table(
        "TCE-RVOS's order as written and as released",
        _against(TCE, TCE_PAPER),
        CONSISTENCY,
        note="As written, FTF and IQT follow the attention within a frame.",
    ),
    "tce-htr": Table(
        "TCE-RVOS's referrer with HTR's memory",
        tuple(Pair(TCE_HTR, baseline) for baseline in (REFERFORMER, TCE, HTR)),
        ACCURACY + MCS,
    ),
    "tce-mcs": Table("Mask consistency of TCE-RVOS", TCE_PARTS, CONSISTENCY),
    "htr-scenarios": Table("HTR by scenario", MEMORIES, groups=tuple(BY_SCENARIO)),
    "kinds": Table(
        "Kinds of expression",
        _against(*METHODS),
        groups=tuple(BY_KIND),
        note="Direction is a negative control, and an ambiguous sentence can only be guessed.",
    ),
    "longer": Table(
        "Twice the training",
        (*_against(*LONGER.values()), *(Pair(long, short) for short, long in LONGER.items())),
        CONSISTENCY,
        note="Each long row goes on from its namesake's weights, for as many steps again.",
    ),
    "language": Table(
        "The language check",
        tuple(Pair(Entry(entry.row, rotated=True), entry) for entry in METHODS),
        note="Rotated: each target gets another object's sentence. A model that reads must fall.",
    ),
}
ROWS = list(dict.fromkeys(entry.row for table in TABLES.values() for entry in table.entries))


def choose(kind: str, names: Iterable[str], valid: Iterable[str]) -> list[str]:
    """The given names of tables or rows, checked; or all of them, if none is given."""
    chosen, valid = list(dict.fromkeys(names)), list(valid)
    for name in chosen:
        if name not in valid:
            raise unknown(kind, name, valid)
    return chosen or valid

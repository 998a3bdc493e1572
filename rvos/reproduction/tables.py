"""What each table holds, and what its paper says. The contents are in ``tables.toml``."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple, Self

from rvos.errors import unknown
from rvos.reproduction.records import BY_KIND, BY_LENGTH, BY_SCENARIO


@dataclass(frozen=True)
class Entry:
    """A row, which is a recipe's name, and the way in which its trained model is run."""

    row: str
    ratio: float | None = None  # of frames that become references, if not the recipe's
    rotated: bool = False  # every target is given another object's sentence
    selector: str = ""  # if not the recipe's
    task: str = ""  # a name in TASKS, whose videos are scored instead of the test set

    @classmethod
    def parse(cls, name: str, task: str = "") -> Self:
        name, _, selector = name.partition("+selector=")
        row, _, ratio = name.removesuffix("+rotated").partition("+ratio")
        return cls(row, float(ratio) if ratio else None, name.endswith("+rotated"), selector, task)

    @property
    def name(self) -> str:
        ratio = f"+ratio{self.ratio:g}" if self.ratio else ""
        selector = f"+selector={self.selector}" if self.selector else ""
        task = f"@{self.task}" if self.task else ""
        return self.row + ratio + ("+rotated" if self.rotated else "") + selector + task

    @property
    def indicative(self) -> bool:
        """Whether one seed is all that it gets by default."""
        return self.rotated or bool(self.task) or Entry(self.row) not in MAIN


REFERFORMER, FTF, IQT = Entry("referformer-book"), Entry("ftf-book"), Entry("iqt-book")
LOCAL, GLOBAL, HTR = Entry("htr-local-book"), Entry("htr-global-book"), Entry("htr-book")
TCE, TCE_HTR = Entry("tce-book"), Entry("tce-htr-book")
METHODS = (REFERFORMER, TCE, HTR, TCE_HTR)
MAIN = (*METHODS, FTF, IQT, LOCAL, GLOBAL)  # These have three seeds; one will do for the rest.


class Pair(NamedTuple):
    """A difference to take: the first entry's score minus the second's."""

    entry: Entry
    baseline: Entry

    @property
    def name(self) -> str:
        return f"{self.entry.name} - {self.baseline.name}"


@dataclass(frozen=True)
class Claim:
    """That a pair's difference has a sign; with ``versus``, that it differs between groups."""

    source: str
    statement: str
    pair: Pair
    measure: str = "J&F"
    group: str = "all"
    versus: str | None = None
    direction: int = +1


@dataclass(frozen=True)
class Quoted:
    """Numbers copied from a paper. Each row is their text, with spaces between the columns."""

    setting: str
    columns: Sequence[str]
    rows: dict[str, str]


@dataclass(frozen=True)
class Table:
    """Every entry is shown under every measure, for every group of samples."""

    title: str
    entries: dict[Entry, str]  # each with the paper's name for its row
    pairs: Sequence[Pair]
    claims: Sequence[Claim]
    quoted: Quoted | None
    groups: Sequence[str]
    measures: Sequence[str] = ("J&F", "wrong_object")
    heading: str = "Method"  # what the rows' names stand for
    note: str = ""

    def quoted_step(self, claim: Claim) -> float:
        """The claim's difference in the paper's own numbers."""
        quoted = self.quoted
        assert quoted
        names = [self.entries[entry] for entry in claim.pair]
        terms = claim.measure.split("-") if claim.group == "all" else [claim.group, claim.versus]
        rows = [dict(zip(quoted.columns, quoted.rows[x].split(), strict=True)) for x in names]
        first, *rest = (float(rows[0][x]) - float(rows[1][x]) for x in terms if x)
        return round(first - sum(rest), 1)

    def with_rows(self, rows: Iterable[str]) -> Self:
        """With further rows, each set against every one that the table has."""
        added = {Entry(row, task=next(iter(self.entries)).task): row for row in rows}
        pairs = [Pair(new, old) for new in added for old in self.entries if not old.rotated]
        return replace(self, entries=self.entries | added, pairs=[*self.pairs, *pairs])


def _task(spec: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """The data set and split of each group of samples. A dial has a group for each value."""
    dataset, split, dial = spec.get("dataset", "ref-shapes-2"), spec["split"], spec.get("dial")
    if not dial:
        return {"all": (dataset, split)}
    return {f"{dial} {x}": (dataset, f"{split}+{dial}={x}") for x in spec["values"]}


def _table(spec: dict[str, Any]) -> Table:
    """From a section of the file, whose header explains the keys."""
    rows, by, task = spec.pop("rows"), spec.pop("by", None), spec.pop("task", "")
    parse = partial(Entry.parse, task=task)
    entries = {parse(entry): name for name, entry, *_ in rows if entry}
    groups = {"scenario": BY_SCENARIO, "kind": BY_KIND, "length": BY_LENGTH}[by] if by else ["all"]
    groups = TASKS[task] if task else groups

    baseline = parse(spec.pop("baseline")) if "baseline" in spec else next(iter(entries))
    pairs = [Pair(*map(parse, pair)) for pair in spec.pop("pairs", [])]
    pairs = pairs or [Pair(entry, baseline) for entry in entries if entry != baseline]
    claims = [
        Claim(source, statement, Pair(Entry.parse(a), Entry.parse(b)), **dict(*options))
        for source, statement, a, b, *options in spec.pop("claims", [])
    ]

    columns, numbers = spec.pop("columns", list(groups)), {x[0]: x[2] for x in rows if x[2:]}
    if "excerpt" in spec:
        whole = BENCHMARKS[spec.pop("excerpt")]["ref-youtube-vos"]
        columns, numbers = whole["columns"], {k: whole["rows"][row] for k, row in numbers.items()}
    quoted = Quoted(spec.pop("setting"), columns, numbers) if numbers else None
    return Table(
        entries=entries, pairs=pairs, claims=claims, quoted=quoted, groups=tuple(groups), **spec
    )


_FILE = tomllib.loads(files("rvos.reproduction").joinpath("tables.toml").read_text("utf-8"))
BENCHMARKS: dict[str, dict[str, dict[str, Any]]] = _FILE["benchmarks"]  # by table and data set
TASKS = {name: _task(spec) for name, spec in _FILE["tasks"].items()}
TASK_TABLES = {name: _table(spec) for name, spec in _FILE["shapes-2"].items()}
TABLES = {name: _table(spec) for name, spec in _FILE["book"].items()}
ENTRIES = list(dict.fromkeys(entry for table in TABLES.values() for entry in table.entries))
ROWS = list(dict.fromkeys(entry.row for entry in ENTRIES))


def choose(kind: str, names: Iterable[str], valid: Iterable[str]) -> list[str]:
    """The given names of tables or rows, checked; or all of them, if none is given."""
    chosen, valid = list(dict.fromkeys(names)), list(valid)
    for name in chosen:
        if name not in valid:
            raise unknown(kind, name, valid)
    return chosen or valid

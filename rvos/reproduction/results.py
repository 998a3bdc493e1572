"""From records to a table's figures, in percent, and from those to Markdown."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from rvos.reproduction.bootstrap import MIN_SEEDS, Difference, Spread, paired_bootstrap, seed_spread
from rvos.reproduction.records import RunRecord
from rvos.reproduction.study import SEEDS, Study
from rvos.reproduction.tables import MAIN, Claim, Entry, Pair, Table

DEFAULT = Study()
NOT_RUN = "not run"
MARKS = {  # The verdicts that answer a claim are bold.
    "reproduced": "**✓ reproduced**",
    "contradicted": "**✗ contradicted**",
    "no effect": "**≈ no effect**",
    "inconclusive": "? inconclusive",
}


class Markdown(str):
    """Text that a notebook renders."""

    def _repr_markdown_(self) -> str:
        return str(self)


def grid(caption: str, heading: str, rows: Mapping[str, Mapping[str, Any]]) -> Markdown:
    """Cells by row and column, aligned so that they also read well in a terminal.

    A cell that is None has not been run, and one that is left out does not apply.
    """

    def text(cell: Any) -> str:
        return NOT_RUN if cell is None else f"{cell:z.1f}" if isinstance(cell, float) else str(cell)

    cells = [{column: text(cell) for column, cell in row.items()} for row in rows.values()]
    frame = pd.DataFrame(cells, pd.Index(list(rows), name=heading)).fillna("-")
    frame = frame.rename(columns=lambda name: name.replace("@", " @"))  # It may wrap on a phone.
    align = ["left", *["right"] * len(frame.columns)] if cells else None
    return Markdown(f"**{caption}**\n\n{frame.to_markdown(colalign=align, disable_numparse=True)}")


class TableResult:
    """One table, computed from records. It prints as Markdown.

    A figure is None if its entries have not been run, or if its group has no samples.
    """

    def __init__(
        self, table: Table, study: Study, read: Callable[[Entry], dict[int, RunRecord]]
    ) -> None:
        self.table, self.scale, self._read = table, study.scale, read
        self.caption = study.task_caption(next(iter(table.entries)).task)
        self.records = {entry: read(entry) for entry in table.entries}

    def mean(
        self, entry: Entry, measure: str = "J&F", group: str = "all", seeds: Container[int] = SEEDS
    ) -> float | None:
        """Over the group's samples, and those of the seeds that the entry has."""
        records = [record for seed, record in self._read(entry).items() if seed in seeds]
        values = [record.measure(measure)[record.within(group)] for record in records]
        return float(np.mean(values)) if np.size(values) else None

    def difference(
        self, pair: Pair, measure: str = "J&F", group: str = "all", versus: str | None = None
    ) -> Difference | None:
        """Over the seeds that both entries have. With ``versus``, less that group's difference."""
        ours, theirs = map(self._read, pair)
        seeds = [seed for seed in ours if seed in theirs]
        if not seeds:
            return None
        samples = ours[seeds[0]]
        inside, other = samples.within(group), samples.within(versus) if versus else None
        if not inside.any() or (other is not None and not other.any()):
            return None
        gains = np.array([ours[s].measure(measure) - theirs[s].measure(measure) for s in seeds])
        borrows = len(seeds) < MIN_SEEDS and any(x.indicative and not x.task for x in pair)
        spread = self._main_spread(measure, inside, other) if borrows else None
        return paired_bootstrap(gains, samples.column("video"), inside, other, spread)

    def _main_spread(
        self, measure: str, group: np.ndarray, versus: np.ndarray | None
    ) -> Spread | None:
        """How much such a difference moves from seed to seed, in the main rows that have all."""
        rows = [runs.values() for runs in map(self._read, MAIN) if len(runs) == MIN_SEEDS]
        if len(rows) < 2:
            return None
        values = np.array([[record.measure(measure) for record in row] for row in rows])
        rest = 0 if versus is None else values[..., versus].mean(-1)
        return seed_spread(values[..., group].mean(-1) - rest)

    def count(self, group: str) -> int | None:
        """The number of samples in a group."""
        records = (record for by_seed in self.records.values() for record in by_seed.values())
        return next((int(record.within(group).sum()) for record in records), None)

    def judge(self, claim: Claim) -> tuple[Difference | None, str]:
        """A claim's difference and its verdict."""
        found = self.difference(claim.pair, claim.measure, claim.group, claim.versus)
        return found, found.verdict(claim.direction) if found else NOT_RUN

    def summary(self) -> dict[str, Any]:
        """The whole table, as ``--json`` prints it."""
        table = self.table

        def figures(compute: Callable[..., Any], of: Entry | Pair) -> dict[str, Any]:
            return {g: {m: _plain(compute(of, m, g)) for m in table.measures} for g in table.groups}

        measured = {
            entry.name: {
                "seeds": list(records),
                "training_seconds": [record.training_seconds for record in records.values()],
                "scores": figures(self.mean, entry),
            }
            for entry, records in self.records.items()
        }
        claims = [
            asdict(claim) | {"pair": claim.pair.name, "difference": _plain(found), "verdict": word}
            for claim in table.claims
            for found, word in [self.judge(claim)]
        ]
        return {
            "title": table.title,
            "note": table.note,
            "scale": self.scale,
            "caption": self.caption,
            "samples": {group: self.count(group) for group in table.groups},
            "measured": measured,
            "differences": {pair.name: figures(self.difference, pair) for pair in table.pairs},
            "claims": claims,
            "quoted": asdict(table.quoted) if table.quoted else None,
        }

    def measured(self, *measures: str) -> Markdown:
        """Our rows. They keep to the seeds that all have, so that their steps are paired."""
        seeds = sorted(set(SEEDS).intersection(*filter(None, self.records.values()))) or SEEDS
        used = [str(seed) for seed in seeds if any(seed in runs for runs in self.records.values())]
        caption = f"{self.caption}, seed{'s' * (len(used) != 1)} {', '.join(used) or NOT_RUN}"
        rows: dict[str, dict[str, Any]] = {}
        for entry, name in self.table.entries.items():
            cells = self._columns(measures).items()
            rows[name] = {column: self.mean(entry, *cell, seeds) for column, cell in cells}
        if self._grouped:
            rows = {"Samples": {group: self.count(group) for group in self.table.groups}} | rows
        return self._grid(caption, measures, rows)

    def quoted(self, *measures: str) -> Markdown:
        """The paper's rows, laid out as ours, with any column that we do not measure."""
        quoted = self.table.quoted
        assert quoted, f"{self.table.title} is in neither paper"
        columns = [name for name in self._columns(measures) if name in quoted.columns]
        columns += [x for x in quoted.columns if x not in (*columns, *self.table.measures)]
        rows = {
            name: {column: numbers.split()[quoted.columns.index(column)] for column in columns}
            for name, numbers in quoted.rows.items()
        }
        return self._grid(f"Quoted: {quoted.setting}", ["J&F"], rows)

    def differences(self, *measures: str) -> Markdown:
        names, rows = self.table.entries, {}
        for pair in self.table.pairs:
            cells = {k: self.difference(pair, *cell) for k, cell in self._columns(measures).items()}
            label = f"{names[pair.entry]} minus {names[pair.baseline]}"
            if (found := next(filter(None, cells.values()), None)) and found.seeds < MIN_SEEDS:
                kind = "indicative" if found.indicative else "provisional"
                label += f" ({kind}, {found.seeds} of {MIN_SEEDS} seeds)"
            rows[label] = cells
        return self._grid(f"{self.caption}, with 95% intervals", measures, rows)

    @property
    def _grouped(self) -> bool:
        return len(self.table.groups) > 1

    def _columns(self, measures: Sequence[str]) -> dict[str, tuple[str, str]]:
        """The measure and group of each. A table of groups shows one measure at a time."""
        measures = measures or self.table.measures
        if self._grouped:
            return {g: (measures[0], g) for g in self.table.groups if self.count(g) != 0}
        return {measure: (measure, "all") for measure in measures}

    def _grid(self, caption: str, measures: Sequence[str], rows: dict[str, Any]) -> Markdown:
        """Groups are too many for a page's width, so their table lies on its side."""
        if not self._grouped:
            return grid(caption, self.table.heading, rows)
        turned = {g: {k: row.get(g, "-") for k, row in rows.items()} for g in self.table.groups}
        return grid(caption, (measures or self.table.measures)[0], turned)

    def __repr__(self) -> str:
        table = self.table
        models = "; ".join(f"{name} is `{entry.name}`" for entry, name in table.entries.items())
        parts = [f"### {table.title}", f"In our rows, {models}. {table.note}".strip()]
        for measures in [[m] for m in table.measures] if self._grouped else [[]]:
            parts += [self.measured(*measures), self.differences(*measures)]
        parts += [self.quoted()] if table.quoted else []
        return "\n\n".join(parts + ([claims_grid([self])] if table.claims else []))

    _repr_markdown_ = __repr__


def claims_grid(results: Sequence[TableResult], marked: bool = False) -> Markdown:
    """The claims of some tables: with their sources, or for a page with a sign on each verdict."""
    rows = {}
    for result in results:
        for claim in result.table.claims:
            found, verdict = result.judge(claim)
            label = claim.statement + f" ({claim.measure})" * (claim.measure not in claim.statement)
            for word, sign in MARKS.items() if marked else ():
                verdict = verdict.replace(word, sign)
            step = f"{result.table.quoted_step(claim):+.1f}"
            rows[label] = {"Difference": found, "Verdict": verdict, "Quoted step": step}
            rows[label] |= {} if marked else {"Source": claim.source}
    return grid(f"{results[0].caption}, with 95% intervals", "The paper's claim", rows)


def read_tables(*tables: str, study: Study = DEFAULT) -> dict[str, TableResult]:
    """The named tables, or all, from the records that exist. Nothing is trained or written."""
    read = cache(study.records)
    return {k: TableResult(table, study, read) for k, table in study.tables(*tables).items()}


def _plain(figure: Difference | float | None) -> dict[str, Any] | float | None:
    return asdict(figure) if isinstance(figure, Difference) else figure

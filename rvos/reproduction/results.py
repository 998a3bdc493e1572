"""From records to a table's figures: means, differences and verdicts, in percent."""

from collections.abc import Container
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from rvos.reproduction.bootstrap import MIN_SEEDS, Difference, Spread, paired_bootstrap, seed_spread
from rvos.reproduction.layout import markdown
from rvos.reproduction.papers import CLAIMS, QUOTED, Claim
from rvos.reproduction.records import Record
from rvos.reproduction.study import SCALES, SEEDS, Study
from rvos.reproduction.tables import GROUPS, MAIN, TABLES, Entry, Pair


class TableResult:
    """One table, computed from a study's records. It prints as Markdown.

    A figure is None if its entries have not been run, or if its group has no samples.
    """

    def __init__(self, name: str, study: Study) -> None:
        self.name, self.table, self.scale = name, TABLES[name], study.scale
        self.study = study
        self.claims, self.quoted = CLAIMS.get(name, []), QUOTED.get(name)
        self.records = {entry: study.records(entry) for entry in self.table.entries}

    def mean(
        self, entry: Entry, measure: str = "J&F", group: str = "all", seeds: Container[int] = SEEDS
    ) -> float | None:
        """Over the group's samples, and those of the seeds that the entry has."""
        records = [record for seed, record in self.records[entry].items() if seed in seeds]
        values = [record.measure(measure)[GROUPS[group](record)] for record in records]
        return float(np.mean(values)) if np.size(values) else None

    def difference(
        self, pair: Pair, measure: str = "J&F", group: str = "all", versus: str | None = None
    ) -> Difference | None:
        """Over the seeds that both entries have. With ``versus``, less that group's difference."""
        ours, theirs = (self.records[entry] for entry in pair)
        seeds = [seed for seed in ours if seed in theirs]
        if not seeds:
            return None
        samples = ours[seeds[0]]
        inside, other = GROUPS[group](samples), GROUPS[versus](samples) if versus else None
        if not inside.any() or (other is not None and not other.any()):
            return None
        gains = np.array([ours[s].measure(measure) - theirs[s].measure(measure) for s in seeds])
        borrows = len(seeds) < MIN_SEEDS and any(entry.indicative for entry in pair)
        spread = self._main_spread(measure, inside, other) if borrows else None
        return paired_bootstrap(gains, samples.column("video"), inside, other, spread)

    def summary(self) -> dict[str, Any]:
        """The whole table, as ``--json`` prints it."""
        table = self.table
        measured = {
            entry.name: {
                "seeds": list(records),
                "training_seconds": [record.training_seconds for record in records.values()],
                "scores": {
                    group: {measure: self.mean(entry, measure, group) for measure in table.measures}
                    for group in table.groups
                },
            }
            for entry, records in self.records.items()
        }
        differences = {
            pair.name: {
                group: {m: _plain(self.difference(pair, m, group)) for m in table.measures}
                for group in table.groups
            }
            for pair in table.pairs
        }
        return {
            "title": table.title,
            "note": table.note,
            "scale": self.scale,
            "caption": SCALES[self.scale].caption,
            "samples": {group: self._count(group) for group in table.groups},
            "measured": measured,
            "differences": differences,
            "claims": [self._judge(claim) for claim in self.claims],
            "quoted": asdict(self.quoted) if self.quoted else None,
        }

    def __repr__(self) -> str:
        return markdown(self.summary())

    _repr_markdown_ = __repr__

    @cached_property
    def _main_records(self) -> list[list[Record]]:
        """Of the main rows that have all their seeds."""
        rows = [list(self.study.records(entry).values()) for entry in MAIN]
        return [records for records in rows if len(records) == MIN_SEEDS]

    def _main_spread(
        self, measure: str, group: np.ndarray, versus: np.ndarray | None
    ) -> Spread | None:
        """How much such a difference moves from seed to seed in the main tables."""
        if len(self._main_records) < 2:
            return None
        values = np.array([[x.measure(measure) for x in row] for row in self._main_records])
        rest = 0 if versus is None else values[..., versus].mean(-1)
        return seed_spread(values[..., group].mean(-1) - rest)

    def _count(self, group: str) -> int | None:
        records = (record for by_seed in self.records.values() for record in by_seed.values())
        return next((int(GROUPS[group](record).sum()) for record in records), None)

    def _judge(self, claim: Claim) -> dict[str, Any]:
        found = self.difference(claim.pair, claim.measure, claim.group, claim.versus)
        verdict = found.verdict(claim.direction) if found else "not run"
        outcome = {"pair": claim.pair.name, "difference": _plain(found), "verdict": verdict}
        return asdict(claim) | outcome


def _plain(difference: Difference | None) -> dict[str, Any] | None:
    return asdict(difference) if difference else None

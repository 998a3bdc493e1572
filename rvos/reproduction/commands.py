"""What can be done with a study: read its tables, complete it, and ship it."""

import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from rvos.errors import RvosError
from rvos.files import atomic
from rvos.hardware import choose_device
from rvos.reproduction.results import TableResult
from rvos.reproduction.running import complete
from rvos.reproduction.study import (
    PRETRAINED,
    SCALES,
    SEEDS,
    Study,
    shipped_record,
    shipped_weights,
)
from rvos.reproduction.tables import MAIN, ROWS, TABLES, Entry, choose
from rvos.training.recipes import RECIPES

DEFAULT = Study()
Plan = dict[tuple[str, int], list[Entry]]  # The entries of each run, by row and seed.


def read_tables(*tables: str, study: Study = DEFAULT) -> dict[str, TableResult]:
    """The named tables, or all, from the records that exist. Nothing is trained or written."""
    return {name: TableResult(name, study) for name in choose("table", tables, TABLES)}


def reproduce(
    *tables: str,
    study: Study = DEFAULT,
    rows: Iterable[str] = (),
    seeds: Iterable[int] = (),
    device: str | None = None,
) -> dict[str, TableResult]:
    """Train and evaluate what the tables lack, or only some rows and seeds of it, and read them."""
    choose_device(device)
    missing = _missing(_plan(tables, study, rows, seeds), study)
    if missing and not study.pretrains and not study.pretrained.exists():
        raise RvosError(f"{study.pretrained} is missing; add --pretrain to train your own")
    _announce(missing, study)
    try:
        for (row, seed), entries in missing.items():
            print(f"{row}, seed {seed}", file=sys.stderr)
            complete(study, row, seed, entries, device)
    except OSError as error:
        raise RvosError(f"cannot use {study.folder} ({error}); choose another --out") from error
    return read_tables(*tables, study=study)


def ship(
    *tables: str, study: Study = DEFAULT, rows: Iterable[str] = (), seeds: Iterable[int] = ()
) -> list[Path]:
    """Copy a study's own records, and its first seed's weights, into the package."""
    if study.pretrains:
        raise RvosError("only book-scale runs from the shipped pre-training can ship; run those")
    copies = {}
    for (row, seed), entries in _plan(tables, study, rows, seeds).items():
        for entry in entries:
            if study.own_record(entry, seed).exists() and study.record(entry, seed):
                copies[shipped_record(entry, seed)] = study.own_record(entry, seed)
                if seed == SEEDS[0] and not _repeats_a_model(row):
                    copies[shipped_weights(row)] = study.weights(row, seed)
    if not copies:
        raise RvosError(f"{study.folder} holds no such records; give the --out of finished runs")
    try:
        for target, source in copies.items():
            with atomic(target) as temporary:
                shutil.copyfile(source, temporary)
    except OSError as error:
        raise RvosError(f"cannot ship ({error}); use a checkout, and keep the runs") from error
    return list(copies)


def _plan(tables: Iterable[str], study: Study, rows: Iterable[str], seeds: Iterable[int]) -> Plan:
    """Seed by seed, so that every table has a first figure early."""
    needed = dict.fromkeys(e for t in choose("table", tables, TABLES) for e in TABLES[t].entries)
    rows, seeds = choose("row", rows, ROWS), list(seeds)
    if not set(seeds) <= set(SEEDS):
        raise RvosError(f"the tables use the seeds {SEEDS}; choose among them")
    plan = {
        (row, seed): [
            entry
            for entry in needed
            if entry.row == row and (seeds or seed == SEEDS[0] or not entry.indicative)
        ]
        for seed in seeds or SCALES[study.scale].seeds
        for row in rows
    }
    if not any(plan.values()):
        raise RvosError(f"these tables do not use {', '.join(rows)}; name other tables or rows")
    return {run: entries for run, entries in plan.items() if entries}


def _missing(plan: Plan, study: Study) -> Plan:
    """The runs that lack a record, each after the run whose weights it starts from."""
    missing: Plan = {}
    for (row, seed), entries in plan.items():
        if all(study.record(entry, seed) for entry in entries):
            continue
        if study.pretrains:
            missing[PRETRAINED, 0] = []
        first = RECIPES[row].init
        if first != PRETRAINED and not study.find_weights(first, seed):
            missing |= _plan((), study, [first], [seed])  # Its new weights hide all old records.
        missing[row, seed] = entries
    return missing


def _repeats_a_model(row: str) -> bool:
    """Whether a row is a main row's model, trained in another way. Only its records ship."""
    return Entry(row).indicative and any(RECIPES[x.row].model == RECIPES[row].model for x in MAIN)


def _announce(missing: Plan, study: Study) -> None:
    if missing:
        print(f"Missing from {study.folder}:", file=sys.stderr)
    for (row, seed), entries in missing.items():
        work = [f"evaluate {e.name}" for e in entries if not study.record(e, seed)]
        if not study.weights(row, seed).exists():
            work.insert(0, f"train to step {study.recipe(row, seed).steps}")
        if work:
            print(f"  {row}, seed {seed}: {', '.join(work)}", file=sys.stderr)

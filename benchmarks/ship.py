"""Copy the records of `rvos reproduce`, and its first seed's weights, into this checkout.

Usage: python benchmarks/ship.py [TABLE...] [--dataset D] [--out DIR] [--rows ROW...] [--seeds S...]
"""

import shutil
from argparse import ArgumentParser
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rvos.errors import RvosError
from rvos.files import atomic
from rvos.reproduction.running import plan
from rvos.reproduction.study import PRETRAINED, SEEDS, Study, shipped_record, shipped_weights
from rvos.reproduction.tables import HTR, MAIN, REFERFORMER, TCE, Entry
from rvos.training.recipes import RECIPES


def ships_weights(row: str, dataset: str) -> bool:
    """Not if it is a main row's model, trained in another way. Ref-Shapes 2 ships three."""
    if dataset == "ref-shapes-2":
        return Entry(row) in (REFERFORMER, TCE, HTR)
    return Entry(row) in MAIN or all(RECIPES[x.row].model != RECIPES[row].model for x in MAIN)


def ship(
    study: Study, tables: Iterable[str] = (), rows: Iterable[str] = (), seeds: Iterable[int] = ()
) -> list[Path]:
    """Returns the files to commit."""
    copies = {}
    if study.weights(PRETRAINED, 0).exists():
        study = replace(study, pretrain=True)
        copies[shipped_weights(PRETRAINED, study.dataset)] = study.weights(PRETRAINED, 0)
    for (row, seed), entries in plan(tables, study, rows, seeds).items():
        for entry in entries:
            if study.own_record(entry, seed).exists() and study.record(entry, seed):
                copies[shipped_record(entry, seed, study.dataset)] = study.own_record(entry, seed)
                if seed == SEEDS[0] and ships_weights(row, study.dataset):
                    copies[shipped_weights(row, study.dataset)] = study.weights(row, seed)
    if not copies or not all(map(Path.exists, copies.values())):
        raise RvosError(f"{study.folder} lacks records or their weights; give another --out")
    for target, source in copies.items():
        with atomic(target) as temporary:
            shutil.copyfile(source, temporary)
    return list(copies)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", metavar="TABLE", nargs="*")
    parser.add_argument("--dataset", default=Study.dataset, metavar="D")
    parser.add_argument("--out", default=Study.out, metavar="DIR")
    parser.add_argument("--rows", nargs="+", default=(), metavar="ROW")
    parser.add_argument("--seeds", nargs="+", default=(), type=int, metavar="S")
    args = parser.parse_args()
    try:
        study = Study(out=args.out, dataset=args.dataset)
        print(*ship(study, args.tables, args.rows, args.seeds), sep="\n")
    except RvosError as error:
        parser.exit(2, f"{error}\n")

"""``rvos reproduce``."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from rvos.errors import RvosError, unknown

SCALES = ("book", "smoke", "paper")


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("reproduce", help="re-run the papers' tables")
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("tables", metavar="TABLE", nargs="*", help="such as htr-1 or tce-5 (default: all)")
    add(
        "--scale",
        default="book",
        help="book (default): Ref-Shapes; paper: the real data; smoke: a meaningless quick run",
    )
    add("--dataset", metavar="D", help="book and smoke: ref-shapes (default) or ref-shapes-2")
    add("--data", default="data", metavar="DIR", help="paper: holds the data sets (default: data)")
    add("--out", default="runs/reproduce", metavar="DIR", help="default: %(default)s")
    add("--rows", nargs="+", default=(), metavar="ROW", help="run only these, such as htr-book")
    add("--recipe", action="append", default=[], metavar="TOML", help="add a row of your own")
    add("--seeds", nargs="+", default=(), type=int, metavar="S", help="run only these of 0 1 2")
    add("--fresh", action="store_true", help="ignore the shipped records, or released weights")
    add("--pretrain", action="store_true", help="do the pre-training too")
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--jobs", default=1, type=int, metavar="N", help="processes to share the work (default: 1)")
    add("--json", action="store_true", help="print one JSON object")
    add("--no-notebooks", action="store_true", help="do not execute the chapters on the results")
    add("--no-train", action="store_true", help="only print what the existing records say")


def run(args: Namespace) -> None:
    if args.scale not in SCALES:
        raise unknown("scale", args.scale, SCALES)
    (run_paper if args.scale == "paper" else run_book)(args)


def run_paper(args: Namespace) -> None:
    if args.recipe or args.seeds or args.dataset or args.jobs != 1:
        raise RvosError(
            "--dataset, --jobs, --recipe and --seeds are for Ref-Shapes; "
            "leave them out at --scale paper"
        )
    from rvos.reproduction.paper_scale import PaperStudy, paper_markdown, reproduce_paper

    study = PaperStudy(args.out, args.data, args.fresh, args.pretrain)
    with redirect_stdout(sys.stderr):
        tables = reproduce_paper(
            *args.tables, study=study, rows=args.rows, device=args.device, run=not args.no_train
        )
    parts = [paper_markdown(part) for table in tables.values() for part in table]
    print(json.dumps(tables, indent=2) if args.json else "\n\n".join(parts))


def run_book(args: Namespace) -> None:
    from rvos.reproduction import Study, read_tables, reproduce
    from rvos.reproduction.chapters import run_chapters

    recipes = {Path(file).stem: file for file in args.recipe}
    if len(recipes) < len(args.recipe):
        raise RvosError("two recipes' files have one name, which names the row; rename one")
    dataset = args.dataset or Study.dataset
    study = Study(args.scale, args.out, args.fresh, args.pretrain, recipes, dataset)
    choice = {"study": study, "rows": args.rows, "seeds": args.seeds, "jobs": args.jobs}
    with redirect_stdout(sys.stderr):  # Whatever a library prints must not spoil the JSON.
        if args.no_train:
            results = read_tables(*args.tables, study=study)
        else:
            results = reproduce(*args.tables, device=args.device, **choice)
    if args.json:
        print(json.dumps({name: result.summary() for name, result in results.items()}, indent=2))
    else:
        print(*results.values(), sep="\n\n")
    if not (args.no_train or args.no_notebooks or recipes):
        sys.stdout.flush()
        with redirect_stdout(sys.stderr):
            run_chapters(results, study, min(args.seeds, default=0), args.device)

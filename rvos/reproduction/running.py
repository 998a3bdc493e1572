"""Train and evaluate what a study lacks, and check a record against its weights."""

import json
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from tqdm.auto import tqdm

import rvos
from rvos.data import Expression
from rvos.data.reading import read_json
from rvos.errors import RvosError
from rvos.evaluation.predictions import predict_video
from rvos.evaluation.scoring import score_video
from rvos.files import atomic
from rvos.loading.weights import write_weights
from rvos.reproduction.records import RunRecord, tabulate, write_record
from rvos.reproduction.results import DEFAULT, TableResult, read_tables
from rvos.reproduction.study import PRETRAINED, SCALES, SEEDS, Scored, Study, digest, load_entry
from rvos.reproduction.tables import ROWS, Entry, choose
from rvos.runtime.hardware import choose_device
from rvos.runtime.release import made_by
from rvos.training.run_folder import RunFolder

Plan = dict[tuple[str, int], list[Entry]]  # The entries of each run, by row and seed.
# Machines round differently, and a pixel matters more to one frame's J than to a mean.
TOLERANCES = {"j": 0.002, "f": 0.002, "min_j": 0.02, "wrong_object": 0.02}


def reproduce(
    *tables: str,
    study: Study = DEFAULT,
    rows: Iterable[str] = (),
    seeds: Iterable[int] = (),
    device: str | None = None,
    jobs: int = 1,
) -> dict[str, TableResult]:
    """Train and evaluate what the tables lack, or only some rows and seeds of it, and read them."""
    choose_device(device)
    if jobs < 1 or (jobs > 1 and study.recipes):
        raise RvosError(f"jobs cannot be {jobs}; give 1 or more, and 1 with rows of your own")
    missing = _missing(plan(tables, study, rows, seeds), study)
    for (row, seed), entries in missing.items():
        left = [f"evaluate {e.name}" for e in entries if not study.record(e, seed)]
        if not study.weights(row, seed).exists():
            left.insert(0, f"train to step {study.recipe(row, seed).steps}")
        print(f"To do for {row}, seed {seed}: {', '.join(left)}", file=sys.stderr)
    records = [(entry, seed) for (_, seed), entries in missing.items() for entry in entries]
    try:
        if jobs == 1:
            for entry, seed in records:
                measure(study, entry, seed, device)
        else:  # All training comes first, so that few processes wait for weights.
            work = [partial(train_row, study, *run, device) for run in missing]
            _in_processes(work + [partial(measure, study, *x, device) for x in records], jobs)
    except OSError as error:
        raise RvosError(f"cannot use {study.folder} ({error}); choose another --out") from error
    return read_tables(*tables, study=study)


def plan(tables: Iterable[str], study: Study, rows: Iterable[str], seeds: Iterable[int]) -> Plan:
    """Seed by seed, so that every table has a first figure early."""
    needed = dict.fromkeys(e for table in study.tables(*tables).values() for e in table.entries)
    rows, seeds = choose("row", rows, [*ROWS, *study.recipes]), list(seeds)
    if not set(seeds) <= set(SEEDS):
        raise RvosError(f"the tables use the seeds {SEEDS}; choose among them")
    runs: Plan = {}
    for seed in seeds or SCALES[study.scale].seeds:
        for entry in needed:
            if entry.row in rows and (seeds or seed == SEEDS[0] or not entry.indicative):
                runs.setdefault((entry.row, seed), []).append(entry)
    if not runs:
        raise RvosError(f"these tables do not use {', '.join(rows)}; name other tables or rows")
    return runs


def _missing(runs: Plan, study: Study) -> Plan:
    """The runs that lack a record, each after the run whose weights it starts from."""
    missing: Plan = {}

    def add(row: str, seed: int, entries: list[Entry]) -> None:
        first, start = study.start_row(row), study.start(row, seed)
        if start and not start.exists():
            if first and first != PRETRAINED:  # Its new weights hide all its old records.
                add(first, seed, plan((), study, [first], [seed])[first, seed])
            elif study.pretrains:
                missing[PRETRAINED, 0] = []
            else:
                raise RvosError(f"{start} is missing; add --pretrain to train your own")
        missing[row, seed] = list(dict.fromkeys(missing.get((row, seed), []) + entries))

    for (row, seed), entries in runs.items():
        if not all(study.record(entry, seed) for entry in entries):
            add(row, seed, entries)
    return missing


def _in_processes(work: Sequence[Callable[[], None]], jobs: int) -> None:
    """In order, each in the first process that is free. The processes share out the threads."""
    threads, spawn = max(1, torch.get_num_threads() // jobs), get_context("spawn")
    with ProcessPoolExecutor(jobs, spawn, torch.set_num_threads, (threads,)) as pool:
        list(pool.map(operator.call, work))


def train_row(study: Study, row: str, seed: int, device: str | None = None) -> None:
    """Do what is left of a run, and of the one that it starts from. A second process waits."""
    recipe, first, start = study.recipe(row, seed), study.start_row(row), study.start(row, seed)
    if first and start and not start.exists():
        train_row(study, first, 0 if first == PRETRAINED else seed, device)
    weights = study.weights(row, seed)
    run, note = weights.with_name("run"), weights.with_name("setup.json")
    weights.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(weights.with_name(".lock")):
        if not note.exists():
            with atomic(note) as temporary:
                temporary.write_text(json.dumps(study.setup(row, seed), indent=1))
        study.check(read_json(note), row, seed, note.parent)
        if not weights.exists():
            print(f"Working in {weights.parent}", file=sys.stderr)
            if start and start.is_relative_to(study.folder):
                recipe = recipe.replace(init=str(start))
            rvos.train(recipe, run, resume=True, device=device, precision="fp32")
            write_weights(rvos.load(run, device="cpu").network, weights, torch.float16)


def measure(study: Study, entry: Entry, seed: int, device: str | None = None) -> None:
    """Write an entry's record, unless it has one. A second process waits."""
    train_row(study, entry.row, seed, device)
    weights = study.weights(entry.row, seed)
    with FileLock(weights.with_name(f".{entry.name}.lock")):
        if study.record(entry, seed) is None:
            log = RunFolder(weights.with_name("run")).log.read_text().splitlines()
            seconds = round(sum(json.loads(line)["seconds"] for line in log), 1)
            progress = tqdm(study.videos(entry), entry.name, unit="video", leave=False)
            samples = _score(entry, weights, device, progress)
            setup = study.setup(entry.row, seed) | study.fingerprint(entry, seed)
            record = RunRecord(setup, digest(weights), seconds, samples, made_by())
            write_record(record, study.own_record(entry, seed))


def recheck(
    study: Study, entry: Entry, seed: int = 0, device: str | None = None, videos: int = 4
) -> int:
    """Score some videos again, and raise unless the record agrees.

    Returns the number of samples compared, which is 0 without a record or its weights.
    """
    record, weights = study.record(entry, seed), study.find_weights(entry.row, seed)
    if record is None or weights is None:
        return 0
    fault = f"the record of {entry.name}, seed {seed}, does not fit {weights}"
    remedy = "restore both, or measure again with --fresh and a new --out"
    if digest(weights) != record.weights:
        raise RvosError(f"{fault} (another hash); {remedy}")
    random = np.random.default_rng([seed, *entry.name.encode()])  # Each record has its own draw.
    scored = study.videos(entry)
    drawn = sorted(random.permutation(len(scored))[:videos])
    again = _score(entry, weights, device, [scored[place] for place in drawn])
    chosen = np.isin(np.cumsum(record.column("expression") == "0") - 1, drawn)
    for column, tolerance in TOLERANCES.items():
        if not np.allclose(record.column(column)[chosen], again[column], rtol=0, atol=tolerance):
            raise RvosError(f"{fault} (another {column}); {remedy}")
    return int(chosen.sum())


def _score(
    entry: Entry, weights: Path, device: str | None, videos: Iterable[Scored]
) -> dict[str, list]:
    """A record's columns, for some of its videos."""
    model, scored = load_entry(entry, weights, device), []
    for group, split, index in videos:
        video = split[index]
        if entry.task:
            video.expressions = [
                replace(x, labels={**x.labels, "group": group}) for x in video.expressions
            ]
        if entry.rotated:
            video.expressions = rotate(video.expressions)
        predictions = predict_video(model, video, "video")
        scored += score_video(video, predictions, "video", derive=False).records
    return tabulate(scored)


def rotate(expressions: Sequence[Expression]) -> list[Expression]:
    """Give each target the next sentence of its video that fits only another object."""
    rotated = []
    for index, own in enumerate(expressions):
        others = [*expressions[index + 1 :], *expressions[:index]]
        foreign = (e for e in others if e.objects != own.objects and e.labels["ambiguity"] == "no")
        rotated.append(replace(own, text=next(foreign, own).text))
    return rotated

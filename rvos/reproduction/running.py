"""Train one row with one seed, and make its records."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from filelock import FileLock
from tqdm.auto import tqdm

import rvos
from rvos.data import Expression
from rvos.data.reading import read_json
from rvos.data.shapes import RefShapes
from rvos.evaluation.predictions import predict_video
from rvos.evaluation.scoring import score_video
from rvos.files import atomic
from rvos.reproduction.records import Record, tabulate, write_record
from rvos.reproduction.study import SCALES, Study, digest
from rvos.reproduction.tables import Entry
from rvos.training.run_folder import RunFolder
from rvos.weights import write_weights


def complete(
    study: Study, row: str, seed: int, entries: Sequence[Entry], device: str | None = None
) -> None:
    """Do what is left of a run and of its entries' records. A second process waits its turn."""
    weights = study.weights(row, seed)
    weights.parent.mkdir(parents=True, exist_ok=True)
    run, setup = RunFolder(weights.with_name("run")), study.setup(row, seed)
    with FileLock(weights.with_name(".lock")):
        _claim_folder(study, row, seed)
        if not weights.exists():
            recipe = study.recipe(row, seed)
            if start := study.own_start(row, seed):
                recipe = recipe.replace(init=str(start))
            rvos.train(recipe, run.path, resume=True, device=device)
            write_weights(rvos.load(run.path, device="cpu").network, weights, torch.float16)
        seconds = sum(json.loads(line)["seconds"] for line in run.log.read_text().splitlines())
        for entry in entries:
            if study.record(entry, seed) is None:
                samples = measure(study, entry, weights, device)
                record = Record(setup, digest(weights), round(seconds, 1), samples)
                write_record(record, study.own_record(entry, seed))


def _claim_folder(study: Study, row: str, seed: int) -> None:
    """Note a new run's setup beside it, and refuse to continue a run that has another."""
    note = study.weights(row, seed).with_name("setup.json")
    if not note.exists():
        with atomic(note) as temporary:
            temporary.write_text(json.dumps(study.setup(row, seed), indent=1))
    study.check(read_json(note), row, seed, note.parent)


def measure(
    study: Study, entry: Entry, weights: Path, device: str | None, limit: int | None = None
) -> dict[str, list]:
    """A record's columns. With a ``limit``, for only that many videos, and with no progress bar."""
    scale, scored = SCALES[study.scale], []
    model = rvos.load(weights, device=device, precision="fp32")
    if entry.ratio:
        model = model.with_settings(ratio=entry.ratio)
    videos = RefShapes(scale.split)
    indices = range(scale.videos or len(videos))
    for index in indices[:limit] if limit else tqdm(indices, entry.name, unit="video", leave=False):
        video = videos[index]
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
        rotated.append(replace(own, text=next(foreign).text))
    return rotated

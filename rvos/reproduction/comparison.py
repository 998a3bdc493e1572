"""``rvos.compare``: the paired difference between any two models, or groups of seeds."""

import fnmatch
import os
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from glob import glob
from itertools import product
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import rvos
from rvos.data import Folder
from rvos.errors import RvosError
from rvos.evaluation import Record, evaluate
from rvos.evaluation.report import PRECISION_THRESHOLDS
from rvos.evaluation.selection import Selection
from rvos.reproduction import bootstrap, study
from rvos.reproduction.bootstrap import MIN_SEEDS, Difference, Spread, paired_bootstrap
from rvos.reproduction.records import MCS, RunRecord, read_record, tabulate
from rvos.reproduction.tables import ENTRIES
from rvos.segmenter import Segmenter

Model = Folder | Segmenter
SHIPPED = {  # The records of the test sets, such as htr-book-2-seed0.
    f"{replace(entry, row=entry.row + suffix).name}-seed{seed}": (entry, seed, dataset)
    for (dataset, suffix), entry, seed in product(study.SUFFIXES.items(), ENTRIES, study.SEEDS)
    if study.shipped_record(entry, seed, dataset).exists()
}


class Comparison(dict[str, dict[str, float]]):
    """The ``mean``, ``low`` and ``high`` of A minus B for each measure, in points."""

    def __init__(self, caption: str, a: list[pd.DataFrame], b: list[pd.DataFrame]) -> None:
        """Each side has a table for each of its seeds, of samples by measures."""
        self.caption, self.means, self.differences = caption, {}, {}
        for measure in a[0]:
            ours, theirs = (np.array([x[measure] for x in side]) for side in (a, b))  # S×N
            self.means[measure] = {"A": float(ours.mean()), "B": float(theirs.mean())}
            found = self.differences[measure] = _difference(ours, theirs, a[0].index.to_numpy())
            self[measure] = {"mean": found.mean, "low": found.low, "high": found.high}
        if min(len(a), len(b)) < MIN_SEEDS:
            self.caption += f"\nProvisional: a claim on a method needs {MIN_SEEDS} seeds a side."

    def __repr__(self) -> str:
        table = pd.DataFrame(self.means).T
        table["A minus B [95% interval]"] = list(map(str, self.differences.values()))
        return f"{self.caption}\n\n{table.to_string(float_format='%.1f', col_space=6)}"

    def plot(self, axes: Axes | None = None) -> Axes:
        """Draw the intervals as the chapters do."""
        axes = axes or plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
        bootstrap.plot_intervals(axes, self.differences)
        lines = self.caption.splitlines()
        title = "\n".join(textwrap.fill(x, 72, break_on_hyphens=False) for x in lines)
        axes.set_title(title, loc="left", size=9, parse_math=False)
        axes.set_xlabel("A minus B, in points, with 95% intervals")
        return axes


def compare(
    a: Model | Sequence[Model],
    b: Model | Sequence[Model],
    dataset: str,
    root: Folder | None = None,
    *,
    out: Folder | None = None,
    fresh: bool = False,
    device: str | None = None,
    precision: str | None = None,
    **choice: Any,
) -> Comparison:
    """Score two models on the same videos, and give A minus B with 95% intervals.

    Args:
        a: a model, or what `rvos.load` opens. Or a group of seeds: a list of those, or a pattern
            such as ``"runs/mine-seed*"`` or, for the shipped records, ``"htr-book-seed*"``.
        b: likewise.
        out: a folder that keeps the evaluations, so that no model is scored twice.
        fresh: ignore the shipped records.
        precision: fp32 by default, as in the shipped records.
        choice: ``split``, ``limit``, ``seed`` or ``videos``, as in an evaluation.
    """
    chosen = Selection(dataset, root, **choice)
    if not chosen.has_masks:
        raise RvosError(f"the split {chosen.split!r} has no masks here; choose another --split")
    given = {name for name, value in choice.items() if value is not None} - {"split", "limit"}
    usable = chosen.split == "test" and not (given or fresh)
    recorded = {name for name, (*_, source) in SHIPPED.items() if usable and source == dataset}

    def open_group(group: Model | Sequence[Model]) -> list[str | Segmenter]:
        """Its models, and the names of its shipped records. A mistake shows before any work."""
        members: dict[str, str | Segmenter] = {}
        for model in _members(group):
            if isinstance(model, str) and model in SHIPPED:
                if model not in recorded:
                    raise RvosError(
                        f"{model} is a shipped record of the test split of {SHIPPED[model][2]}, "
                        "and cannot be scored again; give a model from `rvos models`, or a run"
                    )
            elif isinstance(model, Segmenter):
                model = replace(model)  # A copy hashes its weights anew, in case they were edited.
            else:
                model = rvos.load(model, device=device, precision=precision or "fp32")
            key = model if isinstance(model, str) else (_record_of(model) or model.fingerprint)
            if key in members:
                raise RvosError(f"a group holds {_name(model)} twice; give each seed once")
            members[key] = key if key in recorded else model
        return list(members.values())

    def scores(member: str | Segmenter) -> pd.DataFrame:
        if isinstance(member, str):
            table = _by_sequence(_shipped(member))
            return table[table.index.isin(table.index.unique()[: len(chosen)])]
        name = f"{dataset}-{chosen.split}-{chosen.seed}-{member.fingerprint[:16]}"
        report = evaluate(member, dataset, root, out=out and Path(out, name), **choice)
        if "mean_IoU" in report.summary:
            return _by_frame(report.records)
        return _by_sequence(RunRecord({}, "", 0, tabulate(report.matched or report.records)))

    groups = {"A": open_group(a), "B": open_group(b)}
    lines = [f"{side}: {', '.join(map(_name, group))}" for side, group in groups.items()]
    shipped = sum(isinstance(x, str) for group in groups.values() for x in group)
    lines += [f"{dataset} ({chosen.split}); videos: {len(chosen)}; shipped records: {shipped}"]
    return Comparison("\n".join(lines), *([scores(x) for x in group] for group in groups.values()))


def _members(group: Model | Sequence[Model]) -> list[Model]:
    """A list's items, or those between a text's commas, with each pattern's matches in order."""
    if not group:
        raise RvosError("a model's name, or a group of seeds, is empty; give at least one model")
    if isinstance(group, Segmenter):
        return [group]
    if not isinstance(group, str | os.PathLike):
        return [member for item in group for member in _members(item)]
    path = Path(group).expanduser()
    if path.exists():
        return [group]
    if "," in str(group):
        return _members([name.strip() for name in str(group).split(",")])
    matches = sorted(glob(str(path))) or fnmatch.filter(SHIPPED, str(group))  # noqa: PTH207
    return [*matches] or [group]


def _name(member: str | Segmenter) -> str:
    return member if isinstance(member, str) else member.name


def _record_of(model: Segmenter) -> str | None:
    """The shipped record of just these weights, settings and precision, if there is one."""
    for name, (entry, seed, dataset) in SHIPPED.items():
        row = entry.row + study.SUFFIXES[dataset]
        weights = study.shipped_weights(entry.row, dataset)
        plausible = (row, seed, entry.rotated) == (model.name, 0, False) and weights.exists()
        if plausible and study.load_entry(entry, weights, "cpu").fingerprint == model.fingerprint:
            return name if _shipped(name).weights == study.digest(weights) else None
    return None


def _shipped(name: str) -> RunRecord:
    """Checked against the present recipe and benchmark, by a study with no runs of its own."""
    entry, seed, dataset = SHIPPED[name]
    record = read_record(path := study.shipped_record(entry, seed, dataset))
    study.Study(out=study.ASSETS, dataset=dataset).check(record.setup, entry.row, seed, path)
    return record


def _by_sequence(record: RunRecord) -> pd.DataFrame:
    """Each sequence is a sample, indexed by its video. A column's mean is the measure."""
    measures = {name: record.measure(name) for name in ("J&F", "J", "F", *MCS, "wrong_object")}
    return pd.DataFrame(measures, record.column("video")).dropna(axis="columns")


def _by_frame(records: Sequence[Record]) -> pd.DataFrame:
    """Each annotated frame of a sentence is a sample, as in A2D-Sentences and RefCOCO.

    Overall IoU is a ratio of sums, R = ΣI / ΣU. The delta method makes it a mean, of
    R + (I − R·U) / mean(U).
    """
    frames, iou = [len(x.j) for x in records], np.concatenate([x.j for x in records])
    videos = np.repeat([x.video for x in records], frames)
    shares = [(x.intersection / len(x.j), x.union / len(x.j)) for x in records]
    intersection, union = np.repeat(shares, frames, axis=0).T
    overall = np.ones(len(iou))
    if union.any():
        ratio = intersection.sum() / union.sum()
        overall = ratio + (intersection - ratio * union) / union.mean()
    measures = {f"P@{threshold}": iou > threshold for threshold in PRECISION_THRESHOLDS}
    return 100.0 * pd.DataFrame(measures | {"overall_IoU": overall, "mean_IoU": iou}, videos)


def _difference(a: np.ndarray, b: np.ndarray, videos: np.ndarray) -> Difference:
    """Of S×N scores. Groups of one size pair their seeds in order, and others pool their spread."""
    everything = np.ones(len(videos), bool)
    if len(a) == len(b):
        return paired_bootstrap(a - b, videos, everything)
    freedom = len(a) + len(b) - 2
    pooled = sum(len(side) * side.mean(1).var() for side in (a, b)) / freedom
    spread = Spread(pooled * (1 / len(a) + 1 / len(b)), freedom)
    found = paired_bootstrap((a.mean(0) - b.mean(0))[None], videos, everything, None, spread)
    return replace(found, seeds=min(len(a), len(b)), indicative=False)

"""A study as the book's chapters show it, and their execution through papermill."""

import sys
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from rvos import figures
from rvos.data.shapes import ShapesVideo
from rvos.errors import RvosError
from rvos.figures.examples import Example
from rvos.media.page import Figure
from rvos.reproduction.bootstrap import MIN_SEEDS
from rvos.reproduction.results import Markdown, claims_grid, read_tables
from rvos.reproduction.running import recheck
from rvos.reproduction.study import ASSETS, Study, load_entry
from rvos.reproduction.tables import TASK_TABLES, Entry, Quoted
from rvos.runtime.hardware import choose_device
from rvos.segmenter import Segmenter

CHAPTERS = {  # The tables that each one shows.
    "13-reproducing-htr.ipynb": {
        *("htr-1", "htr-6", "htr-7", "htr-10"),
        *("htr-sgmg", "htr-5", "htr-8", "htr-9", "htr-code"),
    },
    "14-reproducing-tce-rvos.ipynb": {"tce-1", "tce-4", "tce-5", "tce-6", "tce-code"},
    "15-scorecard.ipynb": {"tce-htr", "tce-mcs", "htr-scenarios", "kinds", "longer", "language"},
}
SHAPES_2_CHAPTERS = {
    "15-scorecard.ipynb": {"htr-1", "htr-6", "htr-7", "htr-10", "tce-1", "tce-4", "tce-5"},
    "19-when-each-method-helps.ipynb": {*TASK_TABLES, "htr-6", "tce-4"},
}
FOLDERS = (ASSETS / "notebooks", ASSETS.parents[1] / "notebooks")  # In a wheel; in a checkout.


class Chapter:
    """Tables use every seed that has records. Checks and clips use the weights of ``seed``."""

    def __init__(self, study: Study, seed: int = 0, device: str | None = None) -> None:
        self.study, self.seed, self.device = study, seed, device
        self.tables, self.caption = read_tables(study=study), study.caption
        own = study.fresh or study.pretrains or any(study.folder.glob("**/*-book*-seed*"))
        self.shipped = seed == 0 and not own  # Only then must a chapter's findings hold.

    def coverage(self, *entries: Entry) -> Markdown:
        """Which entries have how many seeds, and what follows from that."""
        counts = {entry: len(self.study.records(entry)) for entry in entries}
        sentences = []
        for count in sorted(set(counts.values()), reverse=True):
            names = ", ".join(f"`{entry.name}`" for entry in counts if counts[entry] == count)
            state = f"Run with {count} seed{'s' * (count > 1)}" if count else "Not run"
            sentences += [f"{state}: {names}."]
        if any(0 < counts[x] < MIN_SEEDS and not x.indicative for x in entries):
            sentences += [f"**One seed gives no verdict**, and nor do two: it takes {MIN_SEEDS}."]
        if not self.shipped:
            sentences += ["The figures are from your runs; the prose describes the book's."]
        return Markdown(" ".join(sentences))

    def recheck(self, *entries: Entry) -> None:
        for entry in entries:
            count = recheck(self.study, entry, self.seed, self.device)
            print(f"{entry.name}:", f"{count} samples agree" if count else "nothing to check")

    def claims(self, *names: str) -> Markdown:
        return claims_grid([self.tables[name] for name in names], marked=True)

    def beside_paper(self, name: str, *measures: str) -> Markdown:
        """Our table, the paper's with the same columns, and the verdicts."""
        result = copy(self.tables[name])
        quoted = result.table.quoted
        assert quoted
        lacking = [measure for measure in measures if measure not in quoted.columns]
        rows = {row: numbers + " -" * len(lacking) for row, numbers in quoted.rows.items()}
        if len(result.table.groups) > 1:
            rows = {"Samples": "- " * len(quoted.columns)} | rows
        padded = Quoted(quoted.setting, [*quoted.columns, *lacking], rows)
        result.table = replace(result.table, quoted=padded)
        dashes = ["A dash stands for a figure that the paper does not give."] * (padded != quoted)
        parts = result.measured(*measures), result.quoted(*measures), *dashes, self.claims(name)
        return Markdown("\n\n".join(parts))

    def models(self, *entries: Entry) -> dict[str, Segmenter]:
        """Those that have both weights and a record."""
        return {
            entry.name: load_entry(entry, path, self.device)
            for entry in entries
            if (path := self.study.find_weights(entry.row, self.seed))
            and self.study.record(entry, self.seed)
        }

    def play(self, chosen: Sequence[int], *entries: Entry, alt: str) -> Figure | Markdown:
        """The entries' masks for the first of some samples, numbered as in a record."""
        models = self.models(*entries)
        if not (len(chosen) and models):
            return Markdown("These runs have no such example.")
        videos = (split[index] for _, split, index in self.study.videos(entries[0]))
        samples = ((video, e) for video in videos for e in video.expressions)
        video, expression = next(x for n, x in enumerate(samples) if n == chosen[0])
        assert isinstance(video, ShapesVideo)
        clip = Example(video, expression, range(len(video.frame_names)))
        names = {entry.name: name for entry, name in self.tables["tce-htr"].table.entries.items()}
        masks = {
            names.get(name.partition("@")[0], name): model.segment(
                clip.frames, clip.text, progress=False
            ).masks
            for name, model in models.items()
        }
        notes = [f"The sentence {'holds' if x else 'cannot be checked'} here." for x in clip.holds]
        return figures.mask_player(clip.frames, masks, clip.truth, notes, title=clip.text, alt=alt)


def run_chapters(tables: Iterable[str], study: Study, seed: int, device: str | None) -> None:
    """Leave an executed copy of each chapter that shows one of the tables in the study's folder."""
    if not (find_spec("papermill") and find_spec("ipykernel")):
        print("To get the executed chapters too: pip install papermill ipykernel", file=sys.stderr)
        return
    import papermill
    import zmq
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager

    class ThisPython(AsyncKernelManager):
        """An installed kernel named python3 may belong to another environment."""

        kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
        transport_encryption = "auto" if zmq.has("curve") else "disabled"

    parameters = {"scale": study.scale, "fresh": study.fresh, "pretrain": study.pretrain}
    parameters |= {"out": str(Path(study.out).expanduser().resolve()), "seed": seed}
    parameters["device"] = str(choose_device(device))
    source, tables = next(filter(Path.is_dir, FOLDERS)), set(tables)
    chapters = CHAPTERS if study.dataset == "ref-shapes" else SHAPES_2_CHAPTERS
    for name in (name for name, shown in chapters.items() if shown & tables):
        target = study.folder / name
        print(f"Executing {target}", file=sys.stderr)
        try:
            study.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(study.folder / ".chapters.lock"):
                papermill.execute_notebook(
                    source / name,
                    target,
                    parameters,
                    progress_bar=False,
                    kernel_manager_class=ThisPython,
                )
        except papermill.PapermillExecutionError as error:
            raise RvosError(f"{target} stopped at {error.ename}: {error.evalue}") from error
        except (OSError, RuntimeError) as error:
            raise RvosError(f"cannot execute {target} ({error}); add --no-notebooks") from error

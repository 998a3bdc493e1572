"""A study as the chapters show it: narrow tables, intervals as plots, and samples as clips."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

import rvos
from rvos import figures
from rvos.data.shapes import RefShapes
from rvos.figures.examples import Example
from rvos.figures.page import Figure
from rvos.figures.style import GREY
from rvos.reproduction.bootstrap import MIN_SEEDS, Difference
from rvos.reproduction.checking import recheck
from rvos.reproduction.commands import read_tables
from rvos.reproduction.layout import NOT_RUN, Grid, _grid, _score, _seeds
from rvos.reproduction.study import SCALES, SEEDS, Study
from rvos.reproduction.tables import Entry
from rvos.segmenter import Segmenter


class Text(str):
    """Text that a notebook shows as Markdown."""

    def _repr_markdown_(self) -> str:
        return str(self)


def grid(caption: str, lines: Grid) -> Text:
    heads = [head.replace("@", " @") for head in lines[0]]  # So that they can wrap on a phone.
    return Text(f"**{caption}**\n\n{_grid([heads, *lines[1:]])}")


class Report:
    """Tables use every seed that has records. Checks and clips use the weights of ``seed``."""

    def __init__(self, study: Study, seed: int = 0, device: str | None = None) -> None:
        self.study, self.seed, self.device = study, seed, device
        self.tables, self.caption = read_tables(study=study), SCALES[study.scale].caption
        own = study.fresh or study.pretrains or any(study.folder.glob("**/*-seed*"))
        self.shipped = seed == 0 and not own  # Only then must a chapter's findings hold.

    def coverage(self, *entries: Entry) -> Text:
        """Which entries have how many seeds, and what follows from that."""
        counts = {entry.name: len(self.study.records(entry)) for entry in entries}
        sentences = []
        for count in sorted(set(counts.values()), reverse=True):
            names = ", ".join(f"`{name}`" for name in counts if counts[name] == count)
            sentences += [f"{f'Run with {_seeds(count)}' if count else 'Not run'}: {names}."]
        if any(0 < counts[x.name] < MIN_SEEDS and not x.indicative for x in entries):
            sentences += [f"**One seed gives no verdict**, and nor do two: it takes {MIN_SEEDS}."]
        if not self.shipped:
            sentences += ["The figures are from your runs; the prose describes the book's."]
        return Text(" ".join(sentences))

    def recheck(self, *entries: Entry) -> None:
        for entry in entries:
            count = recheck(self.study, entry, self.seed, self.device)
            print(f"{entry.name}:", f"{count} samples agree" if count else "nothing to check")

    def measured(self, name: str, *measures: str, order: Sequence[Entry] = ()) -> Text:
        """A line for each entry, with a column for each measure or, if none is given, group.

        It keeps to the seeds that the entries share, so that its steps are paired differences.
        """
        result = self.tables[name]
        columns = {m: (m, "all") for m in measures} or {g: ("J&F", g) for g in result.table.groups}
        lines = [["", "seeds", *columns]]
        shared = set(SEEDS).intersection(*filter(None, result.records.values()))
        for entry in order or result.records:
            seeds = set(result.records[entry]) & (shared or set(SEEDS))
            scores = (_score(result.mean(entry, *column, seeds)) for column in columns.values())
            lines += [[entry.name, str(len(seeds)), *scores]]
        return grid(self.caption, lines)

    def beside_paper(self, name: str, *measures: str, order: Sequence[Entry] = ()) -> Text:
        """Our table, the paper's, and the verdicts."""
        parts = self.measured(name, *measures, order=order), self.quoted(name), self.claims(name)
        return Text("\n\n".join(parts))

    def quoted(self, name: str) -> Text:
        """As in the paper, or on its side if it is too wide for a page."""
        quoted = self.tables[name].quoted
        assert quoted, f"{name} is in neither paper"
        lines = [["", *quoted.columns], *([row, *x.split()] for row, x in quoted.rows.items())]
        turned = list(zip(*lines, strict=True))
        return grid(f"Quoted: {quoted.setting}", turned if len(turned) > 8 else lines)

    def claims(self, *names: str) -> Text:
        lines = [["The paper's claim", "Difference", "Verdict"]]
        for result in map(self.tables.__getitem__, names):
            for claim in result.claims:
                found = result.difference(claim.pair, claim.measure, claim.group, claim.versus)
                verdict = found.verdict(claim.direction) if found else NOT_RUN
                lines += [[claim.statement, str(found or "").replace(", ", ",&nbsp;"), verdict]]
        return grid(f"{self.caption}, with 95% intervals", lines)

    def models(self, *entries: Entry) -> dict[str, Segmenter]:
        """Those that have both weights and a record."""
        return {
            entry.row: rvos.load(path, device=self.device, precision="fp32")
            for entry in entries
            if (path := self.study.find_weights(entry.row, self.seed))
            and self.study.record(entry, self.seed)
        }

    def play(self, chosen: Sequence[int], *entries: Entry, alt: str) -> Figure | Text:
        """The entries' masks for the first of some samples, numbered as in a record."""
        models = self.models(*entries)
        if not (len(chosen) and models):
            return Text("These runs have no such example.")
        samples = ((v, e) for v in RefShapes(SCALES[self.study.scale].split) for e in v.expressions)
        video, expression = next(x for n, x in enumerate(samples) if n == chosen[0])
        clip = Example(video, expression, range(len(video.frame_names)))
        masks = {
            name.removesuffix("-book"): model.segment(clip.frames, clip.text, progress=False).masks
            for name, model in models.items()
        }
        notes = [f"The sentence {'holds' if x else 'cannot be checked'} here." for x in clip.holds]
        return figures.mask_player(clip.frames, masks, clip.truth, notes, title=clip.text, alt=alt)


def plot_intervals(axes: Axes, differences: Mapping[str, Difference | None]) -> None:
    """A line for each difference. A dot is hollow unless it has all its seeds."""
    axes.axvline(0, color=GREY, linewidth=1)
    for line, found in enumerate(differences.values()):
        if found is None:
            axes.text(
                0.98, line, NOT_RUN, ha="right", va="center", transform=axes.get_yaxis_transform()
            )
            continue
        fill = "full" if found.seeds >= MIN_SEEDS else "none"
        axes.plot([found.low, found.high], [line, line], color="C0")
        axes.plot(found.mean, line, "o", color="C1", fillstyle=fill, ms=8, mew=2)
    axes.set_yticks(range(len(differences)), list(differences))
    axes.set_ylim(len(differences) - 0.5, -0.5)

"""A table's summary as Markdown, aligned so that it also reads well in a terminal."""

from collections.abc import Callable, Sequence
from typing import Any

from rvos.reproduction.bootstrap import MIN_SEEDS, Difference

Grid = Sequence[Sequence[str]]
NOT_RUN = "not run"


def markdown(summary: dict[str, Any]) -> str:
    """Measured figures, differences, claims and quoted figures, each in a grid of its own."""
    caption, samples = summary["caption"], summary["samples"]
    measured = {
        name + (f" ({_seeds(len(row['seeds']))})" if row["seeds"] else ""): row["scores"]
        for name, row in summary["measured"].items()
    }
    parts = [f"### {summary['title']}", summary["note"]]
    parts += [f"{caption}, in percent:", _grid(_by_column(measured, samples, _score))]
    parts += ["Differences, with 95% intervals:"]
    parts += [_grid(_by_column(summary["differences"], samples, _difference))]
    if claims := summary["claims"]:
        lines = [
            [f"{c['statement']} ({c['source']})", _difference(c["difference"]), c["verdict"]]
            for c in claims
        ]
        parts += [f"{caption}, the claims:", _grid([["", "difference", "verdict"], *lines])]
    if quoted := summary["quoted"]:
        columns = [[name, *numbers.split()] for name, numbers in quoted["rows"].items()]
        parts += [f"Quoted from the paper ({quoted['setting']}); not comparable with the above:"]
        parts += [_grid(list(zip(["", *quoted["columns"]], *columns, strict=True)))]
    return "\n\n".join(filter(None, parts))


def paper_markdown(part: dict[str, Any]) -> str:
    """A paper's table on one real benchmark, with measured and quoted figures side by side."""
    lines, notes = [["", "measured", "quoted"]], []
    for name, row in part["rows"].items():
        comparable = not part["videos"] or row["videos"] in (None, part["videos"])
        for measure, value in row["measured"].items():
            measured = "no masks" if value is None and row["videos"] else _score(value)
            quoted = _score(row["quoted"][measure]) if comparable else "-"
            lines.append([f"{name} ({row['weights']}), {measure}", measured, quoted])
        if not comparable:
            notes += [
                f"{name} ran on {row['videos']} videos and the paper on {part['videos']}, "
                "so the paper's figures are left out."
            ]
        if row["submission"]:
            notes += [f"The server's archive for {name} is {row['submission']}"]
    title = "### {source}: {dataset} ({split}), in percent".format_map(part)
    return "\n\n".join([title, _grid(lines), *notes])


def _by_column(
    columns: dict[str, Any], samples: dict[str, int | None], show: Callable[[Any], str]
) -> Grid:
    """A line for each measure and group. A column holds its values by group, then by measure."""
    first = next(iter(columns.values()))
    lines = [["", *columns]]
    for measure in next(iter(first.values())):
        for group, count in samples.items():
            label = measure if group == "all" else f"{measure}, {group}"
            label += f" (n={count})" if count is not None and group != "all" else ""
            cells = ["-" if count == 0 else show(x[group][measure]) for x in columns.values()]
            lines.append([label, *cells])
    return lines


def _score(value: float | None) -> str:
    return NOT_RUN if value is None else f"{value:.1f}"


def _difference(values: dict[str, Any] | None) -> str:
    if values is None:
        return NOT_RUN
    found = Difference(**values)
    label = "indicative" if found.indicative else "provisional"
    return str(found) if found.seeds >= MIN_SEEDS else f"{found} {label}, {_seeds(found.seeds)}"


def _seeds(count: int) -> str:
    return "1 seed" if count == 1 else f"{count} seeds"


def _grid(lines: Grid) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    rule = ["-" * first, *(":".rjust(width, "-") for width in widths)]
    return "\n".join(
        f"| {' | '.join([label.ljust(first), *map(str.rjust, cells, widths)])} |"
        for label, *cells in [lines[0], rule, *lines[1:]]
    )

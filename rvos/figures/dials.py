"""A clip, and the gains measured beside it, at each setting of some dials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rvos.errors import RvosError
from rvos.figures.examples import Example, find_examples
from rvos.figures.pictures import mask_url, shrunk
from rvos.media.page import Figure, asset, figure, panel, row, slider
from rvos.media.player import data_url
from rvos.metrics import jaccard

SHOWN = 6  # frames of a clip. The page stores them for every setting, so they are packed hard.
WEBP = {"quality": 10, "method": 6}


@dataclass(frozen=True)
class DialSetting:
    """An example, each method's T×H×W masks for it, and gains by method and then by measure."""

    example: Example
    masks: Mapping[str, ArrayLike]
    gains: Mapping[str, Mapping[str, object]]  # shown as text; None has not been run


def dial_examples(splits: Sequence[str], **labels: str) -> list[Example]:
    """The first sentence with these labels that one video has in every split, from each split.

    A dial can make the generator draw another scene. A video that keeps its sentence shows the
    dial best. No model plays a part in the choice.
    """
    seen: dict[tuple[str, str], dict[str, Example]] = {}
    streams = {split: find_examples(None, split, **labels) for split in splits}
    while found := {split: x for split, stream in streams.items() if (x := next(stream, None))}:
        for split, example in found.items():
            alike = seen.setdefault((example.video.name, example.text), {})
            alike[split] = example
            if len(alike) == len(streams):
                return [alike[name] for name in splits]
    raise RvosError(f"no video keeps such a sentence in all of {list(splits)}; give more videos")


def dial_explorer(
    dials: Mapping[str, Mapping[str, DialSetting]], *, alt: str, title: str = ""
) -> Figure:
    """Buttons choose a dial, and a slider one of its named settings. ``title`` heads the gains."""
    settings = [setting for dial in dials.values() for setting in dial.values()]
    if not (dials and all(dials.values())):
        raise RvosError("there is nothing to turn; give each dial at least one setting")
    layouts = {
        (tuple(x.masks), tuple(x.gains), tuple(measures))
        for x in settings
        for measures in x.gains.values() or [{}]
    }
    if len(layouts) > 1:
        raise RvosError("the settings differ in their methods or measures; give all the same")
    ((filmed, methods, measures),) = layouts

    buttons = "".join(f'<button type="button">{escape(name)}</button>' for name in dials)
    heads = "".join(f'<th scope="col">{escape(name)}</th>' for name in measures)
    cells = "<td></td>" * len(measures)
    lines = "".join(f'<tr><th scope="row">{escape(name)}</th>{cells}</tr>' for name in methods)
    chart = '<svg class="rvos-bars" preserveAspectRatio="none"></svg>'
    panels = [panel("truth", ["", ""]), *(panel(name, ["", ""], under=chart) for name in filmed)]
    play = slider("picture", SHOWN - 1, before='<button type="button">Play</button>')
    table = (
        f'<table aria-live="polite"><caption>{escape(title)}</caption>'
        f"<thead><tr><th></th>{heads}</tr></thead><tbody>{lines}</tbody></table>"
    )
    body = (
        f'<style>{asset("dials.css")}</style><div class="rvos-choices">{buttons}</div>'
        f"{slider('setting', 1)}{table}"
        f'<div class="rvos-viewer"><div class="rvos-title"></div>{row(panels, 130)}{play}'
        '<div class="rvos-note"></div></div>'
    )
    pictures: dict[str, int] = {}  # Settings share many, and each is stored once.
    stops = [[_stop(*named, pictures) for named in dial.items()] for dial in dials.values()]
    data = {"dials": stops, "pictures": list(pictures)}
    return figure(body, alt, script="dials", data=data, borrows="film")


def _shown(holds: np.ndarray) -> np.ndarray:
    """Evenly spaced frames. If the sentence holds in none, the nearest moves to where it does."""
    shown = np.linspace(0, len(holds) - 1, min(len(holds), SHOWN)).round().astype(int)
    if holds.any() and not holds[shown].any():
        shown[abs(shown - holds.argmax()).argmin()] = holds.argmax()
    return shown


def _stop(name: str, setting: DialSetting, pictures: dict[str, int]) -> dict[str, Any]:
    """What the script shows at one setting. New pictures are added to ``pictures``."""
    example, shown = setting.example, _shown(setting.example.holds)
    sequences = [example.truth, *map(np.asarray, setting.masks.values())]
    urls = [[data_url(shrunk(frame), **WEBP) for frame in example.frames[shown]]]
    urls += [[mask_url(mask) for mask in masks[shown]] for masks in sequences]
    gains = (gain for line in setting.gains.values() for gain in line.values())
    return {
        "name": name,
        "gains": ["not run" if gain is None else str(gain) for gain in gains],
        "text": example.text,
        "length": len(example.frames),
        "shown": shown.tolist(),
        "holds": example.holds[shown].astype(int).tolist(),
        "layers": [[pictures.setdefault(url, len(pictures)) for url in x] for x in urls],
        "j": [jaccard(masks, example.truth)[shown].round(2).tolist() for masks in sequences[1:]],
    }

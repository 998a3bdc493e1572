"""Choose Ref-Shapes examples by what happens in them."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rvos.data import Expression
from rvos.data.shapes import KINDS, SCENARIOS, RefShapes, RefShapes2, ShapesVideo
from rvos.errors import unknown

LABELS = {"kind": KINDS, **SCENARIOS}


@dataclass(frozen=True)
class Example:
    """One sentence, and some or all of its video's frames."""

    video: ShapesVideo
    expression: Expression
    indices: Sequence[int]

    @property
    def text(self) -> str:
        return self.expression.text

    @cached_property
    def frames(self) -> np.ndarray:
        """T×H×W×3 uint8."""
        return self.video.frames(self.indices)

    @cached_property
    def truth(self) -> np.ndarray:
        """T×H×W bool."""
        return self.video.masks(self.expression, self.indices)

    @property
    def holds(self) -> np.ndarray:
        """T bool: can the sentence be seen to be true?"""
        return self.video.holds(self.expression)[list(self.indices)]

    def still(self, t: int | None = None) -> "Example":
        """A clip of one frame: number ``t``, or the first in which the sentence holds."""
        return replace(self, indices=[self.indices[int(self.holds.argmax()) if t is None else t]])


def find_examples(
    lengths: Container[int] | None = None, split: str = "", **labels: str
) -> Iterator[Example]:
    """The validation sentences with these labels, such as ``kind="relation", occlusion="full"``.

    ``lengths``, such as ``range(16, 33)``, limits the number of frames. A ``split`` of
    Ref-Shapes 2, such as "swaps-val" or "val+speed=5", replaces the validation videos.
    """
    for name, value in labels.items():
        if name not in LABELS:
            raise unknown("label", name, LABELS)
        if value not in LABELS[name]:
            raise unknown(name, value, LABELS[name])
    for video in RefShapes2(split) if split else RefShapes("val"):
        length = len(video.frame_names)
        for expression in video.expressions:
            if (
                lengths is None or length in lengths
            ) and labels.items() <= expression.labels.items():
                yield Example(video, expression, range(length))

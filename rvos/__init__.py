"""Referring video object segmentation: a video and a sentence in, that object's masks out."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rvos.errors import RvosError

if TYPE_CHECKING:
    from rvos import metrics
    from rvos.result import Result
    from rvos.segmenter import Segmenter
    from rvos.training.trainer import train
    from rvos.zoo import load

__version__ = "0.5.0"
__all__ = ["Result", "RvosError", "Segmenter", "load", "metrics", "train"]

DEMO_CLIP = Path(__file__).parent / "assets" / "demo.mp4"
DEMO_SENTENCE = "the white bird"

_MODULE_OF = {
    "Result": "result",
    "Segmenter": "segmenter",
    "load": "zoo",
    "train": "training.trainer",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that ``import rvos`` does not wait for PyTorch."""
    if name == "metrics":
        return import_module("rvos.metrics")
    if name in _MODULE_OF:
        return getattr(import_module(f"rvos.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module 'rvos' has no attribute {name!r}")

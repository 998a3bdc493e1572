"""Run notebooks and store their outputs, without timings or widget state.

Usage: python book/execute.py [NOTEBOOK...]
"""

import sys
import time
from base64 import b64decode, b64encode
from io import BytesIO
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]


def with_palette(png: str) -> str:
    """A plot in 256 colours looks the same, at a third of the size. Both are in base64."""
    Image.open(BytesIO(b64decode(png))).quantize().save(file := BytesIO(), "png", optimize=True)
    return b64encode(file.getvalue()).decode()


def execute(path: Path) -> None:
    """A notebook that fails is left as it was."""
    notebook = nbformat.read(path, 4)
    NotebookClient(
        notebook, record_timing=False, store_widget_state=False, coalesce_streams=True
    ).execute(cwd=path.parent)
    for cell in notebook.cells:
        if {"remove-output", "nbval-ignore-output"} <= set(cell.metadata.get("tags", [])):
            cell.outputs = []  # Neither shown nor compared: progress bars, and local paths.
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if "image/png" in data:
                data["image/png"] = with_palette(data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for notebook in [*map(Path, sys.argv[1:])] or sorted(ROOT.glob("notebooks/*.ipynb")):
        start = time.perf_counter()
        execute(notebook)
        print(f"Ran {notebook} in {time.perf_counter() - start:.0f} s")

"""The book's figures, and a way to look inside a forward pass.

``inspection`` fills the ``traces`` of a pass, by ``recording`` calls. ``players``, ``explorers``,
``scenarios`` and ``dials`` show tensors as HTML, built from ``pictures`` and ``rvos.media.page``.
``playground`` is a panel of widgets. ``style``, ``source``, ``diagrams`` and ``architectures``
serve the prose, and ``examples`` finds clips to show.
"""

from rvos.figures.architectures import model_diagram
from rvos.figures.diagrams import Block, diagram
from rvos.figures.dials import DialSetting, dial_examples, dial_explorer
from rvos.figures.examples import find_examples
from rvos.figures.explorers import affinity_explorer, affinity_map, mcs_slider, sampling_explorer
from rvos.figures.inspection import inspect_forward
from rvos.figures.players import gallery, heat_gallery, heat_player, mask_player
from rvos.figures.playground import Playground
from rvos.figures.scenarios import ScenarioClip, scenario_clips, scenario_table
from rvos.figures.source import show_source
from rvos.figures.style import plot_grid, use_style

__all__ = [
    "Block",
    "DialSetting",
    "Playground",
    "ScenarioClip",
    "affinity_explorer",
    "affinity_map",
    "diagram",
    "dial_examples",
    "dial_explorer",
    "find_examples",
    "gallery",
    "heat_gallery",
    "heat_player",
    "inspect_forward",
    "mask_player",
    "mcs_slider",
    "model_diagram",
    "plot_grid",
    "sampling_explorer",
    "scenario_clips",
    "scenario_table",
    "show_source",
    "use_style",
]

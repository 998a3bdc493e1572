"""``rvos.load``: from a name or a path to a model."""

import json
import logging
import os
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import torch
from transformers.initialization import no_init_weights

from rvos.config import Config
from rvos.errors import RvosError, unknown
from rvos.loading import authors
from rvos.loading.catalog import BOOK_WEIGHTS, DEFAULT, OPEN_TERMS, RELEASED, WEIGHTS
from rvos.loading.checkpoint import read_checkpoint
from rvos.loading.download import fetch
from rvos.loading.weights import WEIGHTS_FILE, read_weights
from rvos.registry import built_in
from rvos.runtime.assembly import build_network
from rvos.runtime.hardware import choose_device, choose_precision
from rvos.segmenter import Segmenter


def load(
    model: str | os.PathLike[str] = DEFAULT,
    *,
    device: str | torch.device | None = None,
    precision: str | None = None,
    fast: bool = True,
    **settings: Any,
) -> Segmenter:
    """Return a :class:`Segmenter`, for a name in ``rvos models``, a run folder or a weight file.

    The default, ``htr-open``, is HTR's paradigm on hub models. It is not the paper's trained
    model, which is ``htr-swin-l``. ``device`` and ``precision`` (fp32, bf16 or fp16) default to
    the best for the machine and the model; fp32 gives the same masks everywhere, to rounding.
    Other keywords change inference settings, such as ``ratio=0.5``.
    ``fast=False`` runs the plain code of ``rvos.model``, in place of its faster equivalents.
    """
    device = choose_device(device)
    choose_precision(precision, device)  # A wrong name is refused before any download.
    dataset_settings = {}
    if (path := locate(model)).suffix == ".safetensors":
        config, state = read_weights(path)
        if config.components["referrer"].pretrained:  # The file holds only the memory.
            fixed = {k: x for k, x in settings.items() if k in Config.fixed_names()}
            config = config.updated(fixed)
        # Other people's parts may have buffers that only initialising fills.
        ours = all(
            built_in(x) and not getattr(x, "pretrained", 0) for x in config.components.values()
        )
        with no_init_weights() if ours else nullcontext():
            network = build_network(config, fast)
        try:
            network.trainable.load_state_dict(state)
        except RuntimeError as error:
            raise RvosError(
                f"{path} does not fit the config inside it; restore it, or its plug-in"
            ) from error
    else:
        state, args = read_checkpoint(path)
        config = authors.infer_config(state, args, settings.get("iqt"))
        with no_init_weights():
            network = build_network(config, fast)
        network.load_state_dict(authors.convert(state, network.state_dict()))
        settings.pop("iqt", None)
        dataset_settings = authors.dataset_settings(config)
    network = network.to(device).eval()
    drawn_only = bool(config.vocabulary) and not has_other_data(path)
    chosen = choose_precision(precision, device, sum(x.numel() for x in network.parameters()))
    segmenter = Segmenter(
        str(model), network, device, chosen, fast, dataset_settings, drawn_only, precision is None
    )
    segmenter = segmenter.with_settings(**settings)
    if (
        model == DEFAULT
        and segmenter.config.trained_memory
        and "trained_memory" in segmenter.config.used
    ):
        logging.getLogger("rvos").warning("%s: %s", DEFAULT, OPEN_TERMS)
    return segmenter


def has_other_data(weights: Path) -> bool:
    """Whether the weights lie in the folder of a run on anything but Ref-Shapes."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        recipe = json.loads(weights.with_name("run.json").read_bytes())["recipe"]
        return not recipe["dataset"].startswith("ref-shapes")
    return False


def locate(model: str | os.PathLike[str]) -> Path:
    """The weight file behind a name or a path."""
    if isinstance(model, str) and model in RELEASED:
        return fetch(model)
    if isinstance(model, str) and model in (DEFAULT, *BOOK_WEIGHTS):
        return BOOK_WEIGHTS.get(model, WEIGHTS / f"{DEFAULT}.safetensors")
    path = Path(model).expanduser()
    if path.is_dir():
        if not (path / WEIGHTS_FILE).is_file():
            raise RvosError(f"{path} holds no {WEIGHTS_FILE}; give a run folder or a weight file")
        return path / WEIGHTS_FILE
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise RvosError(f"model file {path} does not exist; check the path, or see `rvos models`")
    raise unknown("model", str(model), [DEFAULT, *BOOK_WEIGHTS, *RELEASED])

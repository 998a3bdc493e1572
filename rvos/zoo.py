"""``rvos.load``: from a name or a path to a model."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import gdown
import torch
from transformers.initialization import no_init_weights

from rvos import authors
from rvos.catalog import BOOK_WEIGHTS, DEFAULT, RELEASED, WEIGHTS
from rvos.errors import RvosError, unknown
from rvos.files import atomic
from rvos.hardware import choose_device, choose_precision
from rvos.model.network import Network
from rvos.model.peer import Sam2Network
from rvos.segmenter import Segmenter
from rvos.weights import WEIGHTS_FILE, read_weights


def load(
    model: str | os.PathLike[str] = DEFAULT,
    *,
    device: str | torch.device | None = None,
    precision: str | None = None,
    **settings: Any,
) -> Segmenter:
    """Open a model by its name in ``rvos models``, a run folder, or an authors' ``.pth`` file.

    The default, ``htr-open``, is HTR's paradigm on hub models. It is not the paper's trained
    model, which is ``htr-swin-l``. ``device`` and ``precision`` (fp32, bf16 or fp16) default to
    the best for the machine. Other keywords change inference settings, such as ``ratio=0.5``.
    """
    device = choose_device(device)
    precision = choose_precision(precision, device)
    dataset_settings = {}
    if (path := locate(model)).suffix == ".safetensors":
        config, state = read_weights(path)
        if config.referrer == "detector":  # The file holds only the memory, so any hub parts do.
            config = config.replace(**settings)
            state = state if config.trained_memory else {}
        # The hub's parts have buffers that only initialising fills.
        with nullcontext() if config.referrer == "detector" else no_init_weights():
            network = (Sam2Network if config.memory == "sam2" else Network)(config)
        try:
            network.ours.load_state_dict(state)
        except RuntimeError as error:
            raise RvosError(
                f"{path} does not fit the config inside it; give its original"
            ) from error
    else:
        state, args = authors.read_checkpoint(path)
        config = authors.infer_config(state, args, settings.get("iqt"))
        with no_init_weights():
            network = Network(config)
        network.load_state_dict(authors.convert(state, network.state_dict()))
        dataset_settings = authors.dataset_settings(config)
    network = network.to(device).eval()
    segmenter = Segmenter(str(model), network, network.config, device, precision, dataset_settings)
    return segmenter.with_settings(**settings)


def locate(model: str | os.PathLike[str]) -> Path:
    """The weight file behind a name or a path."""
    if isinstance(model, str) and model in RELEASED:
        return fetch(model)
    if isinstance(model, str) and model in (DEFAULT, *BOOK_WEIGHTS):
        return WEIGHTS / f"{model}.safetensors"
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


def fetch(name: str) -> Path:
    """A released file from the cache, downloaded first if it is not there."""
    path = Path(os.environ.get("RVOS_CACHE", "~/.cache/rvos")).expanduser() / f"{name}.pth"
    if not path.is_file():
        try:
            with atomic(path) as temporary:
                gdown.download(id=RELEASED[name].drive_id, output=str(temporary), use_cookies=False)
                authors.read_checkpoint(temporary)  # An error page must not enter the cache.
        except Exception as error:  # gdown passes on the errors of several libraries.
            raise RvosError(
                f"could not download {name} ({type(error).__name__}); "
                f"fetch {RELEASED[name].link} in a browser and save it as {path}"
            ) from error
    return path

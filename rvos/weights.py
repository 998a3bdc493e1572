"""Our own weight files: safetensors, with the config and a format version in the header."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from rvos.config import Config
from rvos.errors import RvosError
from rvos.files import atomic
from rvos.model.network import Network

FORMAT = 1
WEIGHTS_FILE = "model.safetensors"  # within a run folder


def write_weights(network: Network, path: Path, dtype: torch.dtype = torch.float32) -> None:
    tensors = {
        name: tensor.to("cpu", dtype if tensor.is_floating_point() else tensor.dtype).contiguous()
        for name, tensor in network.ours.state_dict().items()
    }
    header = json.dumps({"format": FORMAT, "config": asdict(network.config)})
    with atomic(path) as temporary:
        temporary.write_bytes(save(tensors, {"rvos": header}))


def read_weights(path: Path) -> tuple[Config, dict[str, torch.Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["rvos"])
            state = {name: file.get_tensor(name) for name in list(file.keys())}
    except (SafetensorError, KeyError, OSError) as error:
        raise RvosError(
            f"{path} is damaged or was not written by rvos; give its original"
        ) from error
    if header["format"] > FORMAT:
        raise RvosError(f"{path} has weight format {header['format']}; upgrade rvos to open it")
    return Config().replace(**header["config"]), state

"""Saves and loads a network, with its configuration and calibration, as safetensors."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from training.network import BOX_CHANNELS, DetectionNetwork, NetworkConfig


def save_atomically(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".partial")
    contiguous = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    save_file(contiguous, temporary_path, metadata)
    temporary_path.replace(path)


def read_metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return file.metadata()


def save_network(network: DetectionNetwork, path: Path) -> None:
    """Write `network` to `path`, with matrices and kernels in float16."""
    tensors = {
        name: tensor.half() if tensor.ndim > 1 else tensor
        for name, tensor in network.state_dict().items()
    }
    metadata = {
        "config": json.dumps(asdict(network.config)),
        "calibration": json.dumps(network.calibration),
    }
    save_atomically(tensors, path, metadata)


def load_network(path: Path) -> DetectionNetwork:
    """Return the network saved at `path`, in evaluation mode."""
    metadata = read_metadata(path)
    fields = json.loads(metadata["config"])
    fields["groups"] = {group: tuple(names) for group, names in fields["groups"].items()}
    network = DetectionNetwork(NetworkConfig(**fields))
    network.load_state_dict(load_file(path))
    network.calibration = {
        name: (slope, intercept)
        for name, (slope, intercept) in json.loads(metadata["calibration"]).items()
    }
    return network.eval()


def copy_weights(source: DetectionNetwork, target: DetectionNetwork) -> None:
    """Copy `source` into `target`, matching predictor rows by category name.

    A category that only `target` has keeps its initial weights.
    """
    source_state, state = source.state_dict(), target.state_dict()
    state |= {name: x for name, x in source_state.items() if not name.startswith("predictors.")}
    for group in source.config.groups.keys() & target.config.groups.keys():
        source_names, target_names = source.config.groups[group], target.config.groups[group]
        shared_names = [name for name in target_names if name in source_names]
        source_rows, target_rows = (
            [*range(BOX_CHANNELS), *(BOX_CHANNELS + names.index(name) for name in shared_names)]
            for names in (source_names, target_names)
        )
        for key in (f"predictors.{group}.weight", f"predictors.{group}.bias"):
            state[key][target_rows] = source_state[key][source_rows]
    target.load_state_dict(state)

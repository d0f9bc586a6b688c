"""The optimization step, the weight average, and resumable checkpoints."""

import copy
import math
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from training.augmentation import jitter_colors
from training.batches import Batch
from training.distillation import get_teacher_grid
from training.inference import enable_mixed_precision
from training.losses import compute_distillation_loss, compute_label_loss
from training.network import DetectionNetwork
from training.weights import read_metadata, save_atomically

GROUP_WEIGHTS = {"parts": 1.0, "fittings": 0.7}
DEFAULT_GROUP_WEIGHT = 0.4
LABEL_WEIGHT_WITH_TEACHER = 0.5
FEATURE_WEIGHT = 2.0
NECK_LEARNING_RATE, MOBILENET_LEARNING_RATE = 1.5e-3, 6e-4
LAYER_DECAY = 0.85  # of the learning rate, per transformer block below the last
WEIGHT_DECAY = 0.05
WARMUP_FRACTION = 0.04
AVERAGE_DECAY = 0.998
MAX_GRADIENT_NORM = 5.0


def create_optimizer(network: DetectionNetwork, transformer_rate: float) -> torch.optim.AdamW:
    depth = network.config.transformer_depth
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        rate = MOBILENET_LEARNING_RATE if name.startswith("mobilenet.") else NECK_LEARNING_RATE
        if name.startswith("transformer."):
            layer = int(name.split(".")[2]) + 1 if name.startswith("transformer.blocks.") else 0
            rate = transformer_rate * LAYER_DECAY ** (depth - layer)
        decay = WEIGHT_DECAY if name.endswith("weight") and parameter.ndim > 1 else 0.0
        groups.setdefault((rate, decay), []).append(parameter)
    return torch.optim.AdamW(
        [
            {"params": parameters, "peak_rate": rate, "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ],
        betas=(0.9, 0.99),
        fused=True,
    )


def compute_losses(network: DetectionNetwork, batch: Batch) -> dict[str, Tensor]:
    """Return the weighted loss terms; `batch` may include a teacher's outputs."""
    images = jitter_colors(batch["images"])
    with enable_mixed_precision(images.device):
        output = network(images)
    has_teacher = "teacher_features" in batch
    losses = dict.fromkeys(["labels", "distillation", "features"], images.new_zeros(()))
    first_category_id = 0
    for index, (group, grid) in enumerate(zip(network.config.groups, output.grids, strict=True)):
        weight = GROUP_WEIGHTS.get(group, DEFAULT_GROUP_WEIGHT)
        label_loss = compute_label_loss(grid, first_category_id, batch)
        first_category_id += grid.logits.shape[1]
        if has_teacher:
            label_loss = label_loss * LABEL_WEIGHT_WITH_TEACHER
            distillation_loss = compute_distillation_loss(grid, get_teacher_grid(batch, index))
            losses["distillation"] = losses["distillation"] + weight * distillation_loss
        losses["labels"] = losses["labels"] + weight * label_loss
    if has_teacher:
        error = functional.mse_loss(output.features.float(), batch["teacher_features"].float())
        losses["features"] = FEATURE_WEIGHT * error
    return losses


class Trainer:
    def __init__(self, network: DetectionNetwork, transformer_rate: float) -> None:
        self.network = network.train()
        self.averaged_network = copy.deepcopy(network).eval().requires_grad_(False)
        self.optimizer = create_optimizer(network, transformer_rate)
        self.step_count = 0
        self.elapsed_seconds = 0.0
        self._tensors, self._averages = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (network, self.averaged_network)
        )

    def run_step(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Optimize on `batch` at `progress`, in [0, 1], of a warm-up and cosine schedule."""
        warmup = min(1, (self.step_count + 1) / 50, progress / WARMUP_FRACTION + 0.01)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_rate"] * warmup * (0.51 + 0.49 * math.cos(math.pi * progress))
        losses = compute_losses(self.network, batch)
        self.optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.step_count += 1
        decay = min(AVERAGE_DECAY, self.step_count / (self.step_count + 9))
        torch._foreach_lerp_(self._averages, self._tensors, 1 - decay)
        return {name: loss.detach() for name, loss in losses.items()}

    def save_checkpoint(self, path: Path) -> None:
        states = {
            "network": self.network.state_dict(),
            "average": self.averaged_network.state_dict(),
        }
        states |= {str(index): x for index, x in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{key}/{name}": x for key, state in states.items() for name, x in state.items()}
        metadata = {"steps": str(self.step_count), "seconds": str(self.elapsed_seconds)}
        save_atomically(tensors, path, metadata)

    def load_checkpoint(self, path: Path) -> None:
        states: dict[str, dict[str, Tensor]] = {}
        for full_name, tensor in load_file(path).items():
            key, name = full_name.split("/")
            if tensor.ndim == 4:  # the fused optimizer needs the parameters' memory format
                tensor = tensor.clone(memory_format=torch.channels_last)
            states.setdefault(key, {})[name] = tensor
        self.network.load_state_dict(states.pop("network"))
        self.averaged_network.load_state_dict(states.pop("average"))
        optimizer_state = {int(index): state for index, state in states.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": optimizer_state})
        metadata = read_metadata(path)
        self.step_count, self.elapsed_seconds = int(metadata["steps"]), float(metadata["seconds"])

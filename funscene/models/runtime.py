"""Device selection, mixed precision and weight loading for the torch models."""

import os
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch

from funscene.scene.errors import ModelError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def select_device() -> torch.device:
    """Return the first available of CUDA, MPS and the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def create_autocast_context(device: torch.device) -> torch.autocast:
    """Return a half-precision autocast context for `device`, disabled by FUNSCENE_FLOAT32.

    It is also disabled without hardware support, because emulation is slower than float32.
    """
    is_allowed = not os.environ.get("FUNSCENE_FLOAT32")
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast("cuda", torch.bfloat16 if has_bfloat16 else torch.float16, is_allowed)
    has_bfloat16 = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, has_bfloat16 and is_allowed)


def cast_weights_to_half_precision(model: torch.nn.Module, device: torch.device) -> None:
    """Cast the linear and convolution layers of `model`, in place, to the autocast dtype if any.

    Autocast on `device` would otherwise repeat the cast for every image.
    """
    with create_autocast_context(device):
        if device.type != "mps" and torch.is_autocast_enabled(device.type):
            for layer in model.modules():
                if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
                    layer.to(torch.get_autocast_dtype(device.type))


def normalize_images(images_rgb: np.ndarray, device: torch.device) -> torch.Tensor:
    """Convert (B, H, W, 3) uint8 images to ImageNet-normalized (B, 3, H, W) floats on `device`."""
    pixels = torch.tensor(images_rgb, device=device).float() / 255
    pixels = (pixels - pixels.new_tensor(IMAGENET_MEAN)) / pixels.new_tensor(IMAGENET_STD)
    return pixels.permute(0, 3, 1, 2)


def load_pretrained(model_class: Any, model_directory: Path, **options: Any) -> Any:
    """Return the transformers `model_class` from `model_directory`, in evaluation mode.

    The model is on `select_device()`. `options` are passed to `from_pretrained`.
    """
    from safetensors import SafetensorError
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model = model_class.from_pretrained(model_directory, local_files_only=True, **options)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise ModelError(
            f"Cannot load the model in {model_directory}: {str(error).splitlines()[0]}\n"
            "Delete that directory and download the model again."
        ) from error
    return model.to(select_device()).eval()


def load_processor(model_directory: Path) -> Any:
    """Return the transformers processor (text and image preprocessing) in `model_directory`."""
    from transformers import AutoProcessor

    try:
        return AutoProcessor.from_pretrained(model_directory, local_files_only=True)
    except (OSError, ValueError, TypeError, ImportError) as error:
        reason = str(error).strip().splitlines()[0]
        raise ModelError(
            f"Cannot load the processor in {model_directory}: {reason}\n"
            "Delete that directory and download the model again."
        ) from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return the tensors of the `.pth` file `path`. Pickled code is rejected, not executed."""
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (OSError, RuntimeError, EOFError, TypeError, UnpicklingError) as error:
        raise ModelError(
            f"{path} is not a checkpoint of plain tensors. Download it again."
        ) from error

"""Adds a teacher's outputs to training batches."""

from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from training.batches import Batch
from training.inference import enable_mixed_precision
from training.network import FEATURE_CHANNELS, DetectionNetwork, Grid
from training.weights import save_atomically

PROJECTION_IMAGE_COUNT = 128
MOSAIC_PROBABILITY = 0.4  # a teacher labels both halves of a mosaic for every category


def fit_feature_projection(teacher: DetectionNetwork, batches: Iterator[Batch]) -> Tensor:
    """Return the principal components of the teacher's tokens, as (channels + 1, 384).

    The last row is a bias that centres the projection, whose mean variance is 1. The projection is
    orthogonal up to scale, so it keeps the metric on which teaching by example depends.
    """
    samples, image_count = [], 0
    while image_count < PROJECTION_IMAGE_COUNT:
        images = next(batches)["clean_images"]
        image_count += len(images)
        with torch.no_grad(), enable_mixed_precision(images.device):
            samples.append(teacher(images).tokens.permute(0, 2, 3, 1).flatten(0, 2)[::3].float())
    tokens = torch.cat(samples)
    variances, components = torch.linalg.eigh(tokens.T.cov())
    variances, components = variances[-FEATURE_CHANNELS:], components[:, -FEATURE_CHANNELS:]
    components = components / variances.mean().sqrt()
    return torch.cat([components, -tokens.mean(0, keepdim=True) @ components])


def add_teacher_outputs(
    batches: Iterator[Batch], teacher: DetectionNetwork, directory: Path
) -> Iterator[Batch]:
    """Yield `batches` with the teacher's grids and projected tokens for the undegraded views.

    The feature projection is stored in `directory`, so that a resumed run has the same targets.
    """
    path = directory / "projection.safetensors"
    if not path.exists():
        save_atomically({"projection": fit_feature_projection(teacher, batches)}, path, {})
    projection = load_file(path)["projection"].to(teacher.pixel_mean.device)
    for batch in batches:
        with torch.no_grad(), enable_mixed_precision(projection.device):
            output = teacher(batch.pop("clean_images"))
            features = output.tokens.permute(0, 2, 3, 1) @ projection[:-1] + projection[-1]
        features = features.permute(0, 3, 1, 2).half()
        if teacher.token_ratio > 1:
            features = functional.interpolate(features, scale_factor=teacher.token_ratio)
        batch["teacher_features"] = features
        for index, grid in enumerate(output.grids):
            batch[f"teacher_logits_{index}"], batch[f"teacher_boxes_{index}"] = grid
        yield batch


def get_teacher_grid(batch: Batch, index: int) -> Grid:
    return Grid(batch[f"teacher_logits_{index}"], batch[f"teacher_boxes_{index}"])

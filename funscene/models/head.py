"""The small network that turns frozen DINOv2 features into class scores and boxes.

Parts and objects have a grid each, because a drawer and its handle share a center.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from funscene.models.backbone import FEATURE_CHANNELS, PATCH_SIZE_PX

WIDTH = 128
FINE_WIDTH = 64
PIXEL_WIDTH = 24
PRIOR_LOGIT = -4.6  # Training starts from a 1% probability of an object in each cell.


class PredictionGrid(NamedTuple):
    """One prediction per cell; cells are in row order."""

    logits: torch.Tensor  # (B, cells, classes)
    boxes_xyxy: torch.Tensor  # (B, cells, 4), input pixels
    centers_xy: torch.Tensor  # (cells, 2)
    stride: int


def _create_conv_block(
    inputs: int, outputs: int, size: int = 3, dilation: int = 1
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, 1, dilation * (size // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _create_predictor(inputs: int, classes: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, 4 + classes, 1)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(torch.tensor([0.0] * 4 + [PRIOR_LOGIT] * classes))
    return layer


def _decode_grid(raw: torch.Tensor, stride: int, base_offset_px: float) -> PredictionGrid:
    rows, columns = (torch.arange(n, device=raw.device) for n in raw.shape[2:])
    centers = (torch.cartesian_prod(rows, columns).flip(1) + 0.5) * stride
    cells = raw.float().flatten(2).transpose(1, 2)
    offsets = cells[..., :4].clamp(max=5).exp() * base_offset_px
    boxes = torch.cat([centers - offsets[..., :2], centers + offsets[..., 2:]], -1)
    return PredictionGrid(cells[..., 4:], boxes, centers, stride)


class Head(nn.Module):
    """An anchor-free detection head for the class names `parts` and `objects`."""

    def __init__(self, parts: Sequence[str], objects: Sequence[str]) -> None:
        super().__init__()
        self.parts, self.objects = list(parts), list(objects)
        self.reduce = nn.Sequential(
            nn.Dropout2d(0.15), _create_conv_block(FEATURE_CHANNELS, WIDTH, 1)
        )
        self.local = _create_conv_block(WIDTH, WIDTH)
        # The receptive field at a door's center must include its edges, about 25 patches away.
        self.wide = nn.ModuleList(
            nn.Sequential(
                _create_conv_block(WIDTH, WIDTH // 2, 1),
                _create_conv_block(WIDTH // 2, WIDTH, 3, dilation),
            )
            for dilation in (2, 4, 8, 5, 2, 1)
        )
        self.object_predictor = _create_predictor(WIDTH, len(objects))
        self.split = nn.Sequential(
            _create_conv_block(2 * WIDTH, 4 * FINE_WIDTH, 1), nn.PixelShuffle(2)
        )
        # Patch features lose sub-patch detail, which this convolution of raw pixels restores.
        self.edges = nn.Sequential(
            nn.Conv2d(3, PIXEL_WIDTH, 9, PATCH_SIZE_PX // 2, 1, bias=False),
            nn.BatchNorm2d(PIXEL_WIDTH),
            nn.ReLU(inplace=True),
        )
        self.fine = nn.Sequential(
            _create_conv_block(FINE_WIDTH + PIXEL_WIDTH, FINE_WIDTH),
            _create_conv_block(FINE_WIDTH, FINE_WIDTH, 3, 2),
        )
        self.part_predictor = _create_predictor(FINE_WIDTH, len(parts))

    def forward(
        self, features: torch.Tensor, pixels: torch.Tensor
    ) -> tuple[PredictionGrid, PredictionGrid]:
        """Return the prediction grids of parts and of objects."""
        reduced = self.reduce(features)
        wide = near = reduced + self.local(reduced)
        for block in self.wide:
            wide = wide + block(wide)
        split = self.split(torch.cat([near, wide], 1))
        fine = split + self.fine(torch.cat([split, self.edges(pixels)], 1))
        return (
            _decode_grid(self.part_predictor(fine), PATCH_SIZE_PX // 2, base_offset_px=14),
            _decode_grid(self.object_predictor(wide), PATCH_SIZE_PX, base_offset_px=56),
        )

    def save(self, path: Path) -> None:
        tensors = {
            name: (value.half() if value.ndim == 4 else value).contiguous()
            for name, value in self.state_dict().items()
        }
        save_file(tensors, path, {"classes": json.dumps([self.parts, self.objects])})

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "pt") as file:
            head = cls(*json.loads(file.metadata()["classes"]))
        head.load_state_dict(load_file(path))
        return head.eval()

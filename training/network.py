"""The detection network: DINOv2 for semantics, and a convolutional branch for small parts.

The teacher and the student differ in the transformer's width and token stride. Their output
grids coincide, so distillation compares them cell by cell.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from training.categories import CATEGORY_GROUPS
from training.vision_transformer import OUTPUT_LAYER_COUNT, PATCH_SIZE, VisionTransformer

MOBILENET_NAME = "mobilenetv4_conv_small"
FINE_GROUP = "parts"  # predicted at FINE_STRIDE; the other groups at COARSE_STRIDE
FINE_STRIDE, COARSE_STRIDE = 8, 16
FEATURE_CHANNELS = 384
BOX_CHANNELS = 4
INITIAL_LOGIT = -4.6  # a prior of 1% per cell
# DINOv2's patch embeddings are much smaller than batch-normalized activations.
TOKEN_OFFSET_SCALE = 0.05


@dataclass(frozen=True)
class NetworkConfig:
    transformer_width: int
    token_stride: int
    coarse_width: int
    fine_width: int
    transformer_depth: int = 12
    groups: dict[str, tuple[str, ...]] = field(default_factory=lambda: dict(CATEGORY_GROUPS))

    @property
    def categories(self) -> list[str]:
        return [name for names in self.groups.values() for name in names]


ARCHITECTURES = {
    "teacher": NetworkConfig(768, token_stride=16, coarse_width=256, fine_width=128),
    "student": NetworkConfig(384, token_stride=32, coarse_width=128, fine_width=80),
    "test": NetworkConfig(128, 32, coarse_width=16, fine_width=16, transformer_depth=3),
}


class Grid(NamedTuple):
    """The dense prediction for one category group."""

    logits: Tensor  # (B, categories, rows, columns)
    boxes_xyxy: Tensor  # (B, 4, rows, columns), in input pixels


class NetworkOutput(NamedTuple):
    grids: list[Grid]  # in the order of NetworkConfig.groups
    features: Tensor  # (B, FEATURE_CHANNELS, H / 16, W / 16)
    tokens: Tensor  # the transformer's output


def get_group_stride(group: str) -> int:
    return FINE_STRIDE if group == FINE_GROUP else COARSE_STRIDE


def create_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, dilation: int = 1, stride: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel_size // 2)
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def create_predictor(in_channels: int, category_count: int) -> nn.Conv2d:
    layer = nn.Conv2d(in_channels, BOX_CHANNELS + category_count, 1)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(torch.tensor([0.0] * BOX_CHANNELS + [INITIAL_LOGIT] * category_count))
    return layer


def decode_grid(raw: Tensor, stride: int) -> Grid:
    """Decode `raw`, whose first channels are log distances from the cell centre to box sides."""
    y, x = ((torch.arange(size, device=raw.device) + 0.5) * stride for size in raw.shape[2:])
    distances = raw[:, :BOX_CHANNELS].clamp(max=5).exp() * (stride**2 / 4)
    left, top, right, bottom = distances.unbind(1)
    boxes = torch.stack([x - left, y[:, None] - top, x + right, y[:, None] + bottom], 1)
    return Grid(raw[:, BOX_CHANNELS:], boxes)


class DetectionNetwork(nn.Module):
    pixel_mean: Tensor
    pixel_scale: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.calibration: dict[str, tuple[float, float]] = {}  # category: (slope, intercept)
        coarse, fine, width = config.coarse_width, config.fine_width, config.transformer_width
        self.token_ratio = config.token_stride // PATCH_SIZE
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]) * 255
        self.register_buffer("pixel_mean", mean.view(3, 1, 1), persistent=False)
        self.register_buffer("pixel_scale", 1 / deviation.view(3, 1, 1), persistent=False)

        self.mobilenet = self._create_mobilenet_stages(None)
        channels4, channels8, channels16 = 32, 64, 96
        self.transformer = VisionTransformer(width, config.transformer_depth)
        # Restores the detail that the transformer's downscaled input lacks.
        self.token_offsets = None
        if self.token_ratio > 1:
            self.token_offsets = nn.Conv2d(channels16, width, self.token_ratio, self.token_ratio)
            for parameter in self.token_offsets.parameters():
                nn.init.zeros_(parameter)
        self.token_projection = nn.Sequential(
            nn.Dropout2d(0.05),
            create_conv_block(OUTPUT_LAYER_COUNT * width, coarse * self.token_ratio**2, 1),
            nn.PixelShuffle(self.token_ratio),
        )
        self.lateral16 = create_conv_block(channels16, coarse, 1)
        self.local = create_conv_block(coarse, coarse)
        self.context = nn.ModuleList(
            nn.Sequential(
                create_conv_block(coarse, coarse // 2, 1),
                create_conv_block(coarse // 2, coarse, 3, dilation),
            )
            for dilation in (1, 2, 4, 8, 1)
        )
        self.coarse_tower = create_conv_block(coarse, coarse * 2, 1)
        self.upsample = nn.Sequential(
            create_conv_block(2 * coarse, 4 * fine, 1), nn.PixelShuffle(2)
        )
        self.lateral8 = create_conv_block(channels8, fine, 1)
        self.lateral4 = create_conv_block(channels4, 32, stride=2)
        self.fine_tower = nn.Sequential(
            create_conv_block(fine + 32, fine),
            create_conv_block(fine, fine, dilation=2),
            create_conv_block(fine, fine),
        )
        self.predictors = nn.ModuleDict(
            {
                group: create_predictor(fine if group == FINE_GROUP else coarse * 2, len(names))
                for group, names in config.groups.items()
            }
        )
        self.token_features = nn.Conv2d(width, FEATURE_CHANNELS, 1)
        self.local_features = nn.Conv2d(2 * coarse, FEATURE_CHANNELS, 1)

    @staticmethod
    def _create_mobilenet_stages(weights_path: Path | None) -> nn.ModuleList:
        """Return MobileNetV4's stages with outputs at strides 4, 8 and 16."""
        model = timm.create_model(MOBILENET_NAME, checkpoint_path=weights_path)
        modules = dict(model.named_modules())
        first_stage = nn.Sequential(modules["conv_stem"], modules["bn1"], modules["blocks.0"])
        return nn.ModuleList([first_stage, modules["blocks.1"], modules["blocks.2"]])

    def load_backbones(self, dinov2_path: Path, mobilenet_path: Path) -> None:
        self.transformer.load_dinov2(dinov2_path)
        self.mobilenet = self._create_mobilenet_stages(mobilenet_path)

    def forward(self, images_rgb: Tensor) -> NetworkOutput:
        """Run on (B, H, W, 3) `images_rgb` in 0..255, where H and W are multiples of 32."""
        pixels = (images_rgb.permute(0, 3, 1, 2).float() - self.pixel_mean) * self.pixel_scale
        stride4 = self.mobilenet[0](pixels)
        stride8 = self.mobilenet[1](stride4)
        stride16 = self.mobilenet[2](stride8)
        if self.token_offsets is None:
            tokens = self.transformer(pixels)
        else:
            offsets = self.token_offsets(stride16) * TOKEN_OFFSET_SCALE
            tokens = self.transformer(functional.avg_pool2d(pixels, self.token_ratio), offsets)

        merged = self.token_projection(tokens) + self.lateral16(stride16)
        context = local = merged + self.local(merged)
        for block in self.context:
            context = context + block(context)
        combined = torch.cat([local, context], 1)
        coarse = self.coarse_tower(context)
        fine = self.upsample(combined) + self.lateral8(stride8)
        fine = fine + self.fine_tower(torch.cat([fine, self.lateral4(stride4)], 1))

        token_features = self.token_features(tokens[:, -self.config.transformer_width :])
        features = self.local_features(combined) + functional.interpolate(
            token_features, scale_factor=float(self.token_ratio), mode="nearest"
        )
        grids = []
        with torch.autocast(pixels.device.type, enabled=False):  # bfloat16 would quantize boxes
            fine, coarse = fine.float(), coarse.float()
            for group, predictor in self.predictors.items():
                raw = predictor(fine if group == FINE_GROUP else coarse)
                grids.append(decode_grid(raw, get_group_stride(group)))
        return NetworkOutput(grids, features, tokens)

"""DINOv2 with 16-pixel patches, written so that it exports to ONNX with dynamic shapes."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

PATCH_SIZE = 16
HEAD_WIDTH = 64
OUTPUT_LAYER_COUNT = 3  # evenly spaced: early layers localize edges, late layers classify
POSITION_GRID_SIZE = 24
FEATURE_LIMIT = 8.0  # a few DINOv2 channels have outliers
MAX_DROP_PATH_RATE = 0.15


class TransformerBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, eps=1e-6), nn.LayerNorm(width, eps=1e-6)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.scale1 = nn.Parameter(torch.full((width,), 0.1))
        self.scale2 = nn.Parameter(torch.full((width,), 0.1))

    def forward(self, tokens: Tensor, drop_path_mask: Tensor | None) -> Tensor:
        """Transform (B, N, width) `tokens`; `drop_path_mask` is (2, B, 1, 1) in training."""
        scale1: Tensor = self.scale1
        scale2: Tensor = self.scale2
        if drop_path_mask is not None:
            scale1, scale2 = scale1 * drop_path_mask[0], scale2 * drop_path_mask[1]
        query, key, value = (
            part.unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2)
            for part in self.qkv(self.norm1(tokens)).chunk(3, 2)
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + scale1 * self.projection(attended.transpose(1, 2).flatten(2))
        return tokens + scale2 * self.fc2(functional.gelu(self.fc1(self.norm2(tokens))))


class VisionTransformer(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, width, PATCH_SIZE, PATCH_SIZE)
        self.position = nn.Parameter(torch.zeros(1, width, POSITION_GRID_SIZE, POSITION_GRID_SIZE))
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.blocks = nn.ModuleList(TransformerBlock(width) for _ in range(depth))

    def forward(self, pixels: Tensor, token_offsets: Tensor | None = None) -> Tensor:
        """Return normalized features of shape (B, OUTPUT_LAYER_COUNT * width, H / 16, W / 16).

        `token_offsets`, of shape (B, width, H / 16, W / 16), is added to the patch embeddings.
        """
        patches = self.patch_embedding(pixels)
        batch_size, width, row_count, column_count = patches.shape
        patches = patches + functional.interpolate(
            self.position, (row_count, column_count), mode="bilinear"
        )
        if token_offsets is not None:
            patches = patches + token_offsets
        class_tokens = self.class_token.expand(batch_size, -1, -1)
        tokens = torch.cat([class_tokens, patches.flatten(2).transpose(1, 2)], 1)
        outputs = []
        for layer_number, block in enumerate(self.blocks, 1):
            mask = None
            if self.training:
                keep_rate = 1 - MAX_DROP_PATH_RATE * layer_number / len(self.blocks)
                mask = tokens.new_empty(2, batch_size, 1, 1).bernoulli_(keep_rate) / keep_rate
            tokens = block(tokens, mask)
            if layer_number % (len(self.blocks) // OUTPUT_LAYER_COUNT) == 0:
                normalized = functional.layer_norm(tokens[:, 1:], (width,))
                outputs.append(normalized.clamp(-FEATURE_LIMIT, FEATURE_LIMIT).to(patches.dtype))
        features = torch.cat(outputs, 2).reshape(batch_size, row_count, column_count, -1)
        return features.permute(0, 3, 1, 2)

    def load_dinov2(self, path: Path) -> None:
        """Load `model.safetensors` of a `facebook/dinov2-*` repository."""
        source = {name: tensor.float() for name, tensor in load_file(path).items()}
        position = source["embeddings.position_embeddings"]
        side = round((position.shape[1] - 1) ** 0.5)
        position_grid = position[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        # Compose the 14-pixel kernel with a 16-to-14 resize, so that no image needs resizing.
        kernel = source["embeddings.patch_embeddings.projection.weight"]
        basis = torch.eye(PATCH_SIZE**2).view(-1, 1, PATCH_SIZE, PATCH_SIZE)
        resize = functional.interpolate(basis, kernel.shape[2:], mode="bicubic", antialias=True)
        kernel = (kernel.flatten(2) @ resize.flatten(1).T).unflatten(2, (PATCH_SIZE, PATCH_SIZE))
        state = {
            "patch_embedding.weight": kernel,
            "patch_embedding.bias": source["embeddings.patch_embeddings.projection.bias"],
            "class_token": source["embeddings.cls_token"] + position[:, :1],
            "position": functional.interpolate(position_grid, POSITION_GRID_SIZE, mode="bicubic"),
        }
        layer_names = {
            "norm1": ["norm1"],
            "norm2": ["norm2"],
            "qkv": [f"attention.attention.{name}" for name in ("query", "key", "value")],
            "projection": ["attention.output.dense"],
            "fc1": ["mlp.fc1"],
            "fc2": ["mlp.fc2"],
        }
        for index in range(len(self.blocks)):
            prefix = f"encoder.layer.{index}"
            for number in (1, 2):
                scale = source[f"{prefix}.layer_scale{number}.lambda1"]
                state[f"blocks.{index}.scale{number}"] = scale
            for name, source_names in layer_names.items():
                for suffix in ("weight", "bias"):
                    tensors = [source[f"{prefix}.{part}.{suffix}"] for part in source_names]
                    state[f"blocks.{index}.{name}.{suffix}"] = torch.cat(tensors)
        self.load_state_dict(state)

"""The `original` extra, which needs a separate environment: `make test-original`."""

import re

import numpy as np
import pytest

from funscene.models.detector import Query
from funscene.models.hub import locate_model
from funscene.models.presets import SAM, create_perception_models
from funscene.scene.settings import Settings
from tests.support import raycast_room as room

pytest.importorskip("groundingdino", reason="needs the original extra: make test-original")

# Substitutions from transformers' names for SAM's weights to Meta's, applied in order.
WEIGHT_NAME_SUBSTITUTIONS = [
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed.projection", "patch_embed.proj"),
    (r"^image_encoder.layers", "image_encoder.blocks"),
    (r"neck.conv1", "neck.0"), (r"neck.layer_norm1", "neck.1"),
    (r"neck.conv2", "neck.2"), (r"neck.layer_norm2", "neck.3"),
    (r"mask_embed.conv1", "mask_downscaling.0"), (r"mask_embed.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed.conv2", "mask_downscaling.3"), (r"mask_embed.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed.conv3", "mask_downscaling.6"),
    (r"upscale_conv1", "output_upscaling.0"), (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"), (r"\.point_embed\.", ".point_embeddings."),
    (r"(_mlps\.\d|iou_prediction_head)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"), (r"proj_out", "layers.2"),
    (r"^.*shared_.*", "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"),
]  # fmt: skip


def convert_weight_name(name):
    for pattern, replacement in WEIGHT_NAME_SUBSTITUTIONS:
        name = re.sub(pattern, replacement, name)
    return name


def test_original_sam_segments_lamp_with_pretrained_weights(tmp_path):
    import torch
    from safetensors.torch import load_file

    weights = load_file(locate_model(SAM) / "model.safetensors")
    state_dict = {convert_weight_name(name): tensor for name, tensor in weights.items()}
    torch.save(state_dict, tmp_path / "sam_vit_b.pth")
    segmenter = create_perception_models(
        Settings(segmenter=str(tmp_path / "sam_vit_b.pth"))
    ).segmenter.model

    rgb = room.render_frame(room.create_camera_path()[1]).rgb
    detections = room.ColorDetector().detect(rgb)
    [mask] = segmenter.segment(
        rgb, detections[detections.labels == "lamp"].boxes_xyxy + [-3, -3, 3, 3]
    )
    expected_mask = (rgb == room.COLORS["lamp"]).all(-1)
    assert (mask & expected_mask).sum() / (mask | expected_mask).sum() > 0.85


def test_original_grounding_dino_runs_random_weight_checkpoint(tmp_path, monkeypatch):
    import torch

    from funscene.models import original_grounding_dino as adapter

    torch.manual_seed(0)
    network = adapter.build_network("GroundingDINO_SwinT_OGC.py", None)
    torch.save(
        {"model": {f"module.{name}": tensor for name, tensor in network.state_dict().items()}},
        tmp_path / "dino.pth",
    )
    monkeypatch.setattr(adapter, "MAX_SHORT_SIDE_PX", 320)
    settings = Settings(preset="full", detector=str(tmp_path / "dino.pth"), segmenter="none")
    detector = create_perception_models(settings).detectors[-1].model
    detections = detector.detect(
        room.render_frame(room.create_camera_path()[1]).rgb,
        [Query(("handle", "knob"), ("door",), 0)],
    )
    assert len(detections) and set(detections.labels) <= {"handle", "knob"}
    assert np.isfinite(detections.boxes_xyxy).all()
    assert (detections.boxes_xyxy[:, 2:] <= [320, 240]).all()

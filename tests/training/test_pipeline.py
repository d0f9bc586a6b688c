"""Runs every command of the recipe on a tiny network."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from training import cache_teacher, calibrate, pseudo_label, train
from training.batches import BatchStream, ViewSettings, load_batches
from training.dataset import read_dataset
from training.export import exclude_categories, export_network
from training.inference import InputGeometry, OnnxDetector, TorchDetector
from training.metrics import compute_average_precision, match_detections
from training.network import ARCHITECTURES, DetectionNetwork
from training.trainer import Trainer
from training.weights import copy_weights, load_network, read_metadata, save_network

CPU = torch.device("cpu")
VIEW_ARGUMENTS = ["--batch-size", "8", "--view-size", "64", "64"]


@pytest.fixture(scope="module")
def weights_path(dataset_directory: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Train for a fixed number of steps, calibrate, and return the path of the weights."""
    torch.manual_seed(0)
    network = train.move_network(DetectionNetwork(ARCHITECTURES["test"]), CPU)
    trainer = Trainer(network, transformer_rate=1e-3)
    settings = ViewSettings(6, (96, 96), degradation_probability=0)
    stream = BatchStream(read_dataset(dataset_directory), network.config.categories, settings)
    batches, step_count = load_batches(stream, 0, CPU), 150
    for step in range(step_count):
        trainer.run_step(next(batches), step / step_count / 2)
    path = tmp_path_factory.mktemp("teacher") / "weights.safetensors"
    save_network(trainer.averaged_network, path)
    calibrate.main([str(path), str(path), "--datasets", str(dataset_directory)])
    return path


def test_training_learns_to_detect(weights_path: Path, dataset_directory: Path) -> None:
    detector, photos = TorchDetector(load_network(weights_path)), read_dataset(dataset_directory)
    geometry = InputGeometry(input_pixels=96 * 96)
    detections = [detector.detect_boxes(photo.read_rgb(), 0.01, geometry) for photo in photos]

    assert compute_average_precision(match_detections(photos, detections, "handle", 0.25)) > 0.7


def test_distillation_from_a_cache_resumes(
    weights_path: Path, dataset_directory: Path, tmp_path: Path
) -> None:
    labels, cache, output = (str(tmp_path / name) for name in ("labels", "cache", "student"))
    datasets = ["--datasets", str(dataset_directory)]
    pseudo_label.main([labels, "--teacher", str(weights_path), *datasets])
    datasets += ["--labels", labels]
    cache_teacher.main([str(weights_path), cache, "--views", "16", *datasets, *VIEW_ARGUMENTS])
    checkpoint_path = tmp_path / "student" / "checkpoint.safetensors"

    train.main(["test", output, "--cache", cache, "--seconds", "0.001"])
    first_run = read_metadata(checkpoint_path)
    seconds = str(float(first_run["seconds"]) + 0.001)
    train.main(["test", output, "--cache", cache, "--seconds", seconds])

    assert (first_run["steps"], read_metadata(checkpoint_path)["steps"]) == ("1", "2")


def test_added_category_keeps_the_outputs_of_the_others(weights_path: Path) -> None:
    source = load_network(weights_path)
    groups = source.config.groups | {"parts": ("doorbell", *source.config.groups["parts"])}
    target = DetectionNetwork(replace(source.config, groups=groups)).eval()
    copy_weights(source, target)

    images = torch.randint(256, (1, 64, 64, 3))
    expected, actual = source(images).grids[0], target(images).grids[0]
    torch.testing.assert_close(actual.logits[:, 1:], expected.logits)
    torch.testing.assert_close(actual.boxes_xyxy, expected.boxes_xyxy)


def test_onnx_model_equals_the_network(weights_path: Path, tmp_path: Path) -> None:
    network = exclude_categories(load_network(weights_path), ["printer"])
    export_network(network, tmp_path / "model.onnx", InputGeometry(input_pixels=1234))
    detector = OnnxDetector(tmp_path / "model.onnx")

    assert detector.geometry.input_pixels == 1234
    assert "handle" in detector.categories and "printer" not in detector.categories
    for shape in ((64, 224, 3), (160, 96, 3)):
        image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        expected_scores, expected_boxes = TorchDetector(network).predict_candidates(image)
        scores, boxes = detector.predict_candidates(image)
        np.testing.assert_allclose(scores, expected_scores, atol=0.02)
        np.testing.assert_allclose(boxes, expected_boxes, atol=0.5, rtol=0.02)

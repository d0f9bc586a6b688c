"""`OnnxDetector` and `--weights`, on a small network whose outputs are known."""

import numpy as np
import pytest

import funscene
from funscene.models.onnx_detector import OnnxDetector
from funscene.scene.errors import ModelError
from tests.support.processes import run_cli_listing_imports

onnx = pytest.importorskip("onnx", reason="needs the training extra")

# It proposes one box, from a quarter to a half of the input's size. The scores of the two
# categories are the image's mean red and green, and the features are block means of its colors.
NETWORK = """
<ir_version: 10, opset_import: ["" : 20]>
network (uint8[B, H, W, 3] images)
    => (float[B, 1, 2] scores, float[B, 1, 4] boxes, float[B, R, C, 3] features)
    <float scale = {255}, int64[2] image_axes = {1, 2}, int64[1] candidate_axis = {1},
     int64[2] channels = {0, 1}, int64[4] sides = {2, 1, 2, 1}, int64[2] box_shape = {1, 4},
     float[4] fractions = {0.25, 0.25, 0.5, 0.5}>
{
    values = Cast<to = 1>(images)
    pixels = Div(values, scale)
    means = ReduceMean<keepdims = 0>(pixels, image_axes)
    red_and_green = Gather<axis = 1>(means, channels)
    scores = Unsqueeze(red_and_green, candidate_axis)
    shape = Shape(images)
    integer_sides = Gather(shape, sides)
    float_sides = Cast<to = 1>(integer_sides)
    box = Mul(float_sides, fractions)
    batch_size = Shape<end = 1>(images)
    boxes_shape = Concat<axis = 0>(batch_size, box_shape)
    boxes = Expand(box, boxes_shape)
    planes = Transpose<perm = [0, 3, 1, 2]>(pixels)
    blocks = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(planes)
    features = Transpose<perm = [0, 2, 3, 1]>(blocks)
}
"""
METADATA = {
    "categories": '["handle", "lamp"]',
    "input_pixels": str(320 * 256),
    "max_upscale": "2.0",
    "size_multiple": "32",
}


def write_network(path, metadata=METADATA):
    model = onnx.parser.parse_model(NETWORK)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


@pytest.fixture
def weights_path(tmp_path):
    return write_network(tmp_path / "network.onnx")


@pytest.mark.parametrize(
    ("shape", "expected_feature_shape"),
    [((480, 600), (16, 20)), ((64, 80), (8, 10)), ((3, 500), (4, 62))],
    ids=["downscaled", "upscale limit", "minimum side"],
)
def test_boxes_are_in_original_pixels(weights_path, shape, expected_feature_shape):
    detector = OnnxDetector(weights_path)
    image = np.full((*shape, 3), (204, 25, 0), np.uint8)
    detections = detector.detect(image)
    height, width = shape
    assert detections.labels.tolist() == ["handle"]  # The lamp's score, 0.1, is too low.
    assert detections.scores == pytest.approx([0.8], abs=0.01)
    assert detections.boxes_xyxy[0] == pytest.approx([width / 4, height / 4, width / 2, height / 2])
    assert detector.extract_features(image).shape == (*expected_feature_shape, 3)


def test_batch_of_mixed_sizes_gives_each_image_its_own_result(weights_path):
    detector = OnnxDetector(weights_path)
    images = [
        np.full((100, 100, 3), (255, 0, 0), np.uint8),
        np.full((50, 200, 3), (255, 0, 0), np.uint8),
        np.full((100, 100, 3), (0, 255, 0), np.uint8),
    ]
    detector.prefetch_batch(images)
    detector._session = None  # Any further inference would fail.
    results = [detector.detect(image) for image in images]
    assert [result.labels.tolist() for result in results] == [["handle"], ["handle"], ["lamp"]]
    assert [result.boxes_xyxy[0, 2] for result in results] == pytest.approx([50, 100, 50])


def test_build_with_weights_and_example_does_not_import_torch(capture, weights_path, tmp_path):
    arguments = ["--weights", weights_path, "--example", "panel:frame-000000:100,80,160,140"]
    result, modules = run_cli_listing_imports(
        "build", capture, "-o", tmp_path / "scene", *arguments
    )
    assert result.returncode == 0, result.stderr[-500:]
    assert "onnxruntime" in modules and modules.isdisjoint({"torch", "transformers"})
    spans = funscene.load(tmp_path / "scene").trace()
    assert {span.name for span in spans if span.type == "model"} == {"network.onnx", "examples"}


@pytest.mark.parametrize(
    ("write_file", "expected_message"),
    [
        (lambda path: None, "Cannot read --weights"),
        (lambda path: path.write_text("text"), "as an ONNX model"),
        (lambda path: write_network(path, {}), "metadata .'categories'"),
    ],
    ids=["missing", "not ONNX", "another model"],
)
def test_invalid_weights_are_rejected(capture, tmp_path, write_file, expected_message):
    write_file(tmp_path / "network.onnx")
    with pytest.raises(ModelError, match=expected_message):
        funscene.build(capture, tmp_path / "scene", weights=tmp_path / "network.onnx")
    assert not (tmp_path / "scene" / "scene.json").exists()

"""The detection pipeline: batching, and errors in its stages."""

import pytest

import funscene
from funscene.scene.errors import ModelError
from tests.support import raycast_room as room


class BatchColorDetector(room.ColorDetector):
    def __init__(self):
        super().__init__()
        self.batch_sizes = []

    def prefetch_batch(self, images_rgb):
        self.batch_sizes.append(len(images_rgb))


class FailingDetector(room.ColorDetector):
    is_failing = True

    def detect(self, image_rgb, queries=()):
        if self.is_failing and len(self.calls) == 5:
            raise ModelError("injected failure")
        return super().detect(image_rgb, queries)


def test_batched_build_gives_same_graph_and_skips_cached_images(
    built, capture, use_detector, tmp_path
):
    detector = use_detector(BatchColorDetector(), batch_size=4)
    assert funscene.build(capture, tmp_path / "scene").graph == built.graph
    assert max(detector.batch_sizes) == 4
    detector.batch_sizes.clear()
    funscene.build(capture, tmp_path / "scene")
    assert detector.batch_sizes == []


def test_detector_error_stops_pipeline_and_keeps_earlier_results(
    built, capture, use_detector, tmp_path
):
    detector = use_detector(FailingDetector())
    with pytest.raises(ModelError, match="injected failure"):
        funscene.build(capture, tmp_path / "scene")
    detector.is_failing = False
    assert funscene.build(capture, tmp_path / "scene").graph == built.graph
    uncached_count = sum(span.type == "model" and not span.cached for span in built.trace())
    assert len(detector.calls) == uncached_count

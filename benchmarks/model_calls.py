"""Counts the model calls of `full` and of `paper` on one capture. Only the counts are meaningful.

The local head replaces GroundingDINO, full masks replace SAM's, and the tests' scripted model
replaces the LLM. GroundingDINO takes one forward pass for each query.
"""

from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np

import funscene
from funscene.memory.cache import compute_content_key
from funscene.models.detector import Detector, LazyModel, Query, Segmenter
from funscene.models.presets import PerceptionModels, create_perception_models
from funscene.scene.detections import Detections
from funscene.scene.settings import Settings


class CountingStub:
    """An open-vocabulary detector and a segmenter that count their calls."""

    def __init__(self) -> None:
        self.local_detectors = create_perception_models(Settings()).detectors
        self.counts = Counter[str]()
        self._detections: dict[str, Detections] = {}  # Both presets search the same images.

    def detect(self, image_rgb: np.ndarray, queries: Sequence[Query] = ()) -> Detections:
        """Count one pass for each of `queries`, and return the local head's detections."""
        self.counts["open-vocabulary passes"] += len(queries)
        if (key := compute_content_key(image_rgb)) not in self._detections:
            self._detections[key] = self.local_detectors[0].model.detect(image_rgb)
        return self._detections[key]

    def segment(self, image_rgb: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
        """Count one image encoding, and return (N, H, W) masks that are all True."""
        self.counts["SAM encodings"] += 1
        return np.ones((len(boxes_xyxy), *image_rgb.shape[:2]), bool)


def run_benchmark(capture_path: Path, temporary_directory: Path) -> None:
    """Build `capture_path` with both presets in `temporary_directory`, and print the counts."""
    server = import_module("tests.support.llm_server").MockLLMServer()
    stub = CountingStub()
    zero_shot = LazyModel[Detector]("large", "large", lambda: stub, is_open_vocabulary=True)
    segmenter = LazyModel[Segmenter]("masks", "masks", lambda: stub)
    counts_by_preset = {}
    for preset, detectors in (("paper", [zero_shot]), ("full", [*stub.local_detectors, zero_shot])):
        counts = Counter[str]()
        stub.counts = counts
        counts_by_preset[preset] = counts
        with patch(
            "funscene.agent.build.session.create_perception_models",
            return_value=PerceptionModels(detectors, segmenter),
        ):
            scene = funscene.build(
                capture_path, temporary_directory / preset, preset=preset, **server.settings
            )
        span_counts = Counter(span.name for span in scene.trace() if span.type == "model")
        counts["model requests"] = span_counts[server.settings["llm"]]
        counts["local detectors' passes"] = sum(
            span_counts[detector.name] for detector in stub.local_detectors
        )
        counts["nodes"] = len(scene.nodes)
    for name, paper_count in counts_by_preset["paper"].items():
        full_count = counts_by_preset["full"][name]
        ratio = f"  {full_count / paper_count:.3f}" if paper_count else ""
        print(f"{name:<26} paper {paper_count:4}  full {full_count:4}{ratio}")

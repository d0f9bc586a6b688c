"""Runs one detector or segmenter on one image, with result caching and tracing."""

import base64
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from funscene.memory.cache import ResultCache, compute_content_key
from funscene.memory.trace import Trace
from funscene.models.detector import BatchDetector, Detector, LazyModel, Query, Segmenter
from funscene.scene.detections import Detections
from funscene.scene.frame import Frame
from funscene.visualization.crops import CropWindow

# A crop is centered on an expected detection, so its scores are discounted for selection bias.
CROP_SCORE_FACTOR = 0.9
CROP_BORDER_PX = 2


def prefetch_detections(
    detector: LazyModel[Detector],
    images_rgb: Sequence[np.ndarray],
    cache: ResultCache,
    trace: Trace,
) -> None:
    """Run a `BatchDetector` on those of the (H, W, 3) `images_rgb` that are not in `cache`.

    `run_detector` then only collects the results.
    """
    uncached_images = [
        image for image in images_rgb if cache.get(_compute_result_key(detector, image, [])) is None
    ]
    if len(uncached_images) > 1 and isinstance(detector.model, BatchDetector):
        with trace.start_span("model", detector.name, {"batch_size": len(uncached_images)}):
            detector.model.prefetch_batch(uncached_images)


def crop_frame(frame: Frame, crop: CropWindow | None) -> np.ndarray:
    """Return a copy of the RGB pixels of `frame` in the xyxy `crop`, or of all if it is None."""
    x0, y0, x1, y1 = crop or (0, 0, *frame.depth_m.shape[::-1])
    return frame.rgb[y0:y1, x0:x1].copy()


def run_detector(
    detector: LazyModel[Detector],
    frame: Frame,
    crop: CropWindow | None,
    queries: Sequence[Query],
    cache: ResultCache,
    trace: Trace,
) -> Detections:
    """Run `detector` on `frame`, or on its xyxy `crop`. Boxes are in the whole frame's pixels."""
    image = crop_frame(frame, crop)

    def compute_detections() -> list[object]:
        result = detector.model.detect(image, queries)
        return [
            result.boxes_xyxy.round(1).tolist(),
            result.scores.round(3).tolist(),
            result.labels.tolist(),
        ]

    words = [word for query in queries for word in query.words]
    arguments = {"frame": frame.name, "crop": crop, "words": words}
    span_input = {name: value for name, value in arguments.items() if value}
    with trace.start_span("model", detector.name, span_input) as span:
        key = _compute_result_key(detector, image, queries)
        arrays, span.cached = cache.get_or_compute(key, compute_detections)
        detections = Detections.from_arrays(*arrays)
        span.output = dict(Counter(detections.labels.tolist()))
    if crop is None:
        return detections

    # Drop boxes that the crop truncates. Back-projection handles truncation by the frame's border.
    frame_xyxy = (0, 0, *frame.depth_m.shape[::-1])
    boxes_xyxy = detections.boxes_xyxy + np.tile(crop[:2], 2)
    inset_crop = np.add(crop, np.array([1.0, 1.0, -1.0, -1.0]) * CROP_BORDER_PX)
    bounds = np.where(np.equal(crop, frame_xyxy), crop, inset_crop)
    is_complete = ((boxes_xyxy[:, :2] >= bounds[:2]) & (boxes_xyxy[:, 2:] <= bounds[2:])).all(1)
    scores = detections.scores * CROP_SCORE_FACTOR
    return Detections(boxes_xyxy, scores, detections.labels)[is_complete]


def run_segmenter(
    segmenter: LazyModel[Segmenter],
    frame: Frame,
    boxes_xyxy: np.ndarray,
    cache: ResultCache,
    trace: Trace,
) -> np.ndarray:
    """Return (N, H, W) boolean masks for the (N, 4) pixel `boxes_xyxy` in `frame`, with N > 0."""

    def compute_packed_masks() -> str:
        masks = segmenter.model.segment(frame.rgb.copy(), boxes_xyxy)
        return base64.b64encode(zlib.compress(np.packbits(masks).tobytes())).decode()

    span_input = {"frame": frame.name, "boxes": len(boxes_xyxy)}
    with trace.start_span("model", segmenter.name, span_input) as span:
        key = compute_content_key(segmenter.identity, frame.rgb, boxes_xyxy)
        packed_masks, span.cached = cache.get_or_compute(key, compute_packed_masks)
    bits = np.frombuffer(zlib.decompress(base64.b64decode(packed_masks)), np.uint8)
    shape = len(boxes_xyxy), *frame.depth_m.shape
    return np.unpackbits(bits, count=int(np.prod(shape))).reshape(shape).view(bool)


def _compute_result_key(
    detector: LazyModel[Detector], image_rgb: np.ndarray, queries: Sequence[Query]
) -> str:
    return compute_content_key(detector.identity, image_rgb, queries)

"""Runs searches: 2D detection, box merging, segmentation and back-projection."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np

from funscene.memory.cache import ResultCache, compute_content_key
from funscene.memory.trace import Trace
from funscene.models.detector import Detector, LazyModel, Query
from funscene.models.presets import PerceptionModels
from funscene.ontology.categories import Category
from funscene.perception.backprojection import Observation, backproject_detection
from funscene.perception.box_merging import MergedDetection, merge_duplicate_boxes
from funscene.perception.detection_prompts import build_queries, get_prompt_roles
from funscene.perception.inference import (
    crop_frame,
    prefetch_detections,
    run_detector,
    run_segmenter,
)
from funscene.perception.overview_frames import OverviewFrames
from funscene.perception.scan_frames import ScanFrames
from funscene.perception.search_planning import Search
from funscene.scene.detections import Detections
from funscene.scene.frame import Frame

MAX_REGION_DISTANCE_M = 0.15  # From `Search.region` to the center of an observation that is kept.
PIPELINE_THREAD_COUNT = 2
PIPELINE_BUFFER_SIZE = 3  # The searches that a pipeline stage may run ahead of the next.


@dataclass(frozen=True)
class DetectionConfig:
    """The inputs that all searches of one build share."""

    frames: ScanFrames
    models: PerceptionModels
    overview: OverviewFrames
    exemplar_categories: Mapping[str, Category]  # By the label that the user annotated.
    uses_object_context: bool  # See `build_queries`.


@dataclass(frozen=True)
class SearchResult:
    """The output of one search."""

    observations: list[Observation]
    fixed_vocabulary_labels: set[str]  # The labels that fixed-vocabulary detectors returned.
    detector_run_keys: set[str]  # One content key for each detector that ran.


@dataclass(frozen=True)
class DetectorRun:
    """One detector's pass over the image of a search."""

    detector: LazyModel[Detector]
    queries: Sequence[Query]


@dataclass(frozen=True)
class PendingSearch:
    """A search, and the detector runs that it still needs, by content key."""

    search: Search
    runs: dict[str, DetectorRun]


@dataclass(frozen=True)
class _ImageDetections:
    """The 2D stage's output for one search."""

    pending: PendingSearch
    frame: Frame
    instances: list[MergedDetection]
    masks: np.ndarray | None  # (instances, H, W) booleans, if a segmenter ran.
    fixed_vocabulary_labels: set[str]


def select_pending_searches(
    searches: Iterable[Search], config: DetectionConfig, completed_run_keys: Set[str]
) -> list[PendingSearch]:
    """Return those of `searches` that need a detector run whose key is not in `completed_run_keys`.

    No run is listed twice, so that repeating a search adds no evidence.
    """
    known_keys = set(completed_run_keys)
    pending_searches = []
    for search in searches:
        frame_name = search.sample.source.name
        queries = build_queries(
            search.prompts,
            parts_only=search.crop is not None,
            uses_object_context=config.uses_object_context,
        )
        runs = {}
        for detector in config.overview.select_detectors(config.models, frame_name, search.crop):
            run = DetectorRun(detector, queries if detector.is_open_vocabulary else [])
            key = compute_content_key(
                detector.identity, frame_name, search.crop, run.queries, search.region
            )
            if key not in known_keys:
                known_keys.add(key)
                runs[key] = run
        if runs:
            pending_searches.append(PendingSearch(search, runs))
    return pending_searches


def run_searches(
    pending_searches: Sequence[PendingSearch],
    config: DetectionConfig,
    cache: ResultCache,
    trace: Trace,
) -> Generator[SearchResult]:
    """Yield the 3D observations of each of `pending_searches`, in order.

    This is a three-stage pipeline. Models run on the calling thread, through `cache` and into
    `trace`. Meanwhile, a thread pool decodes later frames and back-projects earlier detections.
    """
    with ThreadPoolExecutor(PIPELINE_THREAD_COUNT) as pool:
        frame_names = [pending.search.sample.source.name for pending in pending_searches]
        frames = pool.map(config.frames.load_frame, frame_names, buffersize=PIPELINE_BUFFER_SIZE)
        inputs = zip(pending_searches, frames, strict=True)
        detections = _detect_in_batches(inputs, config, cache, trace)
        room_axes = config.frames.report.manhattan_frame.axes
        backproject = partial(_backproject_instances, room_axes=room_axes)
        yield from pool.map(backproject, detections, buffersize=PIPELINE_BUFFER_SIZE)


def _detect_in_batches(
    inputs: Iterable[tuple[PendingSearch, Frame]],
    config: DetectionConfig,
    cache: ResultCache,
    trace: Trace,
) -> Iterator[_ImageDetections]:
    batch_detectors = [detector for detector in config.models.detectors if detector.batch_size > 1]
    batch_size = min((detector.batch_size for detector in batch_detectors), default=1)
    for batch in batched(inputs, batch_size, strict=False):
        for detector in batch_detectors:
            images = [crop_frame(frame, pending.search.crop) for pending, frame in batch]
            prefetch_detections(detector, images, cache, trace)
        for pending, frame in batch:
            yield _detect_instances(pending, frame, config, cache, trace)


def _detect_instances(
    pending: PendingSearch, frame: Frame, config: DetectionConfig, cache: ResultCache, trace: Trace
) -> _ImageDetections:
    search = pending.search
    groups = []
    fixed_vocabulary_labels: set[str] = set()
    for run in pending.runs.values():
        groups.append(run_detector(run.detector, frame, search.crop, run.queries, cache, trace))
        if not run.detector.is_open_vocabulary:
            fixed_vocabulary_labels.update(groups[-1].labels.tolist())
    instances = merge_duplicate_boxes(
        Detections.concatenate(groups), get_prompt_roles(search.prompts), config.exemplar_categories
    )
    if search.crop is not None:
        instances = [instance for instance in instances if instance.category.role == "element"]
    masks = None
    segmenter = config.overview.select_segmenter(config.models, frame.name, search.crop)
    if segmenter and instances:
        boxes_xyxy = np.array([instance.box_xyxy for instance in instances])
        masks = run_segmenter(segmenter, frame, boxes_xyxy, cache, trace)
    return _ImageDetections(pending, frame, instances, masks, fixed_vocabulary_labels)


def _backproject_instances(detections: _ImageDetections, room_axes: np.ndarray) -> SearchResult:
    observations = []
    for index, instance in enumerate(detections.instances):
        observation = backproject_detection(
            detections.frame,
            instance.box_xyxy,
            instance.category,
            instance.label_scores,
            room_axes,
            None if detections.masks is None else detections.masks[index],
        )
        if observation and _is_in_region(observation, detections.pending.search):
            observations.append(observation)
    run_keys = set(detections.pending.runs)
    return SearchResult(observations, detections.fixed_vocabulary_labels, run_keys)


def _is_in_region(observation: Observation, search: Search) -> bool:
    if search.region is None:
        return True
    distance_m = search.region.compute_axis_distances(observation.box.center).max()
    return bool(distance_m < MAX_REGION_DISTANCE_M)

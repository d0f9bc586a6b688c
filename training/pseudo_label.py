"""Label photos with DETR or a calibrated teacher, averaged over scales and flips.

python -m training.pseudo_label OUTPUT (--detr MODEL | --teacher WEIGHTS) --datasets DIRECTORY...

Writes one COCO file per data set, for --labels. Uncertain boxes become ignore regions.
"""

import argparse
import json
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch

from training.boxes import ScoredBoxes, apply_nms, compute_overlaps
from training.dataset import Annotation, Photo, add_dataset_arguments, read_split
from training.inference import Detector, load_detector

# (input area relative to the detector's default, horizontal flip)
TEST_TIME_VIEWS = ((0.65, True), (1.0, False), (1.6, True))
MIN_VIEW_SCORE = 0.1
MIN_MATCH_IOU = 0.4
MIN_POSITIVE_SCORE, MIN_IGNORED_SCORE = 0.6, 0.15


def fuse_views(views: Sequence[ScoredBoxes]) -> ScoredBoxes:
    """Merge the detections of several views; a view that lacks an instance scores it 0."""
    boxes = np.concatenate([view.boxes_xyxy for view in views])
    fused = apply_nms(ScoredBoxes(boxes, np.concatenate([view.scores for view in views])))
    scores = np.zeros(len(fused.scores))
    for index, box in enumerate(fused.boxes_xyxy):
        for view in views:
            is_match = compute_overlaps(box, view.boxes_xyxy)[0] > MIN_MATCH_IOU
            scores[index] += view.scores[is_match].max(initial=0) / len(views)
    return ScoredBoxes(fused.boxes_xyxy, scores)


@cache
def load_labeller(detr: str | None, teacher: Path) -> Detector:
    if torch.cuda.is_available():
        torch.set_float32_matmul_precision("high")
    if detr is None:
        return load_detector(teacher)
    from training.detr import DetrDetector  # imports transformers, which is slow

    return DetrDetector(detr)


def label_photo(photo: Photo, detr: str | None, teacher: Path) -> dict[str, list[Annotation]]:
    """Return the pseudo-labels of `photo` for each of the labeller's categories."""
    detector, image = load_labeller(detr, teacher), photo.read_rgb()
    views = []
    for area_ratio, is_flipped in TEST_TIME_VIEWS:
        input_pixels = int(detector.geometry.input_pixels * area_ratio)
        geometry = replace(detector.geometry, input_pixels=input_pixels)
        view_image = np.ascontiguousarray(image[:, ::-1]) if is_flipped else image
        views.append(detector.detect_boxes(view_image, MIN_VIEW_SCORE, geometry))
        if is_flipped:
            for detections in views[-1].values():
                detections.boxes_xyxy[:, [2, 0]] = image.shape[1] - detections.boxes_xyxy[:, [0, 2]]
    annotations = {}
    for category in detector.categories:
        fused = fuse_views([view[category] for view in views])
        annotations[category] = [
            Annotation(category, tuple(box.tolist()), bool(score < MIN_POSITIVE_SCORE))
            for box, score in zip(fused.boxes_xyxy, fused.scores, strict=True)
            if score >= MIN_IGNORED_SCORE
        ]
    return annotations


def write_coco(path: Path, labels: dict[str, dict[str, list[Annotation]]]) -> None:
    """Write `labels`, which maps file names to the results of `label_photo`."""
    categories = list(next(iter(labels.values())))
    annotations: list[dict[str, Any]] = []
    for image_id, photo_labels in enumerate(labels.values()):
        for category_id, category in enumerate(categories):
            for annotation in photo_labels[category]:
                left, top, right, bottom = annotation.box_xyxy
                annotations.append(
                    {
                        "id": len(annotations),
                        "image_id": image_id,
                        "category_id": category_id,
                        "bbox": [round(x, 1) for x in (left, top, right - left, bottom - top)],
                        "iscrowd": int(annotation.is_ignored),
                    }
                )
    coco = {
        "categories": [{"id": index, "name": name} for index, name in enumerate(categories)],
        "images": [{"id": index, "file_name": name} for index, name in enumerate(labels)],
        "annotations": annotations,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(coco))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--detr", help="facebook/detr-resnet-50, or a directory with its files")
    source.add_argument("--teacher", type=Path, help="calibrated weights")
    add_dataset_arguments(parser)
    parser.add_argument("--workers", type=int, default=0, help="processes, each with its own model")
    arguments = parser.parse_args(argv)
    # Validation needs DETR's labels, but a teacher's would bias it towards its student.
    photos = read_split(arguments, "train", *(["validation"] if arguments.detr else []))
    label = partial(label_photo, detr=arguments.detr, teacher=arguments.teacher)
    if arguments.workers:
        with ProcessPoolExecutor(arguments.workers, get_context("spawn")) as executor:
            results = list(executor.map(label, photos, chunksize=8))
    else:
        results = [label(photo) for photo in photos]
    datasets: dict[str, dict[str, dict[str, list[Annotation]]]] = {}
    for photo, result in zip(photos, results, strict=True):
        datasets.setdefault(photo.dataset_name, {})[photo.file_name] = result
    for name, labels in datasets.items():
        write_coco(arguments.output / f"{name}.json", labels)


if __name__ == "__main__":
    main()

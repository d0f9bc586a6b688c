"""An endless stream of augmented training batches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from training import augmentation
from training.dataset import Annotation, Photo

# images, clean_images: (B, H, W, 3) uint8, with and without degradation
# boxes: (B, MAX_BOXES, 4); category_ids: (B, MAX_BOXES), -1 for padding; is_ignored: the same shape
# is_labelled: (B, categories), whether the absence of a box is a negative example
Batch = dict[str, Tensor]

MAX_BOXES = 96
PORTRAIT_PROBABILITY = 0.25
RARE_CATEGORY_FREQUENCY = 0.12  # photos with a less frequent category are repeated
MAX_REPEAT_FACTOR = 3.0
RENDER_DATASET_NAME = "renders"
RENDER_FRACTION = 0.14  # of all views, however many renders there are


@dataclass(frozen=True)
class ViewSettings:
    batch_size: int
    size_wh: tuple[int, int] = (768, 576)
    degradation_probability: float = 0.8
    mosaic_probability: float = 0.0


def compute_sampling_probabilities(photos: Sequence[Photo]) -> np.ndarray:
    """Return repeat-factor sampling probabilities, with renders at RENDER_FRACTION in total."""
    is_render = np.array([photo.dataset_name == RENDER_DATASET_NAME for photo in photos])
    present = [{x.category for x in photo.annotations if not x.is_ignored} for photo in photos]
    counts = Counter(name for index in np.flatnonzero(~is_render) for name in present[index])
    threshold = RARE_CATEGORY_FREQUENCY * (~is_render).sum()
    weights = np.array(
        [max([1.0, *((threshold / max(counts[x], 1)) ** 0.5 for x in names)]) for names in present]
    ).clip(max=MAX_REPEAT_FACTOR)
    # Each category distributes equal weight among the photos that are labelled for it.
    labelled = [photo.labelled_categories for photo in photos]
    coverage = Counter(name for index in np.flatnonzero(~is_render) for name in labelled[index])
    label_weights = np.array([sum(1 / max(coverage[x], 1) for x in names) for names in labelled])
    weights *= label_weights.clip(min=max(0.3 * np.median(label_weights), 1e-9))
    # Near-duplicate photos of one place carry less information each.
    place_counts = Counter((photo.dataset_name, photo.split_key) for photo in photos)
    weights *= [min(1, 30 / place_counts[x.dataset_name, x.split_key]) for x in photos]
    if is_render.any() and not is_render.all():
        render_weight = weights[~is_render].sum() * RENDER_FRACTION / (1 - RENDER_FRACTION)
        weights[is_render] = render_weight / is_render.sum()
    return weights / weights.sum()


def load_pyramid(photo: Photo) -> tuple[np.ndarray, np.ndarray]:
    image = photo.read_rgb()
    return image, cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


class BatchStream(IterableDataset[Batch]):
    def __init__(
        self, photos: Sequence[Photo], categories: Sequence[str], settings: ViewSettings
    ) -> None:
        self._photos, self._categories, self._settings = photos, list(categories), settings
        self._probabilities = compute_sampling_probabilities(photos)
        with ThreadPoolExecutor() as executor:
            self._pyramids = list(executor.map(load_pyramid, photos))

    def __iter__(self) -> Iterator[Batch]:
        rng = np.random.default_rng(torch.initial_seed())
        while True:
            size = np.array(self._settings.size_wh)
            if rng.random() < PORTRAIT_PROBABILITY:
                size = size[::-1]
            views = [self._sample_view(size, rng) for _ in range(self._settings.batch_size)]
            yield {key: torch.from_numpy(np.stack([x[key] for x in views])) for key in views[0]}

    def _sample_view(self, size: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        regions = [np.r_[0, 0, size]]
        if rng.random() < self._settings.mosaic_probability:
            axis = size.argmax()
            regions.append(regions[0].copy())
            regions[0][2 + axis] = regions[1][axis] = int(size[axis] * rng.uniform(0.3, 0.7))
        image = np.empty((size[1], size[0], 3), np.uint8)
        annotations: list[Annotation] = []
        labelled_categories = set(self._categories)
        for region in regions:
            index = rng.choice(len(self._photos), p=self._probabilities)
            photo, pyramid = self._photos[index], self._pyramids[index]
            low, high = np.log(augmentation.LONG_SIDE_RANGE)
            long_side = size.max() * np.exp(rng.triangular(low, 0.1, high))
            region_size = region[2:] - region[:2]
            transform = augmentation.sample_transform(
                np.array(pyramid[0].shape[1::-1]), region_size, photo.annotations, long_side, rng
            )
            image[region[1] : region[3], region[0] : region[2]] = augmentation.warp_image(
                pyramid, transform, region_size
            )
            transform[:, 2] += region[:2]
            annotations += augmentation.warp_annotations(photo.annotations, transform, region)
            labelled_categories &= photo.labelled_categories
        is_degraded = rng.random() < self._settings.degradation_probability
        return {
            "images": augmentation.degrade_image(image, rng) if is_degraded else image,
            "clean_images": image,
            "is_labelled": np.array([name in labelled_categories for name in self._categories]),
            **self._pad_annotations(annotations),
        }

    def _pad_annotations(self, annotations: Sequence[Annotation]) -> dict[str, np.ndarray]:
        boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (MAX_BOXES, 1))
        category_ids, is_ignored = np.full(MAX_BOXES, -1), np.zeros(MAX_BOXES, bool)
        known = [x for x in annotations if x.category in self._categories]
        for index, annotation in enumerate(sorted(known, key=lambda x: x.is_ignored)[:MAX_BOXES]):
            boxes[index], is_ignored[index] = annotation.box_xyxy, annotation.is_ignored
            category_ids[index] = self._categories.index(annotation.category)
        return {"boxes": boxes, "category_ids": category_ids, "is_ignored": is_ignored}


def load_batches(stream: BatchStream, worker_count: int, device: torch.device) -> Iterator[Batch]:
    """Start `worker_count` processes, and return an iterator over their batches on `device`."""
    cv2.setNumThreads(0)  # OpenCV's thread pool does not survive a fork
    loader = DataLoader(
        stream,
        batch_size=None,
        num_workers=worker_count,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork" if worker_count else None,  # shares the decoded photos
    )
    return ({key: x.to(device, non_blocking=True) for key, x in batch.items()} for batch in loader)

"""The `Detector` and `Segmenter` protocols, and a lazily loaded reference to a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from funscene.scene.detections import Detections


@dataclass(frozen=True)
class Query:
    """A text prompt for an open-vocabulary detector.

    Its `repr` is part of result-cache keys, so renaming the class or a field invalidates caches.
    """

    words: tuple[str, ...]  # The labels to detect.
    # Phrases that are in the prompt but are not reported, such as "door" for "handle".
    context: tuple[str, ...] = ()
    min_score: float = 0.25


class Detector(Protocol):
    """A 2D object detector."""

    def detect(self, image_rgb: np.ndarray, queries: Sequence[Query] = ()) -> Detections:
        """Return the detections in the (H, W, 3) uint8 `image_rgb`, with boxes in its pixels.

        A closed-vocabulary detector ignores `queries`.
        """
        ...


@runtime_checkable
class BatchDetector(Detector, Protocol):
    """A closed-vocabulary detector that can be faster on several images at once."""

    def prefetch_batch(self, images_rgb: Sequence[np.ndarray]) -> None:
        """Compute the results of the next `detect` calls, which will be on `images_rgb`."""
        ...


class FeatureExtractor(Protocol):
    """A source of dense features, for few-shot detection."""

    def extract_features(self, image_rgb: np.ndarray) -> np.ndarray:
        """Return a (rows, columns, channels) feature map that spans the (H, W, 3) `image_rgb`."""
        ...


class Segmenter(Protocol):
    """An instance segmenter that is prompted with boxes."""

    def segment(self, image_rgb: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
        """Return (N, H, W) boolean masks for the (N, 4) pixel boxes in the (H, W, 3) image."""
        ...


@dataclass
class LazyModel[Model]:
    """A model that is loaded on first use, so that a fully cached build never loads it."""

    name: str
    identity: str  # Part of result-cache keys. It must change whenever the model's results do.
    load: Callable[[], Model]
    is_open_vocabulary: bool = False  # Whether it uses `queries`.
    detects_parts: bool = True  # Whether it detects parts such as handles, as well as objects.
    batch_size: int = 1  # More than 1 only for a `BatchDetector`.

    @cached_property
    def model(self) -> Model:
        """The result of `load`, which is called once."""
        return self.load()

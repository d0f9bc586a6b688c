"""Reads COCO data sets in which each label file covers only some categories on some images."""

import argparse
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from training.categories import AMBIGUOUS_LABELS, resolve_label

PROJECT_LABEL_DIRECTORY = Path(__file__).parent / "labels"
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}
VALIDATION_PERCENT = 8


@dataclass(frozen=True)
class Annotation:
    category: str
    box_xyxy: tuple[float, float, float, float]
    is_ignored: bool = False  # neither a positive nor a negative example of `category`


@dataclass
class Photo:
    path: Path
    file_name: str  # relative to the data set's images/
    dataset_name: str
    split_key: str  # photos with the same key are in the same split
    is_test: bool = False
    labelled_categories: set[str] = field(default_factory=set)  # labelled exhaustively
    annotations: list[Annotation] = field(default_factory=list)

    @property
    def split(self) -> str:
        if self.is_test:
            return "test"
        is_held_out = zlib.crc32(self.split_key.encode()) % 100 < VALIDATION_PERCENT
        return "validation" if is_held_out else "train"

    def read_rgb(self) -> np.ndarray:
        with Image.open(self.path) as image:
            return np.asarray(image.convert("RGB"))

    def get_boxes(self, category: str, is_ignored: bool = False) -> np.ndarray:
        boxes = [
            annotation.box_xyxy
            for annotation in self.annotations
            if (annotation.category, annotation.is_ignored) == (category, is_ignored)
        ]
        return np.reshape(boxes, (-1, 4))


def merge_label_file(photos: dict[str, Photo], path: Path) -> None:
    """Add the labels in `path` to `photos`, except for categories that a photo already has."""
    coco: dict[str, Any] = json.loads(path.read_bytes())
    labels = {category["id"]: category["name"] for category in coco["categories"]}
    categories = {name for label in labels.values() for name in resolve_label(label)}
    targets = {}
    for image in coco["images"]:
        if (photo := photos.get(image["file_name"])) is None:
            continue
        photo.split_key = str(image.get("place", photo.split_key))
        photo.is_test |= image.get("split") == "test"
        targets[image["id"]] = photo, categories - photo.labelled_categories
        photo.labelled_categories |= categories
    for annotation in coco["annotations"]:
        if annotation["image_id"] not in targets:
            continue
        photo, new_categories = targets[annotation["image_id"]]
        label, (x, y, width, height) = labels[annotation["category_id"]], annotation["bbox"]
        is_ignored = label in AMBIGUOUS_LABELS or bool(annotation.get("iscrowd"))
        photo.annotations += [
            Annotation(name, (x, y, x + width, y + height), is_ignored)
            for name in AMBIGUOUS_LABELS.get(label) or resolve_label(label)
            if name in new_categories
        ]


def read_dataset(directory: Path, label_directories: Sequence[Path] = ()) -> list[Photo]:
    """Return the photos in `directory/images`, with their labels.

    Label files, by descending precedence: `directory/*.json`, then `NAME.json` and `NAME.*.json`,
    where NAME is the directory's, in PROJECT_LABEL_DIRECTORY and in each of `label_directories`.
    """
    dataset_name, image_directory = directory.absolute().name, directory / "images"
    photos = {}
    for path in sorted(image_directory.rglob("*")):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            file_name = path.relative_to(image_directory).as_posix()
            photos[file_name] = Photo(path, file_name, dataset_name, split_key=file_name)
    if not photos:
        raise FileNotFoundError(f"{image_directory} contains no image files.")
    for path in sorted(directory.glob("*.json")):
        merge_label_file(photos, path)
    for label_directory in (PROJECT_LABEL_DIRECTORY, *label_directories):
        if not label_directory.is_dir():
            raise FileNotFoundError(f"The label directory {label_directory} does not exist.")
        for path in sorted(label_directory.glob(f"{dataset_name}.*json")):
            merge_label_file(photos, path)
    return list(photos.values())


def add_dataset_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--datasets", type=Path, nargs="+", default=[], help="COCO directories")
    parser.add_argument(
        "--labels", type=Path, nargs="+", default=[], help="outputs of training.pseudo_label"
    )


def read_split(arguments: argparse.Namespace, *splits: str) -> list[Photo]:
    """Return the photos in `splits` of the data sets that `add_dataset_arguments` parsed."""
    photos = [
        photo
        for directory in arguments.datasets
        for photo in read_dataset(directory, arguments.labels)
        if photo.split in splits
    ]
    if not photos:
        raise SystemExit(f"--datasets contains no photo in the splits {', '.join(splits)}.")
    return photos

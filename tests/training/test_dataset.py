import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from training.batches import BatchStream, ViewSettings, load_batches
from training.dataset import Annotation, read_dataset


def write_label_file(path: Path, labels: list[str], box: list[int], **image_fields: str) -> None:
    coco = {
        "categories": [{"id": index, "name": label} for index, label in enumerate(labels)],
        "images": [{"id": 7, "file_name": "a.png", **image_fields}],
        "annotations": [{"image_id": 7, "category_id": x, "bbox": box} for x in range(len(labels))],
    }
    path.write_text(json.dumps(coco))


def test_label_files_merge_by_precedence(tmp_path: Path) -> None:
    directory = tmp_path / "rooms"
    (directory / "images").mkdir(parents=True)
    for name in ("a.png", "b.png"):
        Image.new("RGB", (8, 8)).save(directory / "images" / name)
    write_label_file(directory / "labels.json", ["faucet", "cup"], [1, 1, 2, 2], split="test")
    write_label_file(tmp_path / "rooms.json", ["tap", "couch"], [0, 0, 5, 5])

    labelled, unlabelled = read_dataset(directory, [tmp_path])

    assert labelled.annotations == [
        Annotation("tap", (1, 1, 3, 3)),
        Annotation("sofa", (0, 0, 5, 5)),
    ]
    assert (labelled.split, labelled.labelled_categories) == ("test", {"tap", "sofa"})
    assert not unlabelled.labelled_categories


def test_directory_without_images_is_rejected(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError, match="no image files"):
        read_dataset(tmp_path)


def test_augmented_boxes_cover_their_instances(dataset_directory: Path) -> None:
    torch.manual_seed(0)
    settings = ViewSettings(32, (128, 96), mosaic_probability=0.5)
    stream = BatchStream(read_dataset(dataset_directory), ["handle"], settings)
    batch = next(load_batches(stream, 0, torch.device("cpu")))

    instances = ((batch["category_ids"] == 0) & ~batch["is_ignored"]).nonzero().tolist()
    assert len(instances) > 20
    for view_index, box_index in instances:
        left, top, right, bottom = batch["boxes"][view_index, box_index].round().int().tolist()
        assert np.mean(batch["clean_images"][view_index, top:bottom, left:right].numpy()) > 170

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def dataset_directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Create 40 dark images, each with one bright rectangle that is labelled "handle"."""
    directory = tmp_path_factory.mktemp("rectangles")
    (directory / "images").mkdir()
    rng = np.random.default_rng(0)
    images, annotations = [], []
    for index in range(40):
        image = rng.integers(0, 40, (96, 96, 3), np.uint8)
        x, y, width, height = rng.integers([8, 8, 14, 14], [60, 60, 28, 28]).tolist()
        image[y : y + height, x : x + width] = 255
        Image.fromarray(image).save(directory / "images" / f"{index}.png")
        images.append({"id": index, "file_name": f"{index}.png"})
        annotations.append({"image_id": index, "category_id": 1, "bbox": [x, y, width, height]})
    coco = {"images": images, "annotations": annotations}
    coco["categories"] = [{"id": 1, "name": "handle"}]
    (directory / "annotations.json").write_text(json.dumps(coco))
    return directory

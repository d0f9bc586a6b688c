"""`keyframes/`: the images and cameras of a build's keyframes, stored for user annotation."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel, TypeAdapter, ValidationError

from funscene.memory.scene_directory import KEYFRAMES_DIRECTORY, resolve_safe_path
from funscene.scene.errors import SceneError
from funscene.scene.frame import Camera, Frame

CAMERAS_FILE = "cameras.json"
MAX_IMAGE_SIDE_PX = 1280
JPEG_QUALITY = 82


class Keyframe(BaseModel):
    """One entry of `cameras.json`."""

    name: str
    size_wh: tuple[int, int]  # The resolution of `intrinsics`. The stored image may be smaller.
    intrinsics: list[list[float]]  # (3, 3), in pixels.
    camera_to_world: list[list[float]]  # (4, 4), in meters.

    @property
    def camera(self) -> Camera:
        """The pinhole camera at the resolution `size_wh`."""
        return Camera(np.array(self.intrinsics), np.array(self.camera_to_world))


_KEYFRAMES_ADAPTER = TypeAdapter(list[Keyframe])


def save_keyframes_lazily(staging_directory: Path, frames: Iterable[Frame]) -> Iterator[Frame]:
    """Save each of `frames` under `staging_directory` and yield it, so that it is decoded once.

    `cameras.json` is written when the iterator is exhausted.
    """
    directory = staging_directory / KEYFRAMES_DIRECTORY
    directory.mkdir()
    keyframes = []
    for index, frame in enumerate(frames):
        image = Image.fromarray(frame.rgb)
        keyframes.append(
            Keyframe(
                name=frame.name,
                size_wh=image.size,
                intrinsics=frame.camera.intrinsics.tolist(),
                camera_to_world=frame.camera.camera_to_world.tolist(),
            )
        )
        image.thumbnail((MAX_IMAGE_SIDE_PX, MAX_IMAGE_SIDE_PX))
        image.save(directory / f"{index}.jpg", quality=JPEG_QUALITY)
        yield frame
    (directory / CAMERAS_FILE).write_bytes(_KEYFRAMES_ADAPTER.dump_json(keyframes))


def read_keyframes(scene_directory: Path) -> list[Keyframe]:
    """Return the stored keyframes. A scene created from an imported graph has none."""
    path = resolve_safe_path(scene_directory, KEYFRAMES_DIRECTORY, CAMERAS_FILE)
    try:
        return _KEYFRAMES_ADAPTER.validate_json(path.read_bytes()) if path else []
    except ValidationError as error:
        raise SceneError(f"{path} is damaged. Build the scene again.") from error


def find_keyframe_image(scene_directory: Path, index: int) -> Path | None:
    """Return the JPEG file of entry `index` of `read_keyframes`, or None if it is missing."""
    return resolve_safe_path(scene_directory, KEYFRAMES_DIRECTORY, f"{index}.jpg")

"""Derive longer captures from a real one, using symlinks instead of copies of its images."""

from pathlib import Path

import numpy as np
from PIL import Image

from funscene.capture.reader_registry import open_capture
from funscene.scene.geometry import axis_angle_to_matrix

INTRINSICS_FILE = "camera-intrinsics.txt"
ROOM_SPACING_M = 12
TRANSLATION_NOISE_M = 0.002
ROTATION_NOISE_RAD = 0.001


def write_long_capture(
    source_directory: Path, output_directory: Path, pass_count: int = 1, room_count: int = 1
) -> Path:
    """Write a longer version of the 7-Scenes capture, and return `output_directory`.

    It has `room_count` translated copies of the room. Each is traversed `pass_count` times in
    alternating directions, and passes after the first have simulated tracking noise.
    """
    frames = open_capture(source_directory).frames
    rng = np.random.default_rng(0)
    output_directory.mkdir(parents=True)
    (output_directory / INTRINSICS_FILE).symlink_to((source_directory / INTRINSICS_FILE).resolve())
    positions = np.array([frame.pose[:3, 3] for frame in frames])
    # The first principal axis of a handheld trajectory is approximately horizontal.
    horizontal_axis = np.linalg.svd(positions - positions.mean(0), full_matrices=False)[2][0]
    frame_index = 0
    for room_index in range(room_count):
        for pass_index in range(pass_count):
            for frame in reversed(frames) if pass_index % 2 else frames:
                translation_noise = rng.normal(0, TRANSLATION_NOISE_M, 3)
                rotation_noise = rng.normal(0, ROTATION_NOISE_RAD, 3)
                pose = frame.pose.copy()
                pose[:3, 3] += ROOM_SPACING_M * room_index * horizontal_axis
                if pass_index > 0:
                    pose[:3, 3] += translation_noise
                    pose[:3, :3] = axis_angle_to_matrix(rotation_noise, 1) @ pose[:3, :3]
                output_stem = output_directory / f"frame-{frame_index:06d}"
                np.savetxt(f"{output_stem}.pose.txt", pose)
                _write_images(source_directory / frame.name, output_stem, room_index)
                frame_index += 1
    return output_directory


def _write_images(source_stem: Path, output_stem: Path, room_index: int) -> None:
    Path(f"{output_stem}.depth.png").symlink_to(Path(f"{source_stem}.depth.png").resolve())
    source_color = Path(f"{source_stem}.color.jpg").resolve()
    output_color = Path(f"{output_stem}.color.jpg")
    if room_index == 0:
        output_color.symlink_to(source_color)
    else:
        # Re-encode the image, or it would hit the result cache and no detector would run.
        Image.open(source_color).save(output_color, quality=99 - room_index)
